"""One call of `solve` on each device's own rows: into the engine's coordinates, and back."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from jaxreg.engine.columns import Penalty, fold_penalties
from jaxreg.engine.design import Design, Layout, Rows
from jaxreg.engine.lanes import Lanes
from jaxreg.engine.traced import cleaning
from jaxreg.engine.traced.arguments import Data, Options, Settings
from jaxreg.engine.traced.blocks import fit_blocks
from jaxreg.engine.traced.cleaning import patched
from jaxreg.engine.traced.copying import centre_of, in_one_chunk, working_copy
from jaxreg.engine.traced.fits import Objective
from jaxreg.solvers.solution import Solution, Status


def run(data: Data, settings: Settings, options: Options, layout: Layout, outputs: int) -> Solution:
    """theta (λ, outputs, n + 1), and the rest (λ, outputs or 1), from conformed arguments."""
    total = Design(None, 0, None, layout).total
    settings, good = cleaning.clean_settings(settings)
    y, good_y = cleaning.clean_targets(data.y, options)
    offset, good_offset = (None, True) if data.offset is None else cleaning.finite(data.offset, 0)
    weights, unit, good_weights = cleaning.training_weights(
        data.sample_weight, y, settings.class_weight, options, total
    )
    live = stop_gradient(weights) > 0
    design, centre, good_X = working_copy(data.X, live, options.fit_intercept, layout)
    good &= total((good_X & good_y & good_offset & good_weights).astype(int), jax.lax.pmin) > 0
    good = jnp.broadcast_to(good, (len(settings.lams), outputs))
    good = good.all(1, keepdims=True) if options.family.coupled else good

    rows, y_centre = _rows(design, weights, y, offset, options)
    order = jnp.argsort(-stop_gradient(settings.lams))
    lams = jnp.minimum(settings.lams[order] / unit, jnp.finfo(design.dtype).max)
    lanes = Lanes(
        jnp.broadcast_to(lams[:, None], (len(lams), outputs)),
        _penalty(design, rows, settings.penalty_factor, options),
        jnp.arange(outputs, dtype=jnp.int32) + (outputs == 1),  # one output is the second class
    )
    start = None
    if settings.theta0 is not None:
        start = _shifted(stop_gradient(settings.theta0)[order], -centre, -y_centre)
        start = jnp.pad(start, ((0, 0), (0, 0), (0, design.width - start.shape[-1])))[None]
    objective = Objective(design, rows, lanes)
    fits = fit_blocks(objective, start, good[order][None, ..., None], settings, options)
    u, cost, status, iterations = (a[0, jnp.argsort(order)] for a in fits)

    theta = _shifted(u[..., : len(centre) + 1], centre, y_centre)
    cost = cost[..., 0] / total(weights.sum())
    overflowed = jnp.where(good, jnp.finfo(cost.dtype).max, 0)
    return Solution(
        patched(theta, good[..., None] & jnp.isfinite(theta), 0),
        patched(cost, good & jnp.isfinite(cost), overflowed),
        jnp.where(good, status[..., 0], jnp.int32(Status.BAD_INPUT)),
        jnp.where(good, iterations[..., 0], 0),
    )


def _shifted(theta: jax.Array, centre: jax.Array, y_centre: Any) -> jax.Array:
    """The same model once these centres are added to X and y."""
    return theta.at[..., 0].add(y_centre - theta[..., 1:] @ centre)


def _rows(
    design: Design, weights: jax.Array, y: jax.Array, offset: Any, options: Options
) -> tuple[Rows, Any]:
    """The padded rows, and what was taken off y."""
    centre: Any = 0
    if options.family.quadratic:
        # A quadratic loss sees only y − offset − z, so y can be centred like the columns.
        y, offset = y if offset is None else y - offset, None
        centre = centre_of(y, weights > 0, options.fit_intercept, design.layout)[None]
        y -= centre

    def place(a: jax.Array) -> jax.Array:
        return jnp.pad(a.T, [(0, 0)] * (a.ndim - 1) + [(0, design.height - len(a))])

    return Rows(*jax.tree.map(place, (weights[:, None], y, offset))), centre


def _penalty(design: Design, rows: Rows, factor: jax.Array, options: Options) -> jax.Array:
    """p for every column of the design, (1, width)."""
    spare = design.width - len(factor) - 1
    standardized = np.pad(np.ones(len(factor), bool), (1, spare)) if options.standardize else None
    factor = jnp.pad(factor, (1, spare), constant_values=(0, 1))
    penalty = Penalty(factor, standardized, options.fit_intercept)
    return fold_penalties(in_one_chunk(design), rows.weights, penalty)
