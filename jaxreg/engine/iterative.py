"""Drive the waves of a path from the host, block by block."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np

from jaxreg.engine.block_path import BlockPath
from jaxreg.engine.descent import Descent
from jaxreg.engine.design import Rows
from jaxreg.engine.path import Block, Limits, begin, gave_out, limits_for, solve_wave
from jaxreg.engine.plan import (
    LARGEST_FACTOR,
    Plan,
    cores_for,
    for_one_stream,
    plan_for,
    steps_before_closed_form,
)
from jaxreg.engine.preconditioner import for_mid_path
from jaxreg.engine.streams import checkpoint, side_by_side, without_blas_threads
from jaxreg.engine.tasks import Attempt, Outcome, Scorer, blocks
from jaxreg.engine.waves import (
    GROWTH,
    carry_no_optimum,
    predict_starts,
    schedule,
    share_of_steps,
    stride_for,
)
from jaxreg.solvers.solution import Status

_MOST_INFLATION = 1e9
"""Beyond this the cost is still right, but how dependent columns share a slope is not."""
_LAST_DIGITS = {"tol": 1e-27, "aim": 1e-32}
"""Gaps in the cost at which float64 coefficients are as accurate as a factorisation's."""
LARGEST_EXACT = 1500
"""Up to this many rows or columns, sparse ridge is as accurate as dense whatever that costs."""


class _DiagonalTooWeak(Exception):
    """Its steps cost more than full Hessians, or the closed form, would."""

    def __init__(self, path: BlockPath) -> None:
        self.path = path


class _Run(NamedTuple):
    plan: Plan
    limits: Limits
    trial: bool = False
    """Whether a fit that stalls or runs out of steps ends the run."""
    paced: bool = False
    """Whether a wave also gets no more than its share of the plan's `path_steps`."""
    start: np.ndarray | None = None
    earlier: BlockPath | None = None
    """What a diagonal solved before it gave way."""

    def on_trial(self, steps: int, paced: bool = False) -> "_Run":
        return self._replace(limits=self.limits._replace(max_iter=steps), trial=True, paced=paced)


def solve_iteratively(
    attempt: Attempt, outcome: Outcome, scorer: Scorer | None, advance: Callable[[float], None]
) -> dict[int, np.ndarray]:
    """Record the attempt's fits. Returns, per task, the λ that a more careful attempt may mend."""
    single = max(attempt.counts) == 1
    first = _run_for(attempt, care=2 * attempt.thorough)
    if not first.plan.dense and attempt.view.design.width <= LARGEST_FACTOR:
        most = np.int32(first.limits.max_iter)
        if (steps := int(first.plan.trial_steps(most, resumes=single))) < most:
            first = first.on_trial(steps, paced=True)
    try:
        return _solve(attempt, outcome, scorer, advance, first)
    except _DiagonalTooWeak as weak:
        path = weak.path
    reached = path.fits if single and _may_resume(attempt) else None
    start = reached.u if reached else None
    full = _run_for(attempt, care=1)._replace(start=start, earlier=None if single else path)
    doubts = _solve(attempt, outcome, scorer, advance, full)
    if reached:
        outcome.iterations[list(attempt.tasks), attempt.positions] += reached.iterations.item()
    return doubts


def try_iterating(
    attempt: Attempt, outcome: Outcome, scorer: Scorer | None, advance: Callable[[float], None]
) -> dict[int, np.ndarray]:
    """Like `solve_iteratively`, for sparse ridge that has a closed form, which gets what is left.

    How many steps it needs shows only on trying, so they get the time of that closed form.
    """
    problem, run = attempt.view.space.problem, _run_for(attempt)
    if min(problem.X.shape[0], problem.columns) <= LARGEST_EXACT:
        kept = any(task.keep for task in attempt.tasks.values())
        # Only the closed form gives dependent columns the least norm where no penalty does.
        penalised = attempt.lams.all() and (problem.penalty_factor.all() or not kept)
        if not penalised or problem.max_iter is not None:
            return {}
        if kept and problem.dtype == np.float64:
            run = run._replace(limits=run.limits._replace(**_LAST_DIGITS))
    steps = steps_before_closed_form(attempt.view.design, run.plan, run.limits.tol, *attempt.counts)
    if steps:
        run = run.on_trial(min(steps, run.limits.max_iter))
        with contextlib.suppress(_DiagonalTooWeak):
            return _solve(attempt, outcome, scorer, advance, run)
    return {}


