"""When a lane stops, with which status, and when it asks for a new preconditioner.

The Newton decrement estimates the distance to the optimal cost, but only as well as the
preconditioner matches the Hessian. So a lane converges when the decrement is small and one of two
things vouches for it: the Hessian was taken nearby, or the bound |g|²/2λ is small as well.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.engine.conjugate import Direction
from jaxreg.engine.lanes import Lanes, lane_axes, lane_sum
from jaxreg.engine.plan import Plan
from jaxreg.engine.preconditioner import Preconditioner
from jaxreg.engine.spectrum import reciprocal
from jaxreg.solvers.solution import Status

RUNNING = -1

_SAFETY = 5
"""How far the decrement may under-report, with a Hessian from nearby."""
_BOUND_SLACK = 100
"""How far |g|²/2λ may exceed the tolerance, with a full Hessian from farther away."""
_NEARBY = 2.0
"""A column that moves no margin by more than this changes no curvature by more than e²."""
_SETTLED = 0.05
"""Along a separating direction each Newton step moves some margin by about 1."""


class Goal(NamedTuple):
    tol: jax.Array
    """The relative distance to the optimal cost that counts as converged."""
    aim: jax.Array
    """A tighter distance, to go on to while progress lasts."""
    max_iter: jax.Array
    extent: jax.Array
    """(width,): each slope's largest effect on a margin, per unit. 0 for the intercept."""
    zero_cost: jax.Array
    """(folds, 1, outputs or 1, 1): the cost at θ = 0, as a scale for rounding errors."""
    skip: jax.Array
    """Like `zero_cost`: lanes that keep their start, because they have no optimum."""


class Watch(NamedTuple):
    """One number per lane each."""

    status: jax.Array
    iterations: jax.Array
    wanting: jax.Array
    inflation: jax.Array
    best_cost: jax.Array
    best_decrement: jax.Array
    idle: jax.Array
    """Steps in a row that lowered neither of the two above."""
    escaping: jax.Array
    """Steps in a row that gained next to nothing, yet moved an unpenalised slope far."""


def per_lane(plan: Plan, per_group: jax.Array) -> jax.Array:
    """Spread a number per (fold, output) over its lanes."""
    spread = per_group[:, None, :, None]
    return spread.max(2, keepdims=True) if plan.family.coupled else spread


def start_watch(zero: jax.Array, goal: Goal, preconditioner: Preconditioner, plan: Plan) -> Watch:
    count = jnp.zeros(zero.shape, jnp.int32)
    age = per_lane(plan, preconditioner.age) + count
    # A new Hessian pays most at the start of a wave, so it comes sooner there.
    wanting = (age < 0) | (age >= plan.wave_patience)
    infinity = zero + jnp.inf
    return Watch(count + RUNNING, count - 1, wanting, zero, infinity, infinity, count, count)


def judge(
    old: Watch,
    goal: Goal,
    lanes: Lanes,
    preconditioner: Preconditioner,
    u: jax.Array,
    cost: jax.Array,
    heading: Direction,
    accepted: jax.Array,
    plan: Plan,
) -> Watch:
    family, spectrum, ridge = plan.family, preconditioner.spectrum, lanes.ridge
    eps = jnp.finfo(u.dtype).eps
    decrement = heading.decrement
    diagonal = spectrum.diagonal[:, None]

    def largest(a: jax.Array) -> jax.Array:
        return a.max(lane_axes(family), keepdims=True)

    # Rounding in the factorisation hides directions whose curvature is below eps.
    inflation = per_lane(plan, spectrum.inflation)
    hidden = 16 * eps * largest(jnp.where(goal.extent > 0, diagonal / ridge, 0))
    blur = jnp.where(inflation * eps > 0.01, 1 + jnp.nan_to_num(hidden), 1)
    least = jnp.maximum(ridge, jnp.where(goal.extent > 0, 1e-8, 1e-3) * diagonal)
    bound = lane_sum(family, heading.gradient**2 * reciprocal(least)) / 2

    drift = largest(jnp.abs(u - preconditioner.anchor[:, None]) * goal.extent)
    reach = jnp.abs(heading.step) * goal.extent
    built_at, lam = per_lane(plan, spectrum.lam), largest(lanes.lam[..., None])
    fresh = (lam <= 10 * built_at) & (built_at <= 10 * lam) | plan.exact & (lam >= built_at / 100)
    if family.quadratic:
        settled, escaping = True, jnp.zeros_like(accepted)
    else:
        fresh &= drift <= _NEARBY
        settled = largest(reach) <= 10 * _SETTLED
        escaping = largest(jnp.where(ridge > 0, 0, reach)) > _SETTLED
    fresh |= not plan.dense
    if plan.faithful:
        bound = jnp.where(fresh & settled, 0, bound / _BOUND_SLACK)

    scale = cost + family.quadratic * (16 * eps) ** 2 / goal.tol * goal.zero_cost
    near = _SAFETY * decrement <= goal.tol * scale
    good = (jnp.maximum(_SAFETY * decrement * blur, bound) <= goal.tol * scale) & ~escaping
    sharper = decrement < old.best_decrement / 2
    progress = sharper | (cost < old.best_cost * (1 - 4 * eps))
    idle = jnp.where(progress, 0, old.idle + (fresh | accepted & near))
    iterations = old.iterations + 1

    flat = decrement <= 1e4 * eps * cost if eps < 1e-10 else near
    creeping = escaping & flat & (decrement > old.best_decrement / 10)
    escape = jnp.where(creeping, old.escaping + 1, jnp.where(escaping, old.escaping, 0))
    separated = (escape >= 4) | escaping & (cost <= 1e-9 * goal.zero_cost)
    polished = (_SAFETY * decrement <= goal.aim * scale) | (idle >= 2)
    out_of_steps = iterations >= goal.max_iter
    stuck = (idle >= plan.idle_limit) | near & fresh & (blur > 1e3) & ~escaping
    status = jnp.select(
        [
            goal.skip | separated,
            ~jnp.isfinite(cost + decrement),
            good & (polished | out_of_steps),
            stuck,
            out_of_steps,
        ],
        [Status.NO_OPTIMUM, Status.STALLED, Status.CONVERGED, Status.STALLED, Status.MAX_ITER],
        RUNNING,
    ).astype(jnp.int32)

    far = _SAFETY * decrement > 100 * goal.aim * scale
    overdue = (per_lane(plan, preconditioner.age) >= plan.patience) & (far | ~good & near)
    unvouched = ~good & (_SAFETY * decrement <= goal.tol * scale / plan.rebuild_margin)
    wanting = overdue | ~fresh & (unvouched | (idle >= 3))
    new = Watch(
        status,
        iterations,
        wanting,
        inflation + jnp.zeros_like(cost),
        jnp.minimum(cost, old.best_cost),
        jnp.where(sharper, decrement, old.best_decrement),
        idle,
        escape,
    )
    return jax.tree.map(lambda a, b: jnp.where(old.status == RUNNING, a, b), new, old)
