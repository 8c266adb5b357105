"""The front door's data on the device: the working copy of X, and the way back to θ."""

import copy
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from jaxreg.engine.columns import CENTRE_ROWS, Penalty, centred_copy, padded_width
from jaxreg.engine.design import Design, Layout, Rows
from jaxreg.engine.placement import Placement, aligned_zeros, bucket
from jaxreg.engine.problem import Problem
from jaxreg.engine.programs import jit_recent
from jaxreg.engine.sparse import Segments, Sparse, from_scipy
from jaxreg.engine.streams import own_cores, side_by_side, streams_for


class Workspace:
    """A problem in one working dtype. Weights and λ are both divided by `unit`."""

    def __init__(self, problem: Problem, dtype: Any) -> None:
        self.problem, self.dtype = problem, np.dtype(dtype)
        self.placement = Placement(problem.X.shape[0], problem.layout)
        self.unit = 2.0 ** np.round(np.log2(problem.weights.max()))
        live = np.flatnonzero(problem.weights > 0)  # seven times as fast as on the floats
        self._sample = live[((np.arange(CENTRE_ROWS) + 0.5) / CENTRE_ROWS * len(live)).astype(int)]
        self.columns: Any = slice(None)
        self.matrix: Any = None
        """The working copy. That of a NumPy X is made when `design` is first used."""
        if scipy.sparse.issparse(problem.X):
            self.matrix, self.centre = self._copy_sparse(problem.X)
        elif isinstance(problem.X, jax.Array):
            self.matrix, self.centre = self._copy_on_device(problem.X)
        else:
            exact = np.promote_types(self.dtype, problem.dtype)
            self.centre = self._median(problem.X[self._sample].astype(exact))
        self.width = padded_width(len(self.centre)) if self.matrix is None else self.matrix.shape[1]

        slopes = slice(1, len(self.centre) + 1)
        factor, standardized = np.ones(self.width, dtype), np.zeros(self.width, bool)
        factor[0], factor[slopes] = 0, problem.penalty_factor[self.columns]
        standardized[slopes] = problem.standardized[self.columns]
        intercept = np.bool_(problem.fit_intercept)
        self.penalty = Penalty(factor, standardized if standardized.any() else None, intercept)

        # A quadratic loss sees only y − offset − z, so y can be centred like the columns.
        self._y, self._offset = problem.y, problem.offset
        self._y_centre = np.zeros(problem.outputs, problem.y.dtype)
        if problem.family.quadratic:
            self._y = problem.y if problem.offset is None else problem.y - problem.offset
            exact = np.promote_types(self.dtype, self._y.dtype)
            self._offset, self._y_centre = None, self._median(self._y[self._sample].astype(exact))
        self._placed: dict[bytes, tuple[jax.Array, Any]] = {}

    @functools.cached_property
    def design(self) -> Design:
        if self.matrix is None:
            self.matrix = self.placement.matrix(self.problem.X, self.width, self.dtype, self._fill)
        return Design(self.matrix, np.int32(self.placement.share), None, self.problem.layout)

    def centred_rows(self, index: Any) -> np.ndarray:
        """Some rows of the design, without its padding, straight from a NumPy X."""
        rows = self.problem.X[index]
        # NumPy's loops run along memory, and short ones are slow.
        by_column = rows.shape[1] < 24 or rows.strides[0] < rows.strides[1]
        order: Any = "F" if by_column else "C"
        chunk = np.empty((len(rows), rows.shape[1] + 1), self.dtype, order)
        self._fill(rows, chunk, order)
        return chunk

    def centred_columns(self, index: Any) -> np.ndarray:
        """Some columns of a dense X as the design has them, on the host: (columns, rows)."""
        if self.matrix is not None:
            return np.asarray(self.matrix)[: self.placement.rows, 1:].T[index]
        return np.subtract(self.problem.X.T[index], self.centre[index, None], dtype=self.dtype)

    def centred_targets(self, index: Any, outputs: np.ndarray) -> np.ndarray:
        """Of a quadratic family, on the host: (rows, outputs)."""
        picked = _as_slice(outputs)
        y = self._y[index, picked] if isinstance(picked, slice) else self._y[index][:, picked]
        return np.subtract(y, self._y_centre[picked], out=np.empty(y.shape, self.dtype))

    def with_rows_in(self, dtype: Any) -> "Workspace":
        """The same copy of X, for a design of another dtype that was derived from it."""
        other = copy.copy(self)
        other.dtype, other._placed = np.dtype(dtype), {}
        return other

    def weights(self, weights: np.ndarray) -> jax.Array:
        """(folds, rows), from those of one fold or several."""
        return self.placement.per_row(np.atleast_2d(weights) / self.unit, self.dtype)

    def rows(self, weights: jax.Array, outputs: np.ndarray) -> Rows:
        """The rows as some outputs see them."""
        key = outputs.tobytes()
        if key not in self._placed:
            place, y = self.placement.per_row, self._y
            offset: Any = self._offset
            picked = _as_slice(outputs)
            if y.ndim == 1:
                shared = next(iter(self._placed.values()), None)
                targets = shared[0] if shared else place(y, np.int32)
            else:
                targets = place(y[:, picked].T, self.dtype, self._y_centre[picked, None])
            if offset is not None:
                offset = place(
                    (offset if offset.shape[1] == 1 else offset[:, picked]).T, self.dtype
                )
            self._placed[key] = targets, offset
        return Rows(weights, *self._placed[key])

    def classes(self, outputs: np.ndarray) -> np.ndarray:
        """The class that each output stands for: a single output is the second class."""
        return (outputs + (self.problem.outputs == 1)).astype(np.int32)

    def theta(self, u: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Coefficients (..., outputs, width) in the user's units and dtype."""
        theta = np.zeros((*u.shape[:-1], self.problem.X.shape[1] + 1), self.problem.dtype)
        slopes = u[..., 1 : len(self.centre) + 1].astype(theta.dtype, copy=False)
        theta[..., 1:][..., self.columns] = slopes
        if self.problem.fit_intercept:
            # From the rounded slopes, so that their rounding cancels on a shifted column.
            shift = np.einsum("...n,n", slopes, self.centre, dtype=np.float64)
            theta[..., 0] = (self._y_centre[outputs].astype(np.float64) - shift) + u[..., 0]
        return theta

    def _median(self, sample: np.ndarray) -> np.ndarray:
        median = np.sort(np.ascontiguousarray(sample.T))[:, CENTRE_ROWS // 2]
        return median if self.problem.fit_intercept else np.zeros_like(median)

    def _fill(self, rows: np.ndarray, padded: np.ndarray, order: Any = "K") -> None:
        slopes = padded[:, 1 : rows.shape[1] + 1]
        np.subtract(rows, self.centre, out=slopes, dtype=self.centre.dtype, order=order)
        padded[:, 0] = self.problem.fit_intercept

    def _copy_on_device(self, X: jax.Array) -> tuple[jax.Array, np.ndarray]:
        live = self.placement.per_row(self.problem.weights > 0, np.int32)
        static = dict(height=self.placement.height, dtype=self.dtype, layout=self.problem.layout)
        matrix, centre = _device_copy(X, live, self.problem.fit_intercept, **static)
        return matrix, np.asarray(centre)

    def _copy_sparse(self, X: Any) -> tuple[Sparse, np.ndarray]:
        rows, columns = X.shape
        counts = self.problem.entries
        if self.problem.columns < columns:
            self.columns = np.flatnonzero(counts)
            renumber = (np.cumsum(counts > 0) - 1).astype(X.indices.dtype)
            X = scipy.sparse.csr_array(
                (X.data, renumber[X.indices], X.indptr), (rows, len(self.columns))
            )
            counts, columns = counts[self.columns], bucket(len(self.columns) + 1) - 1
        X = scipy.sparse.csr_array(X).astype(self.dtype, copy=False)

        # Only a column that is mostly filled can have a mean far above its spread.
        filled = np.flatnonzero(2 * counts > np.count_nonzero(self.problem.weights))
        centre = np.zeros(X.shape[1], self.dtype)
        centre[filled] = self._median(X[self._sample][:, filled].toarray())
        X = _with_intercept(X, self.problem.fit_intercept, centre)
        X.resize(self.placement.height, padded_width(columns))

        def room_for(segments: int) -> int:
            # A multiple of the height, so that growing data compiles about as rarely as dense data.
            return self.placement.height * bucket(-(-16 * segments // rows)) // 16

        def side(form: str) -> Segments:
            return from_scipy(X.asformat(form), room_for, aligned_zeros)

        streams = streams_for(1 + (X.nnz > 1 << 17), own_cores())
        by_row, by_column = side_by_side(side, ("csr", "csc"), streams)
        return jax.device_put(Sparse(by_row, by_column, X.shape), may_alias=True), centre


def _as_slice(outputs: np.ndarray) -> Any:
    """Where they have no repeats, so that indexing copies nothing."""
    whole = slice(outputs[0], outputs[0] + len(outputs))
    return whole if outputs[-1] == whole.stop - 1 else outputs


def _with_intercept(X: Any, intercept: bool, centre: np.ndarray) -> Any:
    """[1, X − centre] of a CSR matrix, in one pass."""
    rows, columns = X.shape
    added = scipy.sparse.csr_array(np.insert(-centre, 0, intercept)[None])
    moved = scipy.sparse.csr_array((X.data, X.indices + 1, X.indptr), (rows, columns + 1))
    return moved + added[np.zeros(rows, np.int32)]


@jit_recent
def _device_copy(
    X: jax.Array, live: jax.Array, intercept: bool, *, height: int, dtype: Any, layout: Layout
) -> tuple[jax.Array, jax.Array]:
    def local(X: jax.Array, live: jax.Array, intercept: jax.Array) -> tuple[jax.Array, jax.Array]:
        return centred_copy(X.astype(dtype), live[: len(X)], intercept, height, layout.axes)

    if layout.axes:
        split = jax.P(layout.axes)
        specs: dict[str, Any] = {"in_specs": (split, split, jax.P()), "out_specs": (split, jax.P())}
        local = jax.shard_map(local, mesh=layout.mesh, check_vma=False, **specs)
    return local(X, live, jnp.asarray(intercept))