def _may_resume(attempt: Attempt) -> bool:
    """Not from a fit that may be so far along a separating direction that no gradient shows it."""
    problem = attempt.view.space.problem
    return bool(attempt.lams.all() and problem.penalty_factor.all()) and problem.max_iter is None


def _run_for(attempt: Attempt, care: int = 0) -> _Run:
    design, problem = attempt.view.design, attempt.view.space.problem
    tasks, lams, outputs = attempt.counts
    # The extension of a grid is planned like the grid, so that it reuses its compiled waves.
    lams = attempt.view.cache.setdefault(("planned", tasks), lams) if tasks > 1 else lams
    job = design, problem.family, problem.method, tasks, lams, outputs
    # float32 data is here in float64 because float32 has failed it.
    may_retry = problem.dtype == np.float64 and problem.max_iter is None
    plan = plan_for(*job, care=care, cores=cores_for(design.layout), may_retry=may_retry)
    tol, aim, steps = limits_for(plan, problem.tol, problem.max_iter, len(attempt.lams))
    return _Run(plan, Limits(tol, aim, min(steps, 1 << 30)))


def _solve(
    attempt: Attempt,
    outcome: Outcome,
    scorer: Scorer | None,
    advance: Callable[[float], None],
    run: _Run,
) -> dict[int, np.ndarray]:
    space, problem, plan = attempt.view.space, attempt.view.space.problem, run.plan
    numbers = np.array(list(attempt.tasks))
    fold_blocks = [numbers[block].tolist() for block in blocks(len(numbers), plan.folds)]
    output_blocks = list(blocks(problem.outputs, plan.outputs))
    doubts: dict[int, np.ndarray] = {}

    def pieces() -> Iterator[tuple[Rows, BlockPath, np.ndarray]]:
        for block in fold_blocks:
            weights = np.stack([attempt.tasks[number].weights() for number in block])
            placed, masses = space.weights(weights), weights.sum(1)
            for outputs in output_blocks:
                path = BlockPath(block, outputs, None, np.zeros(len(attempt.lams), bool))
                yield space.rows(placed, outputs), path.within(run.earlier), masses

    def solve(piece: tuple[Rows, BlockPath, np.ndarray]) -> tuple[Descent, np.ndarray]:
        rows, path, masses = piece
        fits, missing = _solve_block(attempt, rows, path, run, advance)
        mean = fits.cost.astype(np.float64) * (space.unit / masses)[:, None, None, None]
        return fits._replace(cost=mean), missing

    def join(*parts: np.ndarray) -> np.ndarray:
        return parts[0] if len(parts) == 1 else np.concatenate(parts, 2)[:, :, : problem.outputs]

    solved = side_by_side(solve, pieces(), plan.streams)
    with without_blas_threads(), contextlib.closing(solved):
        for block in fold_blocks:
            fits, missing = jax.tree.map(join, *itertools.islice(solved, len(output_blocks)))
            folds = [attempt.tasks[number].fold for number in block]
            if scorer and any(fold is not None for fold in folds):
                scorer.score_fits(attempt, folds, fits.u)
            doubts.update(zip(block, _doubt(attempt, fits, missing, plan), strict=True))
            for i, number in enumerate(block):
                _record(attempt, outcome, number, Descent(*(a[i] for a in fits)))
    return doubts


def _doubt(attempt: Attempt, fits: Descent, missing: np.ndarray, plan: Plan) -> np.ndarray:
    inflated = fits.inflation > _MOST_INFLATION
    doubt = (fits.status != Status.CONVERGED) | inflated
    doubt &= (fits.iterations < (attempt.view.space.problem.max_iter or np.inf)) & ~missing
    if attempt.view.design.dtype == np.float64 and plan.dense:
        doubt &= (fits.status != Status.NO_OPTIMUM) | inflated
    return doubt[..., 0]


