"""The loop that the minimisers share: its state, when it stops, and how the end is judged."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxreg.solvers.solution import Status


class Point(NamedTuple):
    """A flat vector of parameters, with the cost and the gradient there."""

    x: jax.Array
    cost: jax.Array
    gradient: jax.Array

    @property
    def finite(self) -> jax.Array:
        return jnp.isfinite(self.cost) & (jnp.isfinite(self.x) & jnp.isfinite(self.gradient)).all()

    @property
    def steepness(self) -> jax.Array:
        """The largest entry of the gradient, which `gtol` bounds."""
        return abs(self.gradient).max()


Evaluate = Callable[[jax.Array], Point]


class Limits(NamedTuple):
    gtol: jax.Array
    max_iter: jax.Array


class State(NamedTuple):
    point: Point
    iterations: jax.Array
    status: jax.Array
    """MAX_ITER while the run may go on, as that is what it ends with if nothing else happens."""
    memory: Any = None
    """Whatever the method carries from step to step."""


def begin(point: Point) -> State:
    return State(point, jnp.int32(0), mark(~point.finite, Status.BAD_INPUT, Status.MAX_ITER))


def limits_for(start: Point, gtol: ArrayLike | None, max_iter: ArrayLike) -> Limits:
    if gtol is None:
        gtol = (1e-9 if start.x.dtype == jnp.float64 else 1e-6) * smallness(start)
    for name, value in (("gtol", gtol), ("max_iter", max_iter)):
        if jnp.ndim(value):
            raise ValueError(f"{name} must be one number; got shape {jnp.shape(value)}")
    return Limits(jnp.asarray(gtol, start.x.dtype), jnp.asarray(max_iter))


def smallness(start: Point) -> jax.Array:
    """The factor on a tolerance that keeps a cost in tiny units from passing it at once."""
    return jnp.minimum(1, jnp.maximum(abs(start.cost), start.steepness))


def iterate(step: Callable[[State], State], state: State, limits: Limits) -> State:
    """Apply `step` until the gradient is small, the steps run out, or it sets a status."""

    def going(state: State) -> jax.Array:
        unfinished = (state.status == Status.MAX_ITER) & (state.point.steepness > limits.gtol)
        return unfinished & (state.iterations < limits.max_iter)

    return jax.lax.while_loop(going, step, state)._replace(memory=None)


def move(state: State, trial: Point) -> State:
    """One step with no line search. If it overflows, the last finite point stays."""
    going = state.status == Status.MAX_ITER
    return state._replace(
        point=choose(going & trial.finite, trial, state.point),
        iterations=state.iterations + going.astype(jnp.int32),
        status=mark(going & ~trial.finite, Status.DIVERGED, state.status),
    )


def verdict(evaluate: Evaluate, end: State, limits: Limits, *, strict: bool) -> jax.Array:
    """The final status. Unless `strict`, a stall counts as converged if rounding explains it."""
    done = end.point.steepness <= limits.gtol
    if not strict:
        done |= jax.lax.cond(
            end.status == Status.STALLED,
            lambda: _only_rounding_is_left(evaluate, end.point, limits.gtol),
            lambda: False,
        )
    valid = (end.status != Status.BAD_INPUT) & (limits.gtol >= 0) & (limits.max_iter >= 0)
    return mark(~valid, Status.BAD_INPUT, mark(done, Status.CONVERGED, end.status))


def _only_rounding_is_left(evaluate: Evaluate, point: Point, gtol: jax.Array) -> jax.Array:
    """Whether each entry of the gradient is within what the last bits of x or of the cost hide."""
    x, eps = point.x, jnp.finfo(point.x.dtype).eps
    # Sizes vary too, since a few signs alone can all agree, which would only rescale x.
    nudges = np.random.default_rng(0).integers(-16, 17, (6, x.size), np.int8)

    def widen(i: jax.Array, floor: jax.Array) -> jax.Array:
        nudged = evaluate(x + eps * x * jnp.asarray(nudges, x.dtype)[i])
        return jnp.where(
            nudged.finite, jnp.maximum(floor, abs(nudged.gradient - point.gradient)), floor
        )

    floor = jnp.maximum(gtol, rounding(point.cost) / jnp.maximum(abs(x), 1))
    return (abs(point.gradient) <= jax.lax.fori_loop(0, len(nudges), widen, floor)).all()


def rounding(cost: jax.Array) -> jax.Array:
    """The change in a cost that may be nothing but rounding error."""
    return 32 * jnp.finfo(cost.dtype).eps * abs(cost)


def mark(condition: ArrayLike, status: Status, otherwise: ArrayLike) -> jax.Array:
    return jnp.where(condition, jnp.int32(status), jnp.int32(otherwise))


def choose(condition: ArrayLike, first: Any, second: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), first, second)


def dot(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.dot(a, b, precision="highest")
