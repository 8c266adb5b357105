"""Plan a job, and fit its outputs a block at a time so that memory is bounded."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from jaxreg.engine.branching import at_most_once
from jaxreg.engine.design import Design, Rows
from jaxreg.engine.lanes import Lanes
from jaxreg.engine.path import Limits, default_tol, gave_out, limits_for
from jaxreg.engine.plan import Plan, plan_for
from jaxreg.engine.tasks import blocks
from jaxreg.engine.traced.arguments import Options, Settings
from jaxreg.engine.traced.derivatives import attach
from jaxreg.engine.traced.fits import Fits, Objective, fit_path
from jaxreg.engine.traced.wide import reduction_of
from jaxreg.solvers.solution import Status


def fit_blocks(
    objective: Objective, start: Any, good: jax.Array, settings: Settings, options: Options
) -> Fits:
    """`good` marks the lanes whose input is valid. The result is differentiable."""
    design, _, lanes = objective
    count, outputs = lanes.lam.shape
    reduction = reduction_of(stop_gradient(design), stop_gradient(lanes.penalty[0]))
    plan, fallback = _plans(objective.reduced(reduction).design, options, count, outputs)
    tol: Any = default_tol(design.dtype)
    if settings.tol is not None:
        tol = jnp.where(good.any(), stop_gradient(settings.tol), tol)
    tol, aim, most = limits_for(plan, tol, settings.max_iter, count)
    limits = Limits(jnp.asarray(tol, design.dtype), jnp.asarray(aim, design.dtype), jnp.int32(most))

    def fit(plan: Plan, max_iter: jax.Array) -> Fits:
        def block(objective: Objective, start: Any) -> Fits:
            own = limits._replace(max_iter=max_iter)
            return fit_path(objective, reduction, start, options.fit_intercept, own, plan)

        return _in_blocks(block, plan, stop_gradient(objective), start)

    def differentiable(objective: Objective, fits: Fits, good: jax.Array) -> Fits:
        converged = good & (fits.status == Status.CONVERGED)
        u, cost = attach(plan, objective, reduction, fits.u, fits.cost, converged, limits.tol)
        return fits._replace(u=u, cost=cost)

    most = limits.max_iter
    fits = fit(plan, most) if fallback is None else _tried(fit, plan, fallback, most)
    return _in_blocks(differentiable, plan, objective, fits, good)


def _in_blocks(work: Callable[..., Fits], plan: Plan, objective: Objective, *per_lane: Any) -> Fits:
    """`work(objective, *per_lane)`, for the plan's number of outputs at a time."""
    design, rows, lanes = objective
    count, outputs = lanes.lam.shape
    if plan.outputs == outputs:
        return work(objective, *per_lane)

    def block(chosen: jax.Array) -> Fits:
        def pick(a: jax.Array, axis: int = 0) -> jax.Array:
            return a if a.shape[axis] == 1 else a.take(chosen, axis, mode="clip")

        targets = rows.targets if rows.targets.ndim == 1 else pick(rows.targets)
        own_rows = Rows(rows.weights, targets, jax.tree.map(pick, rows.offset))
        own_lanes = Lanes(pick(lanes.lam, 1), lanes.penalty, pick(lanes.outputs))
        own = jax.tree.map(functools.partial(pick, axis=2), per_lane)
        return work(Objective(design, own_rows, own_lanes), *own)

    parts = jax.lax.map(block, np.stack(list(blocks(outputs, plan.outputs))))
    joined = (jnp.moveaxis(a, 0, 2).reshape(1, count, -1, a.shape[-1]) for a in parts)
    return Fits(*(a[:, :, :outputs] for a in joined))


def _plans(design: Design, options: Options, lams: int, outputs: int) -> tuple[Plan, Plan | None]:
    """The plan, and if it has a diagonal that may prove too weak, one with full Hessians."""
    share = dataclasses.replace(design, layout=design.layout._replace(axes=()))
    job = share, options.family, options.method, 1, lams, outputs
    plan = plan_for(*job)
    if options.family.quadratic and (plan.exact or not design.sparse):
        # One Hessian from all rows solves every λ and target of a quadratic loss in a step.
        return plan_for(*job, care=2), None
    full = plan_for(*job, care=1)
    return plan, full if full.dense and not plan.dense else None


def _tried(fit: Callable[[Plan, jax.Array], Fits], plan: Plan, full: Plan, most: jax.Array) -> Fits:
    """The fits of `plan`, and those of `full` where the first has not converged in its trial."""
    steps = plan.trial_steps(most, resumes=False)

    def redo(first: Fits) -> Fits:
        second = fit(full, most - steps)
        second = second._replace(iterations=first.iterations + second.iterations)
        return jax.tree.map(
            functools.partial(jnp.where, first.status == Status.CONVERGED), first, second
        )

    first = fit(plan, steps)
    weak = gave_out(first.status, first.iterations).any()
    return at_most_once(weak & (steps < most), redo, first)