def _record(attempt: Attempt, outcome: Outcome, number: int, fits: Descent) -> None:
    """One task's fits."""
    view, (count, outputs, _) = attempt.view, fits.u.shape
    every_lam, every_output = np.arange(count), np.arange(outputs)
    for results, new in zip(outcome[1:], (fits.cost, fits.status, fits.iterations), strict=True):
        attempt.record(results[number], every_lam, np.arange(new.shape[1]), new[..., 0])
    if count > 1:
        solved = (fits.status == Status.CONVERGED).all((1, 2))
        attempt.frontier.advance(number, attempt.lams[:, 0], fits.u, solved)
    if attempt.tasks[number].keep:
        pieces = 1 + (count * outputs * view.space.width >> 22)
        for rows in np.array_split(every_lam, min(pieces, count)):
            theta = view.theta(fits.u[rows], every_output)
            attempt.record(outcome.theta[number], rows, every_output, theta)


def _fell_short(fits: Descent, block: Block) -> bool:
    """Whether a lane that has all its classes did not converge."""
    return bool(((np.asarray(fits.status) != Status.CONVERGED) & ~np.asarray(block.missing)).any())


def _solve_block(
    attempt: Attempt, rows: Rows, path: BlockPath, run: _Run, advance: Callable[[float], None]
) -> tuple[Descent, np.ndarray]:
    """The whole path for some folds and outputs, and which of them miss a class."""
    (plan, (tol, aim, steps), trial, paced, start, _), outputs = run, path.outputs
    design, space = for_one_stream(attempt.view.design, plan), attempt.view.space
    lams = attempt.lams / space.unit
    lams = lams if lams.shape[1] == 1 else lams[:, outputs]
    working = np.minimum(
        np.broadcast_to(lams, (len(lams), len(outputs))), np.finfo(design.dtype).max
    )
    limits = Limits(design.dtype.type(tol), design.dtype.type(aim), np.int32(steps))

    begun = functools.partial(begin, design, rows, attempt.view.penalty, space.classes(outputs))
    block, preconditioner = begun(plan=plan)
    if plan.coarse and plan.family.coupled and np.asarray(block.missing).any():
        plan = plan._replace(coarse=False)  # such a lane is fitted, but its status hides a failure
        preconditioner = begun(plan=plan)[1]
    stride = stride_for(lams[:, 0], plan.width)
    waves = schedule(len(lams), plan.width, stride)
    resumes = _may_resume(attempt) and attempt.frontier.is_above(path.tasks, attempt.lams.max())
    if resumes or path.solved[waves.members[0]].all():
        preconditioner = for_mid_path(preconditioner)
    longest = 0
    for wave, (members, neighbours) in enumerate(zip(*waves, strict=True)):
        checkpoint()
        if path.solved[members].all():
            continue
        if paced:
            share = share_of_steps(plan.path_steps, wave, len(waves.members), stride)
            limits = limits._replace(max_iter=np.int32(min(share, steps)))
            if GROWTH * longest > share:
                raise _DiagonalTooWeak(path)
        if wave and path.fits:
            known = lams[neighbours, 0], path.fits.u.take(neighbours, 1), np.asarray(block.extent)
            start = predict_starts(lams[members, 0], *known, limits.aim)
        elif start is None and resumes:
            own = path.tasks, outputs, attempt.lams[members, 0], np.asarray(block.extent)
            start = attempt.frontier.starts(*own, aim).astype(design.dtype)
        elif start is None:
            start = np.repeat(np.asarray(block.null), plan.width, 1)
        lam = working[members].astype(design.dtype)
        job = block, lam, start, limits
        fits, preconditioner = solve_wave(design, rows, preconditioner, *job, plan=plan)
        if plan.coarse and _fell_short(fits, block):
            plan = plan._replace(coarse=False)  # for the smaller λ too
            fine = for_mid_path(begun(plan=plan)[1])
            fits, preconditioner = solve_wave(design, rows, fine, *job, plan=plan)
        fits = Descent(*map(np.asarray, fits))
        path, longest = path.joined(members, fits), max(longest, int(fits.iterations.max()))
        if trial and gave_out(fits.status, fits.iterations).any():
            raise _DiagonalTooWeak(path)
        advance(plan.fits)
    assert path.fits
    return path.fits._replace(status=carry_no_optimum(path.fits.status)), np.asarray(block.missing)
