"""Search directions: memoryless BFGS on conjugated pairs.

On a quadratic this takes the same directions as preconditioned conjugate gradients with exact
line searches, but a step costs one gradient and the line search is folded into the next step.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.engine.spectrum import reciprocal

Dot = Callable[[jax.Array, jax.Array], jax.Array]


class Pair(NamedTuple):
    """A step s, the change y in the gradient, and P⁻¹y. `curvature` is s·y, or 0 for no pair."""

    s: jax.Array
    y: jax.Array
    py: jax.Array
    curvature: jax.Array


class Direction(NamedTuple):
    step: jax.Array
    gradient: jax.Array
    """As predicted at the minimum along the last step."""
    measured: jax.Array
    """The gradient at the point itself."""
    newton: jax.Array
    """P⁻¹ times that."""
    decrement: jax.Array
    """The estimated distance to the optimal cost."""


def remember(old: Pair, s: jax.Array, y: jax.Array, py: jax.Array, dot: Dot) -> Pair:
    """The new pair, made conjugate to the old one where the two fit one quadratic."""
    curvature, forward, backward = dot(s, y), dot(s, old.y), dot(old.s, y)
    beta = forward * reciprocal(old.curvature)
    conjugated = curvature - beta * backward
    agree = jnp.abs(forward - backward) < 0.3 * jnp.sqrt(curvature) * jnp.sqrt(old.curvature)
    agree &= conjugated > 1e-3 * curvature
    beta = jnp.where(agree, beta, 0)
    curvature = jnp.where(agree, conjugated, jnp.maximum(curvature, 0))
    return Pair(s - beta * old.s, y - beta * old.y, py - beta * old.py, curvature)


def direction(pair: Pair, g: jax.Array, pg: jax.Array, dot: Dot) -> Direction:
    """Minimise along the pair's step, then take a preconditioned step conjugate to it."""
    rho = reciprocal(pair.curvature)
    slope = dot(pair.s, g)
    along = rho * slope
    measured, newton = g, pg
    g, pg = g - along * pair.y, pg - along * pair.py
    scale = jnp.where(
        rho > 0, jnp.clip(pair.curvature * reciprocal(dot(pair.y, pair.py)), 1e-4, 1e4), 1
    )
    step = (scale * rho * dot(pair.y, pg) - along) * pair.s - scale * pg
    decrement = (along * slope + jnp.maximum(scale, 1) * jnp.abs(dot(g, pg))) / 2
    return Direction(step, g, measured, newton, decrement)
