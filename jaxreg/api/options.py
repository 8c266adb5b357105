"""Checks on the front door's arguments other than the data."""

import math
import numbers
import os
from typing import Any

import jax
import numpy as np

from jaxreg.api.arrays import read_numbers, refuse_negative
from jaxreg.engine.options import METHODS, check_choice


def read_lams(lams: Any, name: str) -> np.ndarray:
    """One or more values of λ, as a new 1-D float64 array."""
    values = np.array(read_numbers(lams, name), np.float64, ndmin=1)
    if values.ndim > 1:
        raise ValueError(f"{name} must be a number or 1-D; got shape {values.shape}")
    if not values.size:
        raise ValueError(f"{name} is empty")
    refuse_negative(values if np.ndim(lams) else values.reshape(()), name)
    return values


def check_solver_options(method: Any, tol: Any, max_iter: Any) -> None:
    check_choice("method", method, METHODS)
    if tol is not None and not (isinstance(tol, numbers.Real) and 0 < float(tol) < math.inf):
        raise ValueError(f"tol must be a positive number; got {tol!r}")
    if max_iter is not None and not (isinstance(max_iter, int | np.integer) and max_iter >= 1):
        raise ValueError(f"max_iter must be an integer of at least 1; got {max_iter!r}")


def refuse_tracers(*args: Any) -> None:
    for arg in args:
        # A short list may be λ values built from a tracer; a long one is data, slow to scan.
        entries = arg[:100] if isinstance(arg, list | tuple) else (arg,)
        if any(isinstance(entry, jax.core.Tracer) for entry in entries):
            raise TypeError(
                "this function checks its input on the host, so it cannot run under jit, vmap "
                "or grad; use jaxreg.solve and jaxreg.predict there"
            )


def refuse_oversized(shape: tuple[int, ...], dtype: Any, what: str) -> None:
    """Raise MemoryError if an array of this shape could not fit in the machine's memory."""
    if not hasattr(os, "sysconf"):  # Windows, where the allocation itself fails at once.
        return
    needed = math.prod(map(int, shape)) * np.dtype(dtype).itemsize
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed > memory:
        raise MemoryError(
            f"{what} would take {needed / 1e9:,.1f} GB ({' × '.join(f'{d:,}' for d in shape)} "
            f"{np.dtype(dtype)}), and this machine has {memory / 1e9:,.1f} GB"
        )
