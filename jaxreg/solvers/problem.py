"""A user's cost on arrays or pytrees, as a function of one flat vector."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from jaxreg.objective.arrays import as_floats
from jaxreg.solvers.loop import Evaluate, Point

Cost = Callable[..., Any]


def flatten(
    cost: Cost, theta0: Any, args: tuple[Any, ...]
) -> tuple[Evaluate, jax.Array, Callable[[jax.Array], Any]]:
    """The cost with its gradient, the start as a float vector, and the way back to theta's form."""
    if not callable(cost):
        raise TypeError("cost must be a function, called as cost(theta, *args)")
    if not isinstance(args, tuple):
        raise TypeError(f"args must be a tuple, such as (X, y, lam); got {type(args).__name__}")
    leaves, structure = jax.tree.flatten(theta0)
    x0, unravel = ravel_pytree(jax.tree.unflatten(structure, as_floats(*leaves)))
    if x0.size == 0:
        raise ValueError("theta0 holds no numbers")

    def scalar_cost(x: jax.Array) -> jax.Array:
        value = cost(unravel(x), *args)
        if value is None or isinstance(value, tuple | list | dict) or jnp.size(value) != 1:
            got = f"shape {value.shape}" if hasattr(value, "shape") else type(value).__name__
            raise ValueError(f"cost must return one number, which JAX differentiates; got {got}")
        return jnp.asarray(value, x.dtype).reshape(())

    @jax.jit  # So the cost is traced once, however many places call it.
    def evaluate(x: jax.Array) -> Point:
        return Point(x, *jax.value_and_grad(scalar_cost)(x))

    return evaluate, x0, unravel
