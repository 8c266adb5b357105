"""Solve tasks in the cheapest way, and redo the doubtful fits more carefully."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse

from jaxreg.engine.closed_form import BAND, has_closed_form, solve_closed_form
from jaxreg.engine.columns import standardized
from jaxreg.engine.estimates import WIDE, Shape, float64_sums_pay, row_space_pays
from jaxreg.engine.frontier import Frontier
from jaxreg.engine.iterative import LARGEST_EXACT, solve_iteratively, try_iterating
from jaxreg.engine.placement import bucket
from jaxreg.engine.plan import LARGEST_FACTOR
from jaxreg.engine.problem import Problem
from jaxreg.engine.tasks import Attempt, Outcome, Scorer, Task, bands
from jaxreg.engine.views import (
    FEW_ROWS,
    View,
    in_float32,
    orthogonal_views,
    plain_view,
    reduced_view,
)
from jaxreg.engine.workspace import Workspace
from jaxreg.solvers.solution import Status


class Level(NamedTuple):
    dtype: type
    reduced: bool = False
    thorough: bool = False
    orthogonal: bool = False
    limit: bool = False
    """Orthogonal at λ = 0, for leave-one-out scores where a row fits itself."""
    rounded: bool = False
    """Iterating in float32, on a row space that was found in `dtype`."""
    trial: bool = False
    """Iterating, for only as long as the closed form of the next level would take."""


class Engine:
    """Holds a problem's working copies. Use it with 64-bit types enabled."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._views: dict[tuple[type, bool], View] = {}
        self._frontiers = [Frontier(problem.layout.block_bytes) for _ in ("plain", "reduced")]
        rows, columns = problem.X.shape[0], problem.columns
        self._sparse = scipy.sparse.issparse(problem.X)
        self._wide = WIDE * rows < columns and rows <= LARGEST_FACTOR and not problem.layout.axes

    @property
    def has_leave_one_out(self) -> bool:
        """Whether ridge's closed form gives the leave-one-out scores."""
        problem = self.problem
        # Stricter than `has_closed_form`, which must still hold once the columns are padded.
        small = self._wide or problem.columns < LARGEST_FACTOR
        plain = problem.method == "auto" and not problem.standardized.any()
        return problem.family.quadratic and small and plain

    @np.errstate(all="ignore")
    def column_strengths(self) -> np.ndarray:
        """Σw·var(x)/p: about the λ at which each penalised column is shrunk by half."""
        problem = self.problem
        # In the dtype of the first fits, so that they can use the same working copy.
        for level in self._levels(one_out=False, lanes=1):
            view = self._view(level.dtype, False)
            variance = view.variances(problem.weights)
            plain = view.penalty.standardized is None
            factor = view.penalty.factor if plain else standardized(view.penalty, variance)
            strengths = np.where(factor > 0, variance / factor, 0).astype(np.float64)
            if np.isfinite(strengths).all():
                break
        return strengths[strengths > 0] * problem.weights.sum()

    @np.errstate(all="ignore")  # a fit that overflows is redone, or gets a status
    def solve(
        self,
        tasks: list[Task],
        lams: np.ndarray,
        scorer: Scorer | None = None,
        advance: Callable[[float], None] = lambda _: None,
    ) -> Outcome:
        """Fit each task at `lams`: (λ, 1) in descending order, or (1, outputs)."""
        problem = self.problem
        shape = len(tasks), len(lams), 1 if problem.family.coupled else problem.outputs
        theta_shape = len(lams), problem.outputs, problem.X.shape[1] + 1
        outcome = Outcome(
            {i: np.zeros(theta_shape, problem.dtype) for i, task in enumerate(tasks) if task.keep},
            np.zeros(shape),
            np.full(shape, Status.STALLED, np.int32),
            np.ones(shape, np.int32),
        )
        pending = np.ones((len(tasks), *lams.shape), bool)
        one_out = bool(scorer and scorer.leaves_one_out)
        # With a penalty of its own, each task also needs a row space of its own.
        sharing = 1 if problem.standardized.any() else len(tasks)
        for level in self._levels(one_out, sharing * len(lams) * problem.outputs, bool(scorer)):
            for attempt in self._attempts(level, tasks, lams, pending):
                direct = has_closed_form(problem, attempt.view.width)
                if one_out and not direct:
                    continue  # an iterative fit has no leverages
                solver = solve_closed_form if direct else solve_iteratively
                solver = try_iterating if level.trial else solver
                for number, doubt in solver(attempt, outcome, scorer, advance).items():
                    doubt = (
                        doubt if doubt.shape == attempt.lams.shape else doubt.any(1, keepdims=True)
                    )
                    left = pending[number, attempt.positions]
                    pending[number, attempt.positions] = np.where(
                        attempt.wanted, left & doubt, left
                    )
            if not pending.any():
                break
        return outcome

    def _dtypes(self) -> list[type]:
        """The precisions to try the columns in."""
        problem = self.problem
        single = problem.dtype == np.float32 and problem.tol >= 1e-7
        factors = problem.penalty_factor[problem.penalty_factor > 0]
        # Otherwise a factor, or the λ that suits it, could underflow.
        single = single and bool(((factors >= 1e-12) & (factors <= 1e12)).all())
        fits = single and _squares_fit_float32(problem.X)
        return [np.float32, np.float64] if fits else [np.float64]

    def _levels(self, one_out: bool, lanes: int, scored: bool = True) -> Iterator[Level]:
        """Ways to solve, from the fastest to the most careful."""
        problem = self.problem
        rows, columns = problem.X.shape[0], problem.columns
        # With few enough rows even the careful ways are cheap in the row space. A larger sparse X
        # tries it at most once, unless that spares it a larger factorisation of its own columns.
        few = rows <= (LARGEST_EXACT if problem.family.quadratic else FEW_ROWS)
        factorised = has_closed_form(problem, rows if self._wide and few else columns)
        smaller = factorised and WIDE * bucket(rows) < columns  # the rows are padded
        reduce = self._wide and (few or smaller or one_out or not self._sparse)
        if self._sparse and factorised and not one_out:
            yield Level(self._dtypes()[0], trial=True)
        if reduce:
            yield from self._row_space_levels(few)
            yield from self._careful_levels(True, one_out)
        else:
            if self._wide and self._row_space_pays(lanes):
                yield from self._row_space_levels(few)
            precise = factorised and not scored and self._float64_sums_pay(lanes)
            yield from map(Level, [np.float64] if precise else self._dtypes())
            if self._wide:
                yield Level(np.float64, reduced=True, thorough=True)
        if min(rows, columns) * columns <= LARGEST_FACTOR**2 // 2:
            yield from self._careful_levels(False, one_out)
        elif columns < LARGEST_FACTOR or reduce:
            yield Level(np.float64, thorough=True)

    def _row_space_levels(self, few_rows: bool) -> Iterator[Level]:
        # Ridge on wide data leaves residuals that float32 would drown.
        if not few_rows and not self.problem.family.quadratic and np.float32 in self._dtypes():
            yield Level(np.float64, reduced=True, rounded=True)
        yield Level(np.float64, reduced=True)

    def _float64_sums_pay(self, lanes: int) -> bool:
        """They can spare ridge its refinement against X, and on the host need no working copy."""
        problem = self.problem
        sizes = problem.X.shape[0], problem.columns, problem.outputs
        return problem.on_host and float64_sums_pay(*sizes, lanes)

    def _row_space_pays(self, lanes: int) -> bool:
        """For a sparse X that could also be iterated on as it is."""
        problem = self.problem
        sizes = problem.X.shape[0], problem.columns, problem.X.nnz
        shape = Shape(*sizes, True, problem.dtype.itemsize, problem.layout.rates)
        return (np.float64, True) in self._views or row_space_pays(shape, lanes)

    def _careful_levels(self, reduced: bool, one_out: bool) -> Iterator[Level]:
        yield Level(np.float64, reduced, thorough=True, orthogonal=True)
        if one_out:
            yield Level(np.float64, reduced, thorough=True, orthogonal=True, limit=True)

    def _view(self, dtype: type, reduced: bool) -> View:
        if (dtype, reduced) not in self._views:
            if reduced:
                view = reduced_view(self._view(dtype, False), self.problem.weights)
            else:
                view = plain_view(Workspace(self.problem, dtype))
            self._views[dtype, reduced] = view
        return self._views[dtype, reduced]

    def _attempts(
        self, level: Level, tasks: list[Task], lams: np.ndarray, pending: np.ndarray
    ) -> Iterator[Attempt]:
        numbers = np.flatnonzero(pending.any((1, 2))).tolist()
        own_penalty = level.reduced and self.problem.standardized.any()
        own_view = own_penalty or level.orthogonal
        groups = [[number] for number in numbers] if own_view else [numbers]
        frontier = Frontier() if own_view else self._frontiers[level.reduced]
        for group in groups:
            view = self._view(level.dtype, level.reduced and not own_penalty)
            if own_penalty:
                view = reduced_view(view, tasks[group[0]].weights())
            if level.rounded and view.least_lam < np.inf:
                view = in_float32(view)
            wanted = pending[group].any(0) & (lams >= view.least_lam)
            if not wanted.any():
                continue
            attempt = functools.partial(
                _attempt, {i: tasks[i] for i in group}, lams, level, frontier
            )
            if not level.orthogonal:
                yield attempt(view, wanted)
                continue
            view_at = orthogonal_views(view, tasks[group[0]].weights())
            if level.limit:
                yield attempt(view_at(0), wanted)
                continue
            for middle, band in bands(np.where(wanted, lams, lams[wanted][0]), BAND[8]):
                yield attempt(view_at(middle), wanted & band)


def _squares_fit_float32(X: Any) -> bool:
    """Judged from a few rows. An overflow shows in the results, but an underflow may not."""
    if isinstance(X, jax.Array):
        return True
    few = X.data if scipy.sparse.issparse(X) else X
    sizes = np.abs(few[:: max(len(few) // 32, 1)])
    sizes = sizes if sizes.ndim == 1 else sizes.max(0)
    return not ((sizes > 0) & (sizes < 1e-12)).any()


def _attempt(
    tasks: dict[int, Task],
    lams: np.ndarray,
    level: Level,
    frontier: Frontier,
    view: View,
    wanted: np.ndarray,
) -> Attempt:
    positions = np.flatnonzero(wanted.any(1))
    filled = np.where(wanted, lams, lams[wanted][0])[positions]
    way = level.thorough, level.limit, frontier
    return Attempt(view, tasks, positions, filled, wanted[positions], *way)
