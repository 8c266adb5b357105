"""L-BFGS: the directions of `optax.lbfgs`, under the shared line search."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxreg.solvers.descent import Rule, descend
from jaxreg.solvers.loop import Evaluate, Limits, Point, State


def lbfgs(evaluate: Evaluate, state: State, limits: Limits) -> State:
    import optax  # On first use, since most programs that import jaxreg never need it.

    # Optax's own search is a nested loop with the cost in both arms of a `cond`. Under `vmap`
    # both arms run, and every fit waits at every step for the slowest search.
    optimizer = optax.lbfgs(linesearch=None)
    # Optax squares the gradient, which would leave float32's range for a cost in extreme units.
    unit = state.point.steepness

    def turn(knowledge: Any, point: Point) -> tuple[jax.Array, Any]:
        direction, knowledge = optimizer.update(point.gradient / unit, knowledge, point.x)
        return jnp.asarray(direction, point.x.dtype), knowledge

    rule = Rule(lambda point: optimizer.init(point.x), turn)
    return descend(rule, evaluate, state, limits)
