"""BFGS: `jax.scipy.optimize.minimize`, re-checked, and carried on where its line search fails."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.solvers.descent import Rule, descend, downhill
from jaxreg.solvers.loop import Evaluate, Limits, Point, State, choose, dot
from jaxreg.solvers.solution import Status


class Curvature(NamedTuple):
    inverse_hessian: jax.Array
    """Zero until a step has been seen."""
    point: Point


def bfgs(evaluate: Evaluate, state: State, limits: Limits) -> State:
    state, curvature, _ = open_with_jax(evaluate, state, limits)
    return descend(BFGS, evaluate, state, limits, curvature)


def open_with_jax(
    evaluate: Evaluate, state: State, limits: Limits
) -> tuple[State, Curvature, jax.Array]:
    """Run JAX's BFGS. Return the best point it reached, its curvature and its evaluation count."""
    from jax.scipy.optimize import minimize

    @jax.custom_jvp
    def cost(x: jax.Array) -> jax.Array:
        return evaluate(x).cost

    @cost.defjvp
    def _(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
        point = evaluate(*primals)
        return point.cost, dot(point.gradient, *tangents)

    steps = jnp.where(state.status == Status.MAX_ITER, limits.max_iter, 0)
    options = {"gtol": limits.gtol, "maxiter": steps}
    result = minimize(cost, state.point.x, method="BFGS", options=options)
    assert result.hess_inv is not None

    # A failed search still applies the whole step −H·g, and reports the cost from before it.
    # So evaluate afresh, both where it ended and with that step taken back.
    ends = jnp.stack([result.x, result.x + dot(result.hess_inv, result.jac)])

    def keep_better(i: jax.Array, best: Point) -> Point:
        point = evaluate(ends[i])
        unfinished = (best.steepness > limits.gtol) & (result.nit > 0)
        better = (point.cost < best.cost) & ((i == 0) | (result.status > 1))
        return choose(unfinished & point.finite & better, point, best)

    point = jax.lax.fori_loop(0, 2, keep_better, state.point)
    # A failed search is not a step.
    iterations = jnp.int32(result.nit - jnp.int32(result.status > 1))
    informed = (iterations > 0) & jnp.isfinite(result.hess_inv).all()
    curvature = Curvature(jnp.where(informed, result.hess_inv, 0), point)
    return (
        state._replace(point=point, iterations=iterations),
        curvature,
        jnp.asarray(result.nfev + 2),
    )


def _blank(point: Point) -> Curvature:
    return Curvature(jnp.zeros((point.x.size, point.x.size), point.x.dtype), point)


def _turn(before: Curvature, point: Point) -> tuple[jax.Array, Curvature]:
    """H ← (I − s·yᵀ/sᵀy) H (I − y·sᵀ/sᵀy) + s·sᵀ/sᵀy, multiplied out so that it costs O(d²)."""
    s, y = point.x - before.point.x, point.gradient - before.point.gradient
    # H needs only the ratio of s to y, and a y of unit size keeps the products in range.
    s, y = s / abs(y).max(), y / abs(y).max()
    sy, H = dot(s, y), before.inverse_hessian
    H = jnp.where(H[0, 0] > 0, H, sy / dot(y, y) * jnp.eye(s.size, dtype=s.dtype))
    Hy = dot(H, y)
    half = jnp.outer(s / sy, (1 + dot(y, Hy) / sy) / 2 * s - Hy)
    H = jnp.where(sy > 0, H + (half + half.T), before.inverse_hessian)
    return jnp.where(H[0, 0] > 0, -dot(H, point.gradient), downhill(point)), Curvature(H, point)


BFGS = Rule(_blank, _turn)
