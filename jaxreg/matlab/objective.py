"""The user's function as a cost and a gradient on a flat vector, whether in JAX or in NumPy."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.matlab.tracing import compile_if_traceable
from jaxreg.objective.families import Array
from jaxreg.solvers.loop import Point

_STEP = np.finfo(float).eps ** (1 / 3)
"""Balances the truncation and the rounding error of a central difference."""


class Objective:
    """Evaluates `fun` on arrays shaped like x0, and counts the evaluations. Needs float64 on."""

    def __init__(self, fun: Callable[..., Any], x0: np.ndarray, returns_gradient: bool) -> None:
        self.fun, self.shape, self.returns_gradient = fun, x0.shape, returns_gradient
        self.count = 1
        self.traced = (
            None if _is_numpy(fun, x0) else compile_if_traceable(self._through_jax, x0.ravel())
        )
        self.calls_per_point = 1 if returns_gradient or self.traced else 2 * x0.size + 1

    def __call__(self, x: Array) -> Point:
        self.count += self.calls_per_point
        if self.traced:
            return jax.device_get(self.traced(x))
        x = np.asarray(x)
        cost, gradient = self._through_numpy(x)
        if gradient is None:
            gradient = _differences(lambda x: self._through_numpy(x)[0], x)
        return Point(x, cost, gradient)

    def hessian(self, x: np.ndarray) -> np.ndarray:
        if self.traced:
            evaluate = self.traced
            return np.array(jax.jit(jax.jacrev(lambda x: evaluate(x).gradient))(x))
        columns = _differences(lambda x: self(x).gradient, x)
        return (columns + columns.T) / 2

    def _through_jax(self, x: jax.Array) -> Point:
        def both(x: jax.Array) -> tuple[Array, Array]:
            return self._unpack(self.fun(x.reshape(self.shape)), jnp)

        if self.returns_gradient:
            return Point(x, *both(x))
        return Point(x, *jax.value_and_grad(lambda x: both(x)[0])(x))

    def _through_numpy(self, x: np.ndarray) -> tuple[Array, Array]:
        # A trial step may reach log(0). The line search backs away, so that deserves no warning.
        with np.errstate(all="ignore"):
            # Ported code often writes to its argument, which MATLAB passes by value.
            return self._unpack(self.fun(x.reshape(self.shape).copy()), np)

    def _unpack(self, returned: Any, xp: Any) -> tuple[Array, Array]:
        outputs = returned if isinstance(returned, tuple) else (returned,)
        if self.returns_gradient and len(outputs) < 2:
            raise ValueError("GradObj is 'on', so fun must return a tuple (cost, gradient)")
        cost = xp.array(outputs[0], dtype=float)
        if outputs[0] is None or cost.size != 1:
            got = None if outputs[0] is None else f"shape {cost.shape}"
            raise ValueError(f"fun must return one number as its cost; got {got}")
        if not self.returns_gradient:
            return cost.reshape(()), None
        gradient = xp.array(outputs[1], dtype=float)
        # A row will do for a column, but a flattened matrix could be in either order.
        if gradient.squeeze().shape != tuple(n for n in self.shape if n != 1):
            raise ValueError(
                f"the gradient must have x0's shape {self.shape}; got {gradient.shape}"
            )
        return cost.reshape(()), gradient.ravel()


def _is_numpy(fun: Callable[..., Any], x0: np.ndarray) -> bool:
    """Whether `fun` answers a NumPy array with no JAX array. Such code is never shown a tracer."""
    try:
        with np.errstate(all="ignore"):
            returned = fun(x0.copy())
    except Exception:
        return False  # It may need a JAX array, for `x.at` say. If not, the error comes again.
    return not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(returned))


def _differences(f: Callable[[np.ndarray], Array], x: np.ndarray) -> np.ndarray:
    rows = []
    for j, step in enumerate(_STEP * np.maximum(abs(x), 1)):
        ahead, behind = x.copy(), x.copy()
        ahead[j] += step
        behind[j] -= step
        with np.errstate(all="ignore"):
            rows.append((f(ahead) - f(behind)) / (ahead[j] - behind[j]))
    return np.array(rows)
