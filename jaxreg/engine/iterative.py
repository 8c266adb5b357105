"""Drive the waves of a path from the host, block by block."""

from collections.abc import Callable

import jax
import numpy as np

from jaxreg.engine.descent import Descent
from jaxreg.engine.path import Limits, begin, limits_for, solve_wave
from jaxreg.engine.plan import LARGEST_FACTOR, Plan, plan_for
from jaxreg.engine.tasks import Attempt, Outcome, Scorer, blocks
from jaxreg.engine.waves import carry_no_optimum, schedule, start_weights, stride_for
from jaxreg.solvers.solution import Status

_MOST_INFLATION = 1e9
"""Beyond this the cost is still right, but how dependent columns share a slope is not."""


class _DiagonalTooWeak(Exception):
    """A wave has spent more on steps than full Hessians would have cost."""


def solve_iteratively(
    attempt: Attempt, outcome: Outcome, scorer: Scorer | None, advance: Callable[[float], None]
) -> dict[int, np.ndarray]:
    """Record the attempt's fits. Returns, per task, the λ that a more careful attempt may mend."""
    problem = attempt.view.space.problem
    job = problem.family, problem.method, len(attempt.tasks), len(attempt.lams), problem.outputs
    try:
        plan = plan_for(attempt.view.design, *job, care=2 * attempt.thorough)
        return _solve(attempt, outcome, scorer, advance, plan)
    except _DiagonalTooWeak:
        return _solve(
            attempt, outcome, scorer, advance, plan_for(attempt.view.design, *job, care=1)
        )


def _solve(
    attempt: Attempt,
    outcome: Outcome,
    scorer: Scorer | None,
    advance: Callable[[float], None],
    plan: Plan,
) -> dict[int, np.ndarray]:
    view, count = attempt.view, len(attempt.lams)
    space, problem = view.space, view.space.problem
    numbers = list(attempt.tasks)
    limits = limits_for(plan, problem.tol, problem.max_iter, count)
    doubts = {}
    every_lam, every_output = np.arange(count), np.arange(problem.outputs)
    for block in blocks(len(numbers), plan.folds):
        tasks = [attempt.tasks[numbers[i]] for i in block]
        weights = [task.weights() for task in tasks]
        placed = space.weights(weights)
        parts = [
            _solve_block(attempt, placed, outputs, limits, plan, advance)
            for outputs in blocks(problem.outputs, plan.outputs)
        ]
        fits, missing = (
            parts[0]
            if len(parts) == 1
            else jax.tree.map(lambda *a: np.concatenate(a, 2)[:, :, : problem.outputs], *parts)
        )
        if scorer and any(task.fold is not None for task in tasks):
            scorer.score_fits(attempt, [task.fold for task in tasks], fits.u)

        status, iterations = fits.status[..., 0], fits.iterations[..., 0]
        doubt = (status != Status.CONVERGED) | (fits.inflation[..., 0] > _MOST_INFLATION)
        doubt &= (iterations < (problem.max_iter or np.inf)) & ~missing[..., 0]
        if attempt.view.design.dtype == np.float64 and plan.dense:
            doubt &= (status != Status.NO_OPTIMUM) | (fits.inflation[..., 0] > _MOST_INFLATION)
        lanes = np.arange(status.shape[-1])
        for i, task in enumerate(tasks):
            number = numbers[block[i]]
            doubts[number] = doubt[i]
            cost = fits.cost[i, ..., 0].astype(np.float64) * (space.unit / weights[i].sum())
            for results, new in zip(outcome[1:], (cost, status[i], iterations[i]), strict=True):
                attempt.record(results[number], every_lam, lanes, new)
            if task.keep:
                pieces = 1 + (count * problem.outputs * space.design.width >> 22)
                for rows in np.array_split(every_lam, min(pieces, count)):
                    theta = view.theta(fits.u[i, rows], every_output)
                    attempt.record(outcome.theta[number], rows, every_output, theta)
    return doubts


def _solve_block(
    attempt: Attempt,
    weights: jax.Array,
    outputs: np.ndarray,
    limits: Limits,
    plan: Plan,
    advance: Callable[[float], None],
) -> tuple[Descent, np.ndarray]:
    """The whole path for some folds and outputs, and which of them miss a class."""
    design, space = attempt.view.design, attempt.view.space
    lams = attempt.lams / space.unit
    lams = lams if lams.shape[1] == 1 else lams[:, outputs]
    working = np.minimum(
        np.broadcast_to(lams, (len(lams), len(outputs))), np.finfo(design.dtype).max
    )
    on_trial = not plan.dense and design.width <= LARGEST_FACTOR and plan.patience < limits.max_iter
    steps = np.int32(plan.patience if on_trial else min(limits.max_iter, 1 << 30))
    limits = Limits(design.dtype.type(limits.tol), design.dtype.type(limits.aim), steps)

    rows = space.rows(weights, outputs)
    block, preconditioner = begin(
        design, rows, attempt.view.penalty, space.classes(outputs), plan=plan
    )
    waves = schedule(len(lams), plan.width, stride_for(lams[:, 0], plan.width))
    mixes = start_weights(lams[waves.members, 0], lams[waves.neighbours, 0], limits.aim)
    path = None
    for members, neighbours, mix in zip(*waves, mixes.astype(design.dtype), strict=True):
        if path is None:
            start = np.repeat(np.asarray(block.null), plan.width, 1)
        else:
            start = np.einsum("wj,fjkn->fwkn", mix, path.u.take(neighbours, 1))
        lam = working[members].astype(design.dtype)
        fits, preconditioner = solve_wave(
            design, rows, preconditioner, block, lam, start, limits, plan=plan
        )
        fits = Descent(*map(np.asarray, fits))
        if on_trial and (fits.status == Status.MAX_ITER).any():
            raise _DiagonalTooWeak
        if path is None:
            path = Descent(*(np.empty((len(a), len(lams), *a.shape[2:]), a.dtype) for a in fits))
        for whole, part in zip(path, fits, strict=True):
            whole[:, members] = part
        advance(plan.folds * plan.width * plan.outputs)
    assert path is not None
    return path._replace(status=carry_no_optimum(path.status)), np.asarray(block.missing)
