"""A sparse matrix that multiplies quickly from both sides."""

from typing import NamedTuple

import jax
import jax.numpy as jnp


class Compressed(NamedTuple):
    """CSR arrays. Entries past `starts[-1]` are padding, with value 0."""

    values: jax.Array
    columns: jax.Array
    starts: jax.Array

    def times(self, vectors: jax.Array) -> jax.Array:
        """(lanes, columns) to (lanes, rows)."""
        from jax.experimental.sparse import BCSR  # slow to import, and dense data never needs it

        return (BCSR(tuple(self), shape=(self.starts.size - 1, vectors.shape[1])) @ vectors.T).T

    def row_of_entries(self) -> jax.Array:
        steps = jnp.zeros_like(self.columns).at[self.starts[1:-1]].add(1, mode="drop")
        return jnp.cumsum(steps, dtype=steps.dtype)


class Sparse(NamedTuple):
    """The matrix twice, because only a CSR on the left of a product has a native kernel."""

    by_row: Compressed
    by_column: Compressed

    @property
    def shape(self) -> tuple[int, int]:
        return self.by_row.starts.size - 1, self.by_column.starts.size - 1

    @property
    def dtype(self) -> jnp.dtype:
        return self.by_row.values.dtype

    @property
    def size(self) -> int:
        return self.by_row.values.size

    def squared(self) -> "Sparse":
        return Sparse(*(side._replace(values=side.values**2) for side in self))

    def rows(self, index: jax.Array) -> jax.Array:
        """Some distinct rows, dense."""
        slots = jnp.arange(index.size, dtype=index.dtype)
        slot = jnp.full(self.shape[0], index.size, index.dtype).at[index].set(slots, mode="drop")
        at = slot[self.by_row.row_of_entries()], self.by_row.columns
        empty = jnp.zeros((index.size, self.shape[1]), self.dtype)
        return empty.at[at].add(self.by_row.values, mode="drop")

    def entries(self) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The values with their rows and columns."""
        return self.by_row.values, self.by_row.row_of_entries(), self.by_row.columns


def from_entries(
    values: jax.Array, rows: jax.Array, columns: jax.Array, shape: tuple[int, int]
) -> Sparse:
    """Build from coordinates in any order, under trace."""

    def compress(major: jax.Array, minor: jax.Array, count: int) -> Compressed:
        major, minor, ordered = jax.lax.sort((major, minor, values), num_keys=1)
        starts = jnp.searchsorted(major, jnp.arange(count + 1, dtype=major.dtype))
        return Compressed(ordered, minor, starts.astype(minor.dtype))

    return Sparse(compress(rows, columns, shape[0]), compress(columns, rows, shape[1]))
