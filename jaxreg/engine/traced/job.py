"""One call of `solve`, as each device runs it on its own rows."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.columns import Penalty, fold_penalties
from jaxreg.engine.design import Design, Layout, Rows
from jaxreg.engine.lanes import Lanes
from jaxreg.engine.path import Limits, default_tol, limits_for
from jaxreg.engine.plan import Plan, plan_for
from jaxreg.engine.tasks import blocks
from jaxreg.engine.traced import cleaning
from jaxreg.engine.traced.arguments import Data, Options, Settings
from jaxreg.engine.traced.copying import centre_of, in_one_chunk, working_copy
from jaxreg.engine.traced.derivatives import attach
from jaxreg.engine.traced.fits import Fits, Objective, fit_path
from jaxreg.engine.traced.wide import reduction_of
from jaxreg.solvers.solution import Solution, Status

constant = jax.lax.stop_gradient


def run(data: Data, settings: Settings, options: Options, layout: Layout, outputs: int) -> Solution:
    """theta (λ, outputs, n + 1), and the rest (λ, outputs or 1), from conformed arguments."""
    family, intercept = options.family, options.fit_intercept
    total = Design(None, 0, None, layout).total
    settings, good = cleaning.clean_settings(settings)
    y, good_rows = cleaning.clean_targets(data.y, options)
    weights, good_weights = cleaning.nonnegative(data.sample_weight)
    weights = cleaning.training_weights(weights, y, settings.class_weight, options, total)
    # Dividing the weights and λ by one power of two changes no digit of the answer.
    largest = total(constant(weights).max(), jax.lax.pmax)
    usable = jnp.isfinite(largest) & (largest > 0)
    unit = jnp.ldexp(jnp.ones_like(largest), jnp.frexp(jnp.where(usable, largest, 1))[1] - 1)
    weights = cleaning.patched(weights / unit, usable, 1)
    live = weights > 0

    design, centre, good_X = working_copy(data.X, live, intercept, layout)
    offset, y_centre = data.offset, jnp.zeros(outputs, design.dtype)
    if offset is not None:
        offset, good_offset = cleaning.finite(offset, 0)
        good_rows &= good_offset
    if family.quadratic:
        # A quadratic loss sees only y − offset − z, so y can be centred like the columns.
        y, offset = y if offset is None else y - offset, None
        y_centre = centre_of(y, live, intercept, layout)
        y -= y_centre
    good &= total(good_rows & good_weights & good_X, _all) & usable
    good = jnp.broadcast_to(good, (len(settings.lams), outputs))
    good = good.all(1, keepdims=True) if family.coupled else good

    def place(a: jax.Array) -> jax.Array:
        return jnp.pad(a.T, [(0, 0)] * (a.ndim - 1) + [(0, design.height - len(a))])

    rows = Rows(*jax.tree.map(place, (weights[:, None], y, offset)))
    order = jnp.argsort(-constant(settings.lams))
    lams = jnp.minimum(settings.lams[order] / unit, jnp.finfo(design.dtype).max)
    lanes = Lanes(
        jnp.broadcast_to(lams[:, None], (len(lams), outputs)),
        _penalty(design, rows, settings.penalty_factor, options),
        jnp.arange(outputs, dtype=jnp.int32) + (outputs == 1),  # one output is the second class
    )
    start = None
    if settings.theta0 is not None:
        theta0 = constant(settings.theta0)[order]
        start = theta0.at[..., 0].add(theta0[..., 1:] @ centre - y_centre[None])
        start = jnp.pad(start, ((0, 0), (0, 0), (0, design.width - start.shape[-1])))[None]
    fits = _fit(
        Objective(design, rows, lanes), start, good[order][None, ..., None], settings, options
    )
    u, cost, status, iterations = (a[0, jnp.argsort(order)] for a in fits)

    theta = u[..., : len(centre) + 1]
    if intercept:
        theta = theta.at[..., 0].add(y_centre[None] - theta[..., 1:] @ centre)
    cost = cost[..., 0] / total(weights.sum())
    return Solution(
        cleaning.patched(theta, good[..., None] & jnp.isfinite(theta), 0),
        cleaning.patched(
            cost, good & jnp.isfinite(cost), jnp.where(good, jnp.finfo(cost.dtype).max, 0)
        ),
        jnp.where(good, status[..., 0], jnp.int32(Status.BAD_INPUT)),
        jnp.where(good, iterations[..., 0], 0),
    )


def _all(flags: jax.Array, axes: tuple[str, ...]) -> jax.Array:
    return jax.lax.pmin(flags.astype(jnp.int32), axes) > 0


def _penalty(design: Design, rows: Rows, factor: jax.Array, options: Options) -> jax.Array:
    """p for every column of the design, (1, width)."""
    spare = design.width - len(factor) - 1
    standardized = np.pad(np.ones(len(factor), bool), (1, spare)) if options.standardize else None
    factor = jnp.pad(factor, (1, spare), constant_values=(0, 1))
    penalty = Penalty(factor, standardized, options.fit_intercept)
    return fold_penalties(in_one_chunk(design), rows.weights, penalty)


def _fit(
    objective: Objective, start: Any, good: jax.Array, settings: Settings, options: Options
) -> Fits:
    """All outputs, a block at a time."""
    design, rows, lanes = objective
    count, outputs = lanes.lam.shape
    reduction = reduction_of(constant(design), constant(lanes.penalty[0]))
    plan = _plan(objective.reduced(reduction).design, options, count, outputs)
    tol = default_tol(design.dtype)
    if settings.tol is not None:
        tol = jnp.where(good.any(), constant(settings.tol), tol)
    limits = limits_for(plan, tol, settings.max_iter, count)
    limits = Limits(*(jnp.asarray(a, design.dtype) for a in limits[:2]), jnp.int32(limits.max_iter))

    def fit(objective: Objective, start: Any, good: jax.Array) -> Fits:
        fits = fit_path(constant(objective), reduction, start, options.fit_intercept, limits, plan)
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


def _plan(design: Design, options: Options, lams: int, outputs: int) -> Plan:
    share = dataclasses.replace(design, layout=design.layout._replace(axes=()))
    return plan_for(share, options.family, options.method, 1, lams, outputs)
