"""Drive ridge's closed form from the host, fold by fold."""

from collections.abc import Callable

import numpy as np

from jaxreg.engine import ridge
from jaxreg.engine.host_sums import HostSums
from jaxreg.engine.lanes import Lanes
from jaxreg.engine.plan import LARGEST_FACTOR, even_block
from jaxreg.engine.problem import Problem
from jaxreg.engine.sums import TrainingSums
from jaxreg.engine.tasks import Attempt, Outcome, Scorer, bands, blocks
from jaxreg.solvers.solution import Status

BAND = {4: 1e7, 8: 1e12}
"""By bytes per number: the ratio of λ values that one factorisation serves."""
_MOST_ERROR = {4: 2e-3, 8: 1e-7}
"""The relative error to allow in the worst direction. Refinement and the cost both square it."""


def has_closed_form(problem: Problem, width: int) -> bool:
    return problem.family.quadratic and problem.method == "auto" and width <= LARGEST_FACTOR + 64


def solve_closed_form(
    attempt: Attempt, outcome: Outcome, scorer: Scorer | None, advance: Callable[[float], None]
) -> dict[int, np.ndarray]:
    """Record the attempt's fits. Returns, per task, the λ that a more careful attempt may mend."""
    return {
        number: _solve_task(attempt, number, outcome, scorer, advance) for number in attempt.tasks
    }


def _solve_task(
    attempt: Attempt,
    number: int,
    outcome: Outcome,
    scorer: Scorer | None,
    advance: Callable[[float], None],
) -> np.ndarray:
    view, task = attempt.view, attempt.tasks[number]
    space, problem = view.space, view.space.problem
    dtype, size = space.dtype, space.dtype.itemsize
    most_growth = _MOST_ERROR[size] / np.finfo(dtype).eps
    weights = task.weights()
    if scorer:
        _ = view.design  # scores need the working copy, which is quicker to read than X
    removed = None if attempt.thorough else task.removed
    sums = (HostSums if view.on_host else TrainingSums)(view, weights, removed)
    moments = sums.moments()
    penalty = moments[2]

    asked, largest = attempt.lams / space.unit, np.finfo(dtype).max ** 0.5
    lams = np.minimum(asked, largest)
    doubt = np.zeros((len(lams), problem.outputs), bool)
    if dtype == np.float32:  # against large columns, a capped λ or penalty would show
        doubt |= asked * np.asarray(penalty).max(initial=1) > largest
    for middle, band in bands(lams, BAND[size]):
        rows, values = np.flatnonzero(band.any(1)), np.unique(lams[band])
        exact, middle = (False, 0) if attempt.limit else (len(values) > 1, middle)
        at = dtype.type(middle), values[[0, -1]].astype(dtype)
        spectrum, inflation = ridge.diagonalise(problem.layout, moments, *at, exact=exact)
        inflation = np.asarray(inflation)
        if not inflation <= most_growth:
            doubt |= band
            if dtype == np.float32:  # float64 always follows
                continue
        part = attempt._replace(
            lams=np.clip(lams, *values[[0, -1]]) * space.unit, wanted=attempt.wanted & band
        )
        for outputs in sums.output_blocks:
            projection = sums.projection(outputs, spectrum)
            if scorer and task.fold is not None:
                growth = scorer.score_ridge(
                    part, task.fold, rows, outputs, sums.weights, spectrum, projection
                )
                doubt[rows] |= ~(growth * np.sqrt(inflation) <= most_growth)[:, None]
            status = Status.CONVERGED if inflation <= 1e5 * most_growth else Status.STALLED
            part.record(outcome.status[number], rows, outputs, np.full((len(rows), 1), status))
            if task.keep:
                for some in blocks(len(rows), even_block(len(rows), sums.room // len(outputs))):
                    lam = np.broadcast_to(part.lams / space.unit, doubt.shape)
                    lam = lam[np.ix_(rows[some], outputs)].astype(dtype)
                    lanes = Lanes(lam, penalty, space.classes(outputs))
                    fits = sums.coefficients(outputs, lanes, spectrum, projection, inflation)
                    u, cost, explained, unsettled = (np.asarray(a)[0] for a in fits)
                    doubt[np.ix_(rows[some], outputs)] |= unsettled | drowned(cost, explained)
                    cost = cost.astype(np.float64) * (space.unit / weights.sum())
                    part.record(outcome.cost[number], rows[some], outputs, cost)
                    part.record(outcome.theta[number], rows[some], outputs, view.theta(u, outputs))
            advance(band.mean() * len(lams) * len(outputs))
    return doubt


def drowned(errors: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Whether squared errors overflowed, or are lost in float32's rounding of margins like y."""
    return ~np.isfinite(errors) | (errors.dtype == np.float32) & ~(errors >= 1e-4 * totals)
