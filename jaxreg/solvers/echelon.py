"""Reduce least squares to a few equations, finding the dependent columns whatever their units.

An SVD judges every column against the largest, so it either drops a column for being small or,
once the columns are scaled, loses the units that "least norm" refers to.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

PROBES = 8


def echelon(X: jax.Array, Y: jax.Array, noise: jax.Array) -> tuple[jax.Array, jax.Array]:
    """R and C with ‖Xθ − Y‖² = ‖Rθ − C‖² + a constant, for centred X and Y.

    This is Gram-Schmidt with column pivoting, so the rows of R are independent or exactly zero,
    and well conditioned once each is scaled. A column is dependent, and takes no further part,
    once what remains of it is shorter than its `noise`.
    """
    m, n = X.shape
    if m > n + 1:
        # LAPACK shortens the columns far faster than the loop below would.
        short = jnp.linalg.qr(jnp.hstack([X, Y]), mode="r")[:n]
        X, Y = short[:, :n], short[:, n:]

    def eliminate(carry: Any, _: None) -> tuple[Any, jax.Array]:
        columns, errors, live = carry
        length = lengths(columns[:n].T)
        live &= length > jnp.maximum(noise, lengths(errors) / PROBES**0.5)
        pivot = jnp.where(live, length, 0).argmax()
        q = jnp.where(live[pivot], columns[pivot] / length[pivot], 0)
        kept = jnp.append(live, jnp.ones(Y.shape[1], bool))
        row = jnp.where(kept, jnp.matmul(columns, q, precision="highest"), 0)
        errors -= jnp.outer(errors[:, pivot], row[:n] / jnp.where(live[pivot], length[pivot], 1))
        return (columns - jnp.outer(row, q), errors, live.at[pivot].set(False)), row

    # Subtracting a multiple of the pivot passes on that multiple of its rounding error. Sample
    # errors that undergo the same steps track this; a worst-case bound would double at each step.
    errors = noise * np.random.default_rng(0).normal(size=(PROBES, n)).astype(X.dtype)
    start = jnp.vstack([X.T, Y.T]), errors, jnp.ones(n, bool)
    # Centring leaves m rows with a rank of m − 1 at most.
    _, rows = jax.lax.scan(eliminate, start, length=min(m - 1, n))
    return rows[:, :n], rows[:, n:]


def lengths(X: jax.Array) -> jax.Array:
    """The 2-norm of each column, even where its squares would overflow or vanish."""
    unit = jnp.maximum(abs(X).max(0, initial=0), jnp.finfo(X.dtype).tiny)
    return unit * jnp.linalg.norm(X / unit, axis=0)
