"""The two steps of the iterative engine: begin a block of folds and outputs, then solve a wave."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.columns import Penalty, column_extents, filled_columns, fold_penalties
from jaxreg.engine.descent import Descent, descend
from jaxreg.engine.design import Design, Rows
from jaxreg.engine.lanes import Lanes, lane_sum
from jaxreg.engine.plan import Plan
from jaxreg.engine.preconditioner import Preconditioner, unbuilt
from jaxreg.engine.sharding import on_shards
from jaxreg.engine.stock import run_stock
from jaxreg.engine.stopping import IDLE_STEPS, Goal
from jaxreg.objective.families import Array
from jaxreg.solvers.solution import Status


class Limits(NamedTuple):
    tol: Any
    aim: Any
    max_iter: Any


class Block(NamedTuple):
    """What all waves of a block share."""

    outputs: jax.Array
    penalty: jax.Array
    extent: jax.Array
    null: jax.Array
    """(folds, 1, outputs, width): the fit with no slopes, where the path starts."""
    zero_cost: jax.Array
    missing: jax.Array
    """Lanes in which a class has no training rows."""
    filled: jax.Array
    """The columns that are not all zero in the training rows."""


def default_tol(dtype: Any) -> float:
    return 1e-6 if dtype == jnp.float32 else 1e-10


def limits_for(plan: Plan, tol: Any, max_iter: Any, lams: int) -> Limits:
    """Where steps cost next to nothing, go on past `tol`: coefficients have half its digits."""
    seconds = plan.step_seconds * -(-lams // plan.width)
    further = 1e-6 if seconds < 5e-4 else 1e-1 if seconds < 2e-3 else 1
    return Limits(tol, tol * further, 2000 if max_iter is None else max_iter)


def gave_out(status: Array, iterations: Array) -> Array:
    """Which fits a better preconditioner may finish. An earlier stall is an overflow."""
    return (status == Status.MAX_ITER) | (status == Status.STALLED) & (iterations >= IDLE_STEPS)


@on_shards()
def begin(
    design: Design, rows: Rows, penalty: Penalty, outputs: jax.Array, *, plan: Plan
) -> tuple[Block, Preconditioner]:
    """The block, and an empty preconditioner."""
    family = plan.family

    def totals(_: Design, rows: Rows) -> jax.Array:
        y = rows.y(outputs)
        z = jnp.zeros_like(y) + (0 if rows.offset is None else rows.offset)
        parts = jnp.concatenate([y, 1 - y, z, jnp.ones_like(y[:1]), family.loss(z, y)])
        return jnp.inner(rows.weights, parts)

    sums = design.sum_rows(totals, rows, 4 * plan.outputs)[:, None, :, None]
    edges = np.cumsum([plan.outputs] * 3 + [1])
    present, absent, offset, mass, zero_cost = jnp.split(sums, edges, 2)
    intercept = family.link(present / mass, absent / mass) - offset / mass
    first = jnp.arange(design.width) == 0
    null = jnp.where(first & penalty.intercept, intercept, 0)
    missing = ((present <= 0) | (absent <= 0)) & penalty.intercept & family.classifies
    if family.coupled:
        missing = missing.any(2, keepdims=True)
    weights = rows.weights.sum(0)
    extent = column_extents(design, weights > 0)
    filled = extent > 0
    if plan.folds > 1 and design.rotation is None:
        filled = filled_columns(design, rows.weights > 0)[:, None, None]
    penalties = fold_penalties(design, rows.weights, penalty)
    block = Block(outputs, penalties, jnp.where(first, 0, extent), null, zero_cost, missing, filled)
    return block, unbuilt(plan, design.width, design.dtype)


@on_shards(donate=True)
def solve_wave(
    design: Design,
    rows: Rows,
    preconditioner: Preconditioner,
    block: Block,
    lam: jax.Array,
    start: jax.Array,
    limits: Limits,
    *,
    plan: Plan,
) -> tuple[Descent, Preconditioner]:
    """Fit λ (wave, outputs) from `start`."""
    lanes = Lanes(lam, block.penalty, block.outputs)
    # The other classes of a softmax lane are still worth fitting.
    skip = block.missing & (not plan.family.coupled)
    goal = Goal(*limits, block.extent, block.zero_cost, skip)
    taken: Any = 0
    if plan.method != "auto":
        start, taken, preconditioner = run_stock(
            design, rows, lanes, goal, start, preconditioner, plan
        )
        goal = goal._replace(max_iter=goal.max_iter - taken)
    result, preconditioner = descend(design, rows, lanes, goal, start, preconditioner, plan)
    # Rounding in a rotated basis must not give an empty column a slope.
    result = result._replace(u=jnp.where(block.filled, result.u, 0))
    # Where a slope's last digit moves a margin, this precision is too coarse to hold the answer.
    grain = lane_sum(plan.family, jnp.abs(result.u) * block.extent) * jnp.finfo(design.dtype).eps
    result = result._replace(inflation=jnp.where(grain > 1e-2, jnp.inf, result.inflation))
    status = result.status
    if design.dtype == jnp.float32:
        # A penalty that was capped to fit float32 must still leave its column no effect.
        curvature = block.extent**2 * float(design.height * design.layout.devices)
        too_light = lanes.capped & (curvature > limits.tol * lanes.ridge)
        status = jnp.where(lane_sum(plan.family, too_light) > 0, jnp.int32(Status.STALLED), status)
    status = jnp.where(block.missing, jnp.int32(Status.NO_OPTIMUM), status)
    return result._replace(status=status, iterations=result.iterations + taken), preconditioner
