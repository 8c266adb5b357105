"""Batch gradient descent with a fixed step size."""

import functools
import numbers
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxreg.solvers.loop import State, begin, limits_for, mark, move, verdict
from jaxreg.solvers.problem import Cost, flatten
from jaxreg.solvers.solution import Status


class SolutionWithHistory(NamedTuple):
    """A `Solution`, and the cost at the start and after each step."""

    theta: Any
    cost: jax.Array
    status: jax.Array
    iterations: jax.Array
    history: jax.Array

    @property
    def converged(self) -> jax.Array:
        return self.status == Status.CONVERGED


@functools.partial(jax.jit, static_argnames=("cost", "steps"))
def gradient_descent(
    cost: Cost,
    theta0: Any,
    args: tuple[Any, ...] = (),
    *,
    alpha: ArrayLike = 0.01,
    steps: int = 1500,
    gtol: ArrayLike | None = None,
) -> SolutionWithHistory:
    """Repeat θ ← θ − α·∇J(θ) `steps` times, for J(θ) = `cost(theta, *args)`.

    For `linear_cost` and `logistic_cost` that is θ₀ −= α·mean(h − y) and
    θⱼ = θⱼ(1 − αλ/m) − α·mean((h − y) xⱼ). `history` holds steps + 1 costs. `gtol` is as in
    `minimize`, but only sets the status. DIVERGED says that α is too large: the cost ended
    rising or oscillating, or it overflowed, in which case the last finite point is kept.

    >>> print(gradient_descent(lambda x: x**2 / 2, 4.0, alpha=0.5, steps=3).history)
    [8.    2.    0.5   0.125]
    """
    if not isinstance(steps, numbers.Integral) or steps < 0:
        raise ValueError(f"steps must be an integer of at least 0; got {steps!r}")
    if jnp.ndim(alpha):
        raise ValueError("alpha must be one number; use jax.vmap to compare several")
    evaluate, x0, unravel = flatten(cost, theta0, args)

    def stepped(state: State) -> jax.Array:
        return state.point.x - jnp.asarray(alpha, x0.dtype) * state.point.gradient

    def step(state: State, _: None) -> tuple[State, jax.Array]:
        return move(state, evaluate(stepped(state))), state.point.cost

    # A scan, unlike the shared `while_loop`, keeps the history and lets `jax.grad` through.
    start = evaluate(x0)
    end, costs = jax.lax.scan(step, begin(start), length=steps)
    history = jnp.append(costs, end.point.cost)

    stuck = (end.status == Status.MAX_ITER) & (stepped(end) == end.point.x).all()
    status = mark(_rises(history), Status.DIVERGED, mark(stuck, Status.STALLED, end.status))
    limits = limits_for(start, gtol, steps)
    status = verdict(evaluate, end._replace(status=status), limits, strict=gtol is not None)
    theta = unravel(end.point.x)
    return SolutionWithHistory(theta, end.point.cost, status, end.iterations, history)


def _rises(history: jax.Array) -> jax.Array:
    """Whether the last tenth of the run climbs above an earlier cost. A safe α never does."""
    tail = len(history) // 10 + 2
    lowest = jnp.minimum(history[:-tail].min(initial=jnp.inf), jax.lax.cummin(history[-tail:]))
    eps = jnp.finfo(history.dtype).eps
    return (history[-tail:] > lowest + eps**0.5 * abs(lowest) + eps * abs(history[0])).any()
