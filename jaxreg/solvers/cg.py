"""Nonlinear conjugate gradient: d ← −p + β·d, with Hestenes and Stiefel's β = max(0, p·y / d·y).

y is the change in the gradient g, and p is g divided by an estimate of the Hessian's diagonal.
Without that scaling, float32 loses conjugacy on columns as ordinary as house sizes in square feet.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.solvers.descent import Rule, descend, downhill
from jaxreg.solvers.loop import Evaluate, Limits, Point, State, dot


class Scaling(NamedTuple):
    diagonal: jax.Array
    point: Point


def cg(evaluate: Evaluate, state: State, limits: Limits) -> State:
    rule = Rule(lambda point: Scaling(jnp.zeros_like(point.x), point), _turn, flatness=0.01)
    return descend(rule, evaluate, state, limits)


def _turn(before: Scaling, point: Point) -> tuple[jax.Array, Scaling]:
    # This β cancels the length of d, so the step s just taken can stand in for d.
    s, y = point.x - before.point.x, point.gradient - before.point.gradient
    curvature = dot(s, y)
    # Over a full set of conjugate steps, Σ y·yᵀ / sᵀy is the Hessian.
    diagonal = before.diagonal + jnp.where(curvature > 0, y * (y / curvature), 0)
    p = point.gradient * jnp.where(diagonal > 0, diagonal.max() / diagonal, 1)
    p /= abs(p).max()
    direction = jnp.maximum(dot(p, y) / curvature, 0) * s - p
    direction = jnp.where(dot(point.gradient, direction) < 0, direction, -p)
    # The first trial expects the same first-order decrease as the last step had.
    length = dot(before.point.gradient, s) / dot(point.gradient, direction)
    return jnp.where(curvature > 0, length * direction, downhill(point)), Scaling(diagonal, point)
