"""Compile a user's function in float64 inside a program that may be running in float32.

JAX remembers how it converted a NumPy array for as long as some traced program holds the result,
and reuses that conversion under the other precision, where it is a type error. A cost usually
closes over such arrays, so ours must not hold them, and the user's may have to let them go.
"""

import gc

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from jaxreg.solvers.loop import Evaluate, Point


def compile_if_traceable(evaluate: Evaluate, x0: np.ndarray) -> Evaluate | None:
    """`evaluate`, compiled, or None if JAX cannot trace it."""
    try:
        return _compile(evaluate, x0)
    except ValueError:
        jax.clear_caches()
    gc.collect()
    return _compile(evaluate, x0)


def _compile(evaluate: Evaluate, x0: np.ndarray) -> Evaluate | None:
    # A fresh function, because JAX keeps a trace for as long as the function lives, and one that
    # does not raise, because a trace that is abandoned is never released.
    def attempt(x: jax.Array) -> Point | None:
        try:
            return evaluate(x)
        except Exception:
            return None  # Tracing fails in many ways. A real error recurs on real numbers.

    traced = jax.make_jaxpr(attempt)(x0)
    if not traced.out_avals:
        return None
    program = jaxpr_as_fun(ClosedJaxpr(traced.jaxpr, [_copy(array) for array in traced.consts]))
    compiled = jax.jit(lambda x: Point(*program(x)))
    compiled.lower(x0)
    return compiled


def _copy(array: np.ndarray | jax.Array) -> jax.Array:
    return array if isinstance(array, jax.Array) else jax.device_put(np.array(array))
