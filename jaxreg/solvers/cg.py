"""Nonlinear conjugate gradient: d ← −g + β·d, with Hestenes and Stiefel's β = max(0, g·y / d·y)."""

import jax
import jax.numpy as jnp

from jaxreg.solvers.descent import Rule, descend, downhill
from jaxreg.solvers.loop import Evaluate, Limits, Point, State, dot


def cg(evaluate: Evaluate, state: State, limits: Limits) -> State:
    return descend(Rule(lambda point: point, _turn, flatness=0.01), evaluate, state, limits)


def _turn(before: Point, point: Point) -> tuple[jax.Array, Point]:
    # This β cancels the length of d, so the step s just taken can stand in for d.
    s, g = point.x - before.x, point.gradient / point.steepness
    y = (point.gradient - before.gradient) / point.steepness
    curvature = dot(s, y)
    direction = jnp.maximum(dot(g, y) / curvature, 0) * s - g
    direction = jnp.where(dot(g, direction) < 0, direction, -g)
    # The first trial expects the same first-order decrease as the last step had.
    length = dot(s, before.gradient / point.steepness) / dot(g, direction)
    return jnp.where(curvature > 0, length * direction, downhill(point)), point
