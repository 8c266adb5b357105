"""A sparse matrix that multiplies quickly from both sides.

Each row is cut into segments of one length. A product is then a few gathers, which XLA fuses into
one vectorised loop on any device, and one addition per segment. With a single lane this is about
four times as fast as JAX's CSR kernel for CPUs.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.objective.families import Array

_CHUNK = 1 << 19
"""Entries per round of a product, so that the partial sums stay in the cache."""
_VECTOR = 8
"""With fewer lanes than this, the loop over them is not vectorised."""
_UNCHECKED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class Segments(NamedTuple):
    """One orientation of the matrix. Padding has value 0 and column 0."""

    values: Array
    """(segments, length)."""
    columns: Array
    rows: Array
    """(segments,), ascending."""
    used: Any = None
    """If given, the segments after this many are all padding, and are skipped."""

    def times(self, vectors: jax.Array, height: int, power: float) -> jax.Array:
        """(lanes, columns) to (lanes, rows), with the entries raised to a power.

        As with norms, the power ∞ gives the largest magnitude in place of the sum.
        """
        lanes, largest = len(vectors), power == np.inf
        if _VECTOR // 2 < lanes < _VECTOR:
            padded = jnp.pad(vectors, ((0, _VECTOR - lanes), (0, 0)))
            return self.times(padded, height, power)[:lanes]
        # Flat, or XLA would keep the layout of `vectors`, and gather one lane at a time.
        table = jax.lax.optimization_barrier(vectors.T.ravel()).reshape(-1, lanes)

        size, length = self.values.shape
        while self.used is not None and size * length > _CHUNK and size % 2 == 0:
            size //= 2

        def add(start: Any, total: jax.Array) -> jax.Array:
            # A slice per use: one that is used several times would be copied, not fused.
            def slot(a: jax.Array, j: int) -> jax.Array:
                return jax.lax.dynamic_slice(a, (start, j), (size, 1), allow_negative_indices=False)

            terms = [
                (abs(slot(self.values, j)) if largest else slot(self.values, j) ** power)
                * table.at[slot(self.columns, j)[:, 0]].get(**_UNCHECKED)
                for j in range(length)
            ]
            parts = functools.reduce(jnp.maximum if largest else jnp.add, terms)
            rows = total.at[jax.lax.dynamic_slice_in_dim(self.rows, start, size)]
            return (rows.max if largest else rows.add)(
                jax.lax.optimization_barrier(parts), indices_are_sorted=True, **_UNCHECKED
            )

        total = jnp.zeros((height, lanes), vectors.dtype)
        if size == len(self.rows):
            return add(0, total).T
        chunks = (self.used + size - 1) // size
        return jax.lax.fori_loop(0, chunks, lambda i, t: add(i.astype(int) * size, t), total).T


def segment_length(entries: int, rows: int) -> int:
    return 16 if entries >= 32 * rows else 8 if entries >= 8 * rows else 4


def _locate(starts: Array, length: int, count: int) -> tuple[Array, Array, Array]:
    """For CSR row starts: each segment's row, its first entry, and which of its slots are used."""
    xp = starts.__array_namespace__()
    pieces = (starts[1:] - starts[:-1] + length - 1) // length
    padded = {} if xp is np else {"total_repeat_length": count}
    rows = xp.repeat(xp.arange(len(pieces)), pieces, **padded)
    first = (starts[:-1] - length * (xp.cumsum(pieces) - pieces))[rows] + length * xp.arange(count)
    filled = xp.tri(length + 1, length, -1, bool)
    return rows, first, filled.take(starts[1:][rows] - first, 0, mode="clip")


def from_scipy(X: Any, room_for: Callable[[int], int], zeros: Callable) -> Segments:
    """From a CSR matrix, or a CSC one as its transpose, padded to `room_for(segments)`."""
    counts = np.diff(X.indptr)
    length = segment_length(X.nnz, int(np.count_nonzero(counts)))
    used = int(((counts + length - 1) // length).sum())
    rows, _, real = _locate(X.indptr, length, used)
    room = room_for(used)
    values, columns = zeros((room, length), X.dtype), zeros((room, length), np.int32)
    values[:used][real], columns[:used][real] = X.data, X.indices
    rows = np.pad(rows.astype(np.int32), (0, room - used), constant_values=len(counts) - 1)
    return Segments(values, columns, rows, np.int32(used))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Sparse:
    """The matrix by rows and by columns."""

    by_row: Segments
    by_column: Segments
    shape: tuple[int, int] = dataclasses.field(metadata={"static": True})
    power: int = dataclasses.field(default=1, metadata={"static": True})
    """Products raise the entries to this as they go, so that squares are never stored."""

    @property
    def dtype(self) -> jnp.dtype:
        return self.by_row.values.dtype

    @property
    def size(self) -> int:
        return self.by_row.values.size

    def times(self, vectors: jax.Array) -> jax.Array:
        return self.by_row.times(vectors, self.shape[0], self.power)

    def back(self, vectors: jax.Array) -> jax.Array:
        return self.by_column.times(vectors, self.shape[1], self.power)

    def squared(self) -> "Sparse":
        return dataclasses.replace(self, power=2)

    def extents(self, live: jax.Array) -> jax.Array:
        """The largest magnitude in each column, over each set of live rows (sets, rows)."""
        return self.by_column.times(live.astype(self.dtype), self.shape[1], np.inf)

    def entries(self) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The values with their rows and columns, which broadcast together."""
        return self.by_row.values, self.by_row.rows[:, None], self.by_row.columns

    def rows(self, index: jax.Array) -> jax.Array:
        """Some rows, dense. Each round adds one more segment of every row."""
        values, columns, rows, used = self.by_row
        starts, stops = jnp.searchsorted(rows, jnp.stack([index, index + 1]))
        stops = stops if used is None else jnp.minimum(stops, used)
        slots = jnp.arange(index.size, dtype=index.dtype)[:, None]

        def add(done: jax.Array, dense: jax.Array) -> jax.Array:
            found, at = (a.take(starts + done, 0, mode="clip") for a in (values, columns))
            found = jnp.where((starts + done < stops)[:, None], found, 0)
            return dense.at[slots, at].add(found, **_UNCHECKED)

        empty = jnp.zeros((index.size, self.shape[1]), self.dtype)
        return jax.lax.fori_loop(jnp.int32(0), (stops - starts).max(), add, empty)


def from_entries(
    values: jax.Array, rows: jax.Array, columns: jax.Array, shape: tuple[int, int]
) -> Sparse:
    """Build from coordinates in any order, under trace."""

    def side(major: jax.Array, minor: jax.Array, count: int) -> Segments:
        major, minor, ordered = jax.lax.sort((major, minor, values), num_keys=1)
        starts = jnp.searchsorted(major, jnp.arange(count + 1, dtype=major.dtype))
        length = segment_length(values.size, count)
        at, first, real = _locate(starts, length, values.size // length + min(count, values.size))
        entry = first[:, None] + jnp.arange(length)
        picked = [jnp.where(real, a.take(entry, mode="clip"), 0) for a in (ordered, minor)]
        return Segments(picked[0], picked[1], at)

    return Sparse(side(rows, columns, shape[0]), side(columns, rows, shape[1]), shape)
