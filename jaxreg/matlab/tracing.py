"""Compile a user's function in float64 inside a program that may be running in float32.

JAX remembers how it converted a NumPy array for as long as some traced program holds the result,
and reuses that conversion under the other precision, where it is a type error. A cost usually
closes over such arrays, so ours must not hold them, and the user's may have to let them go.
"""

import gc

import jax
import numpy as np

from jaxreg.solvers.loop import Evaluate, Point


def compile_if_traceable(evaluate: Evaluate, x0: np.ndarray) -> Evaluate | None:
    """`evaluate`, compiled, or None if it is not JAX code."""
    try:
        return _compile(evaluate, x0)
    except ValueError:
        jax.clear_caches()
    gc.collect()
    return _compile(evaluate, x0)


def _compile(evaluate: Evaluate, x0: np.ndarray) -> Evaluate | None:
    try:
        # A fresh function, because JAX keeps a trace for as long as the function lives.
        traced = jax.make_jaxpr(lambda x: evaluate(x))(x0)
    except Exception:
        # NumPy code fails on a tracer in many ways. A real error recurs on real numbers.
        return None
    program, copies = traced.jaxpr, [_copy(array) for array in traced.consts]
    compiled = jax.jit(lambda x: Point(*jax.core.eval_jaxpr(program, copies, x)))
    compiled.lower(x0)
    return compiled


def _copy(array: np.ndarray | jax.Array) -> jax.Array:
    return array if isinstance(array, jax.Array) else jax.device_put(np.array(array))
