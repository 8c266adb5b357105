"""`row_space` by NumPy, for a dense X on one CPU. It copies and compiles nothing."""

from collections.abc import Callable

import jax
import numpy as np
from scipy.linalg import solve_triangular

from jaxreg.engine import host
from jaxreg.engine.design import Design
from jaxreg.engine.placement import aligned_zeros
from jaxreg.engine.row_space import RowSpace, factored
from jaxreg.engine.spectrum import reciprocal
from jaxreg.engine.streams import by_rows, without_blas_threads
from jaxreg.engine.workspace import Workspace


def reduce(space: Workspace, penalty: np.ndarray, kept: np.ndarray) -> tuple[Design, RowSpace]:
    """The design [kept columns, L], and the way back."""
    rows, height, problem = space.placement.rows, space.placement.height, space.problem
    spread = reciprocal(penalty)
    spread[kept] = 0

    def part(index: slice, weigh: Callable) -> list[np.ndarray]:
        columns = weigh(space.centred_columns(index))
        return [columns.T @ columns]

    weights = spread[1 : problem.columns + 1]
    (kernel,) = host.sum_rows(part, weights, (rows, rows), problem.layout.block_bytes)
    with host.threads_for(rows**3 / 3):
        lower, norms = factored(kernel, host.cholesky, host.while_loop)

    matrix = aligned_zeros((height, len(kept) + height), space.dtype)
    real = np.flatnonzero((kept > 0) & (kept <= problem.columns))
    matrix[:rows, 0] = problem.fit_intercept
    matrix[:rows, real] = space.centred_columns(kept[real] - 1).T
    np.multiply(norms[:, None], lower, out=matrix[:rows, len(kept) : len(kept) + rows])
    design = Design(jax.device_put(matrix, may_alias=True), np.int32(rows), None, problem.layout)
    return design, RowSpace(kept, spread, lower, norms)


def expand(space: Workspace, basis: RowSpace, lanes: np.ndarray) -> np.ndarray:
    """Coefficients (lanes, width) of the reduced design, as those of the original."""
    rows, count = space.placement.rows, space.problem.columns
    direct, reduced, _ = np.split(lanes, np.cumsum([len(basis.kept), rows]), -1)
    with host.threads_for(len(lanes) * rows**2):
        alpha = solve_triangular(basis.lower, reduced.T, lower=True, trans=1, check_finite=False)
    alpha = alpha.T * reciprocal(np.asarray(basis.norms))
    slopes, step = np.zeros((len(lanes), space.width)), max(512, (1 << 17) // rows)

    def fill(share: slice) -> None:
        for start in range(share.start, share.stop, step):
            stop = min(start + step, share.stop)
            product = alpha @ space.centred_columns(slice(start, stop)).T
            own = slice(start + 1, stop + 1)
            np.multiply(product, basis.spread[own], out=slopes[:, own])

    with without_blas_threads():
        by_rows(fill, space.centre, rows * count * (8 + len(lanes) // 2))
    slopes[:, basis.kept] = direct
    return slopes
