"""Symmetric products and factorisations by BLAS and LAPACK, for the front door on a CPU.

They skip the half that symmetry repeats, and the padding, which XLA cannot. They also
compile nothing.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from jaxreg.engine.cholesky import shifted
from jaxreg.engine.design import Design
from jaxreg.engine.spectrum import Algebra
from jaxreg.engine.streams import checkpoint, own_cores, side_by_side, without_blas_threads

_THREADS_FLOPS = 1 << 30
"""What repays using BLAS's own threads."""
_STREAM_FLOPS = 1 << 25
"""What repays starting a thread."""


def holds(design: Design) -> bool:
    """Whether the design is a matrix that NumPy can read in place."""
    return design.layout.on_one_cpu and not design.sparse and design.rotation is None


def sum_rows(
    part: Callable[[Any, Callable], list[np.ndarray]],
    weights: np.ndarray,
    sides: tuple[int, int],
    block_bytes: int,
) -> list[np.ndarray]:
    """Σ part(some rows, a function that multiplies them by √w).

    `sides` is the shape of the matrix product that `part` makes.
    """
    live, size = np.flatnonzero(weights > 0), math.prod(sides)
    live = live if len(live) else np.zeros(1, int)  # a row of weight 0 gives the zeros
    # Enough rows that adding up the products costs little; otherwise as many as fit the cache.
    step = max(min(16 * min(sides), 2048), (1 << 17) // sum(sides))

    def one(rows: np.ndarray) -> list[np.ndarray]:
        checkpoint()
        # A few rows of weight 0 between them cost less than gathering.
        near = rows[-1] - rows[0] < 1.05 * len(rows)
        index: Any = slice(rows[0], rows[-1] + 1) if near else rows
        own = weights[index]
        if (own == 1).all():
            return part(index, lambda a: a)
        return part(index, functools.partial(np.multiply, np.sqrt(own)[:, None]))

    def add_up(rows: np.ndarray) -> list[np.ndarray]:
        starts = range(0, len(rows), step)
        parts = (one(rows[start : start + step]) for start in starts)
        # A long float32 sum would drift, but a short one is not worth the memory.
        return _total(parts, np.float64 if len(starts) > 8 else np.float32)

    wanted = 1 + len(live) * sides[0] * (sides[1] + 32) // _STREAM_FLOPS
    streams = min(own_cores(), wanted, len(live))
    # Where the streams' own totals are too large, BLAS shares one among the cores.
    shared = 8 * (2 * size + step * sum(sides)) * streams > block_bytes
    parts = np.array_split(live, 1 if shared else streams)
    with contextlib.nullcontext() if shared else without_blas_threads():
        return _total(side_by_side(add_up, parts, len(parts)), np.float32)


def _total(parts: Iterator[list[np.ndarray]], least: type) -> list[np.ndarray]:
    totals = [a.astype(np.promote_types(a.dtype, least), copy=False) for a in next(parts)]
    for part in parts:
        for total, new in zip(totals, part, strict=True):
            total += new
    return totals


def column_moments(
    read: Callable, weights: np.ndarray, width: int, block_bytes: int, origin: Any = None
) -> np.ndarray:
    """Σ w·a and Σ w·a² down each column of what `read` gives less `origin`, (2, width)."""

    def part(index: Any, weigh: Callable) -> list[np.ndarray]:
        chunk = read(index)
        chunk = weigh(chunk if origin is None else chunk - origin[: chunk.shape[1]])
        roots = weigh(np.ones((len(chunk), 1), chunk.dtype))[:, 0].astype(chunk.dtype)
        return [roots @ chunk, np.einsum("rn,rn->n", chunk, chunk, dtype=np.float64)]

    moments = np.stack(sum_rows(part, weights, (width, 1), block_bytes))
    return padded(moments, (2, width), np.float64)


def padded(a: np.ndarray, shape: tuple[int, int], dtype: Any) -> np.ndarray:
    if a.shape == shape:
        return a.astype(dtype, copy=False)
    whole = np.zeros(shape, dtype)
    whole[: len(a), : a.shape[1]] = a
    return whole


def threads_for(flops: float) -> contextlib.AbstractContextManager:
    """Around work of this size."""
    return without_blas_threads() if flops < _THREADS_FLOPS else contextlib.nullcontext()


# LAPACK reads by columns, so it is handed transposes, in which lower triangles are upper ones.
# SciPy does all of it, since NumPy's BLAS has threads of its own that would spin against these.


def cholesky(a: np.ndarray) -> np.ndarray:
    upper, failed = get_lapack_funcs("potrf", (a,))(a.T, overwrite_a=True)
    return a * np.nan if failed else upper.T


def _inverse_cholesky(a: np.ndarray) -> np.ndarray:
    lower, trtri = cholesky(a), get_lapack_funcs("trtri", (a,))
    return lower if np.isnan(lower[-1, -1]) else trtri(lower.T, overwrite_c=True)[0].T


def _turned(lower: np.ndarray, root: np.ndarray) -> np.ndarray:
    syrk, trmm = get_blas_funcs(("syrk", "trmm"), (root,))
    coupling = syrk(1.0, root.T, trans=True, lower=True)
    if not np.isfinite(coupling.diagonal()).all():
        return lower * np.nan
    _, vectors, failed = get_lapack_funcs("syevd", (root,))(coupling, lower=True, overwrite_a=True)
    return lower * np.nan if failed else trmm(1.0, lower.T, vectors, overwrite_b=True).T


def while_loop(goes_on: Callable, step: Callable, state: Any) -> Any:
    while goes_on(state):
        state = step(state)
    return state


LAPACK = Algebra(lambda a: shifted(_inverse_cholesky, a, while_loop), _turned)
"""For `factorise`, on NumPy arrays. A failure gives NaN, as in JAX."""
