"""The working copy of X under trace, as a differentiable function of X.

Any centre gives the same fit, so derivatives treat the centres as constants.
"""

import sys
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg.engine.columns import centred_copy, padded_width
from jaxreg.engine.design import Design, Layout
from jaxreg.engine.sparse import Sparse, from_entries
from jaxreg.engine.traced.arguments import is_sparse
from jaxreg.engine.traced.cleaning import finite


def padded_height(rows: int) -> int:
    """A height that can be halved down to a small chunk, with at most 3% or 7 rows to spare."""
    return rows + -rows % (1 << max(rows.bit_length() - 6, 3))


@jax.custom_batching.custom_vmap
def _in_any_fit(live: jax.Array) -> jax.Array:
    """Under `vmap` over weights, one centre serves the whole batch, and so does one copy of X."""
    return live


@_in_any_fit.def_vmap
def _(size: int, batched: list[bool], live: jax.Array) -> tuple[jax.Array, bool]:
    return _in_any_fit(live.any(0)), False


def centre_of(columns: jax.Array, live: jax.Array, intercept: bool, layout: Layout) -> jax.Array:
    constant = jax.lax.stop_gradient(columns)
    return centred_copy(constant, live, intercept, len(columns), layout.axes)[1]


def working_copy(
    X: Any, live: jax.Array, intercept: bool, layout: Layout
) -> tuple[Design, jax.Array, jax.Array]:
    """The design [1, X − centre] of this device's rows, the centre, and whether X is finite."""
    (m, n), live = X.shape, _in_any_fit(live)
    shape = padded_height(m), padded_width(n)
    if is_sparse(X):
        matrix, centre, good = _sparse_copy(X, live, intercept, shape)
        return Design(matrix, m, None, layout), centre, good
    # Cleaning last lets XLA fuse it into the one copy.
    centre = finite(centre_of(X, live, intercept, layout))[0]
    centred, good = finite(X - centre)
    dense = jnp.pad(centred, ((0, shape[0] - m), (1, shape[1] - n - 1)))
    dense = jnp.where(jnp.arange(shape[1])[None] == 0, intercept, dense)
    return Design(dense, m, None, layout), centre, good


def in_one_chunk(design: Design) -> Design:
    """The design without its loop over rows, which reverse mode could not pass through."""
    return design.in_chunks_of(sys.maxsize)


def _sparse_copy(
    X: Any, live: jax.Array, intercept: bool, shape: tuple[int, int]
) -> tuple[Sparse, jax.Array, jax.Array]:
    m, n = X.shape
    if not X.unique_indices:
        X = X.sum_duplicates(nse=X.nse, remove_zeros=False)
    rows, columns = X.indices.astype(jnp.int32).T
    stored = (rows < m) & (columns < n)  # a BCOO is padded with indices out of range
    values, good = finite(jnp.where(stored, X.data, 0))
    rows, columns = jnp.where(stored, rows, 0), jnp.where(stored, columns, -1) + 1

    # Only a column with an entry in every row can be centred without new entries, and only such
    # a column can have a mean far above its spread.
    zero, constant = jnp.zeros(n + 1, values.dtype), jax.lax.stop_gradient(values)
    counted = jnp.where(live[rows], columns, 0)
    mean = zero.at[counted].add(constant) / live.sum()
    low, high = (
        (zero + jnp.inf).at[counted].min(constant),
        (zero - jnp.inf).at[counted].max(constant),
    )
    full = jnp.bincount(columns, length=n + 1) == m
    centre = jnp.where(full & intercept, jnp.clip(mean, low, high), 0).at[0].set(0)

    every = jnp.arange(m, dtype=jnp.int32)
    matrix = from_entries(
        jnp.concatenate([jnp.full(m, intercept, values.dtype), values - centre[columns]]),
        jnp.concatenate([every, rows]),
        jnp.concatenate([0 * every, columns]),
        shape,
    )
    return matrix, centre[1:], good
