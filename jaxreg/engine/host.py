"""Symmetric products and factorisations by BLAS and LAPACK, for the front door on a CPU.

They skip the half that symmetry repeats, and the padding, which XLA cannot. They also
compile nothing.
"""

import contextlib
from collections.abc import Callable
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


def gram(matrix: np.ndarray, weights: np.ndarray, block_bytes: int) -> np.ndarray:
    """AᵀWA."""
    live, width = np.flatnonzero(weights > 0), matrix.shape[1]
    step = max(2048, (1 << 16) // width)

    def add_up(rows: np.ndarray) -> np.ndarray:
        total = np.zeros((width, width))
        for start in range(0, len(rows), step):
            checkpoint()
            chunk = _weighted(matrix, weights, rows[start : start + step])
            total += chunk.T @ chunk
        return total

    streams = min(own_cores(), 1 + len(live) * width * (width + 32) // _STREAM_FLOPS)
    # Each stream holds two squares. Where those are too large, BLAS shares one among the cores.
    shared = 16 * width**2 * streams > block_bytes
    parts = np.array_split(live, 1 if shared else streams)
    with contextlib.nullcontext() if shared else without_blas_threads():
        total, *others = side_by_side(add_up, parts, len(parts))
    for other in others:
        total += other
    return total.astype(matrix.dtype, copy=False)


def _weighted(matrix: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """√W·A at some ascending rows. A few of weight 0 between them cost less than gathering."""
    index: Any = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < 1.05 * len(rows) else rows
    chunk, weights = matrix[index], weights[index]
    return chunk if (weights == 1).all() else chunk * np.sqrt(weights)[:, None]


def threads_for(size: int, exact: bool) -> contextlib.AbstractContextManager:
    """Around `factorise`, for a matrix of this size."""
    flops = size**3 * (6 if exact else 2 / 3)
    return without_blas_threads() if flops < _THREADS_FLOPS else contextlib.nullcontext()


# LAPACK reads by columns, so it is handed transposes, in which lower triangles are upper ones.
# SciPy does all of it, since NumPy's BLAS has threads of its own that would spin against these.


def _inverse_cholesky(a: np.ndarray) -> np.ndarray:
    potrf, trtri = get_lapack_funcs(("potrf", "trtri"), (a,))
    upper, failed = potrf(a.T, overwrite_a=True)
    return a * np.nan if failed else trtri(upper, overwrite_c=True)[0].T


def _turned(lower: np.ndarray, root: np.ndarray) -> np.ndarray:
    syrk, trmm = get_blas_funcs(("syrk", "trmm"), (root,))
    coupling = syrk(1.0, root.T, trans=True, lower=True)
    if not np.isfinite(coupling.diagonal()).all():
        return lower * np.nan
    _, vectors, failed = get_lapack_funcs("syevd", (root,))(coupling, lower=True, overwrite_a=True)
    return lower * np.nan if failed else trmm(1.0, lower.T, vectors, overwrite_b=True).T


def _while_loop(goes_on: Callable, step: Callable, state: Any) -> Any:
    while goes_on(state):
        state = step(state)
    return state


LAPACK = Algebra(lambda a: shifted(_inverse_cholesky, a, _while_loop), _turned)
"""For `factorise`, on NumPy arrays. A failure gives NaN, as in JAX."""
