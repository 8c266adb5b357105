"""Plan a job, and fit its outputs a block at a time so that memory is bounded."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from jaxreg.engine.design import Design, Rows
from jaxreg.engine.lanes import Lanes
from jaxreg.engine.path import Limits, default_tol, limits_for
from jaxreg.engine.plan import Plan, plan_for
from jaxreg.engine.programs import at_most_once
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
    design, rows, lanes = objective
    count, outputs = lanes.lam.shape
    reduction = reduction_of(stop_gradient(design), stop_gradient(lanes.penalty[0]))
    plan, fallback = _plans(objective.reduced(reduction).design, options, count, outputs)
    tol: Any = default_tol(design.dtype)
    if settings.tol is not None:
        tol = jnp.where(good.any(), stop_gradient(settings.tol), tol)
    tol, aim, most = limits_for(plan, tol, settings.max_iter, count)
    limits = Limits(jnp.asarray(tol, design.dtype), jnp.asarray(aim, design.dtype), jnp.int32(most))

    def fit(objective: Objective, start: Any, good: jax.Array) -> Fits:
        path = functools.partial(
            fit_path, stop_gradient(objective), reduction, start, options.fit_intercept
        )
        fits = path(limits, plan) if fallback is None else _tried(path, limits, plan, fallback)
        converged = good & (fits.status == Status.CONVERGED)
        u, cost = attach(plan, objective, reduction, fits.u, fits.cost, converged, limits.tol)
        return fits._replace(u=u, cost=cost)

    if plan.outputs == outputs:
        return fit(objective, start, good)

    def fit_block(chosen: jax.Array) -> Fits:
        def pick(a: jax.Array, axis: int = 0) -> jax.Array:
            return a if a.shape[axis] == 1 else a.take(chosen, axis, mode="clip")

        targets = rows.targets if rows.targets.ndim == 1 else pick(rows.targets)
        own_rows = Rows(rows.weights, targets, jax.tree.map(pick, rows.offset))
        own_lanes = Lanes(pick(lanes.lam, 1), lanes.penalty, pick(lanes.outputs))
        own = jax.tree.map(functools.partial(pick, axis=2), (start, good))
        return fit(Objective(design, own_rows, own_lanes), *own)

    parts = jax.lax.map(fit_block, np.stack(list(blocks(outputs, plan.outputs))))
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
    if plan.dense or not full.dense:
        return plan, None
    return plan._replace(outputs=full.outputs), full


def _tried(path: Callable[[Limits, Plan], Fits], limits: Limits, plan: Plan, full: Plan) -> Fits:
    """The fits of `plan`, unless a wave spends more on steps than a few full Hessians cost."""
    steps = jnp.minimum(limits.max_iter, min(3 * plan.patience, 1000))
    fits = path(limits._replace(max_iter=steps), plan)
    weak = (fits.status == Status.MAX_ITER).any() & (steps < limits.max_iter)
    return at_most_once(weak, lambda _: path(limits, full), fits)
