"""Minimise a block of lanes together: one pass over X a step, and a status for each lane."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.engine.conjugate import Pair, direction, remember
from jaxreg.engine.design import Design, Rows
from jaxreg.engine.lanes import Lanes, centred, evaluate, lane_sum
from jaxreg.engine.plan import Plan
from jaxreg.engine.preconditioner import Preconditioner, rebuild
from jaxreg.engine.stopping import RUNNING, Goal, Watch, is_short, judge, start_watch
from jaxreg.objective.families import Array


class Descent(NamedTuple):
    u: Array
    cost: Array
    status: Array
    iterations: Array
    inflation: Array


class _State(NamedTuple):
    u: jax.Array
    cost: jax.Array
    g: jax.Array
    pg: jax.Array
    step: jax.Array
    length: jax.Array
    pair: Pair
    watch: Watch
    preconditioner: Preconditioner


def descend(
    design: Design,
    rows: Rows,
    lanes: Lanes,
    goal: Goal,
    start: jax.Array,
    preconditioner: Preconditioner,
    plan: Plan,
) -> tuple[Descent, Preconditioner]:
    """Run until every lane has stopped. The preconditioner carries over to the next wave."""
    family = plan.family

    def dot(a: jax.Array, b: jax.Array) -> jax.Array:
        return lane_sum(family, a * b)

    def advance(old: _State) -> _State:
        running = old.watch.status == RUNNING
        s = old.length * old.step
        cost, g = evaluate(design, rows, lanes, old.u + s, family)
        accepted, length = _review(old, cost, dot(old.g, s), dot(g, s))
        accepted &= running
        backtracking = ~accepted & ~(cost <= 1.001 * old.cost)
        u, cost, g = _choose(accepted, (old.u + s, cost, g), (old.u, old.cost, old.g))

        wanting = (running & old.watch.wanting)[..., 0]
        preconditioner = rebuild(
            design, rows, lanes, goal.extent, old.preconditioner, u, wanting, plan
        )
        pg = centred(family, preconditioner.spectrum.solve(g, lanes.lam))

        pair = _choose(accepted, remember(old.pair, s, g - old.g, pg - old.pg, dot), old.pair)
        rebuilt = wanting.any((1, 2) if plan.pooled else 1, keepdims=True)[..., None]
        pair = pair._replace(curvature=jnp.where(rebuilt, 0, pair.curvature))
        heading = direction(pair, g, pg, dot)
        watch = judge(old.watch, goal, lanes, preconditioner, u, cost, heading, backtracking, plan)
        busy = (watch.status == RUNNING).any((1, 3))
        busy = busy.any(1, keepdims=True) if plan.pooled else busy
        preconditioner = preconditioner._replace(age=preconditioner.age + busy)
        step = jnp.where(running, heading.step, old.step)
        return _State(u, cost, g, pg, step, length, pair, watch, preconditioner)

    zero = jnp.zeros_like(start)
    number = lane_sum(family, zero)
    first = _State(
        u=centred(family, start),
        cost=number + jnp.inf,
        g=zero,
        pg=zero,
        step=zero,
        length=number + 1,
        pair=Pair(zero, zero, zero, number),
        watch=start_watch(number, goal, preconditioner, plan),
        preconditioner=preconditioner,
    )
    last = jax.lax.while_loop(lambda s: (s.watch.status == RUNNING).any(), advance, first)

    # A converged lane's next step is taken without another pass. A long one could undo the fit,
    # and so could one that promises more than earlier ones: its curvature is rounding noise.
    watch, gain = last.watch, -dot(last.g, last.step) / 2
    safe = (
        (watch.status == 0) & is_short(last.step, goal, plan) & (gain <= 4 * watch.best_decrement)
    )
    step = jnp.where(safe, last.step, 0)
    cost = jnp.maximum(last.cost - jnp.where(safe, gain, 0), 0)
    result = Descent(last.u + step, cost, watch.status, watch.iterations, watch.inflation)
    return result, last.preconditioner


def _choose(condition: jax.Array, yes: Any, no: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), yes, no)


def _review(
    old: _State, cost: jax.Array, slope_before: jax.Array, slope_after: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Whether to keep a trial step, and the length of the next one."""
    change, bend = cost - old.cost, slope_after - slope_before
    noise = 100 * jnp.finfo(cost.dtype).eps * old.cost
    # An overshoot is kept where the cost is quadratic, since the next step undoes it exactly.
    quadratic = jnp.abs(change - (slope_before + slope_after) / 2) <= 0.02 * bend + noise
    overshoot = quadratic & (slope_after <= -10 * slope_before)
    accepted = jnp.isfinite(cost) & jnp.isfinite(slope_after)
    accepted &= (change <= 1e-4 * slope_before) | (slope_after <= 0) | overshoot
    shrink = jnp.nan_to_num(-slope_before / (2 * (change - slope_before)))
    factor = jnp.where(accepted, 4, jnp.clip(shrink, 0.02, 0.5))
    return accepted, jnp.minimum(old.length * factor, 1)
