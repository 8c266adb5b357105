"""Any optax optimizer, run to a tolerance."""

from collections.abc import Callable
from typing import Any

import jax
from jax.flatten_util import ravel_pytree

from jaxreg.solvers.loop import Evaluate, Limits, State, iterate, mark, move, rounding
from jaxreg.solvers.solution import Status


def run_optimizer(
    optimizer: Any,
    unravel: Callable[[jax.Array], Any],
    evaluate: Evaluate,
    start: State,
    limits: Limits,
) -> State:
    """The optimizer sees theta in the user's structure, which its masks and labels refer to."""
    import optax

    optimizer = optax.with_extra_args_support(optimizer)

    def step(state: State) -> State:
        x, cost, gradient = state.point
        updates, memory = optimizer.update(
            unravel(gradient),
            state.memory,
            unravel(x),
            value=cost,
            grad=unravel(gradient),
            value_fn=lambda theta: evaluate(ravel_pytree(theta)[0]).cost,
        )
        trial = evaluate(x + ravel_pytree(updates)[0].astype(x.dtype))
        return move(state, trial)._replace(memory=memory)

    end = iterate(step, start._replace(memory=optimizer.init(unravel(start.point.x))), limits)
    grew = end.point.cost > start.point.cost + rounding(start.point.cost)
    return end._replace(status=mark(grew, Status.DIVERGED, end.status))
