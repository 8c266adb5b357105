"""Cholesky factors of matrices that rounding may have left slightly indefinite."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

_BLOCK = 96


def cholesky(a: jax.Array) -> jax.Array:
    return jax.lax.linalg.cholesky(a, symmetrize_input=False)


def inverse_cholesky(a: jax.Array) -> jax.Array:
    """L⁻¹, where a = L·Lᵀ, by block elimination.

    LAPACK does fewer flops, but its threads and XLA's then compete for the cores.
    """
    size = len(a)
    if size <= 2 * _BLOCK or size > 18 * _BLOCK:
        return _direct(a)
    count = -(-size // _BLOCK)
    step = -(-size // count)
    spare = count * step - size
    place = jnp.arange(count * step)
    a = jnp.pad(a, (0, spare)) + jnp.diag((place >= size).astype(a.dtype))

    def eliminate(k: jax.Array, work: jax.Array) -> jax.Array:
        # Columns before the block hold the inverse so far; those after it, what is left of a.
        start, block = k * step, place // step
        rows = jax.lax.dynamic_slice_in_dim(work, start, step)
        pivot = _direct(jax.lax.dynamic_slice_in_dim(rows, start, step, 1))
        rows = pivot @ jax.lax.dynamic_update_slice_in_dim(
            rows, jnp.eye(step, dtype=a.dtype), start, 1
        )
        below = jax.lax.optimization_barrier(jnp.where(block > k, rows, 0).T)
        work = jnp.where((block[:, None] > k) & (block == k), 0, work) - below @ rows
        return jax.lax.dynamic_update_slice_in_dim(work, jnp.where(block > k, 0, rows), start, 0)

    return jax.lax.fori_loop(0, count, eliminate, a)[:size, :size]


def _direct(a: jax.Array) -> jax.Array:
    return solve_triangular(cholesky(a), jnp.eye(len(a), dtype=a.dtype), lower=True)


def shifted(factor: Callable[[jax.Array], jax.Array], a: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Factor `a` with its diagonal set to 1 plus the least shift that works. Returns that too."""
    diagonal = jnp.eye(len(a), dtype=bool)

    def failed(state: tuple[jax.Array, jax.Array]) -> jax.Array:
        result, shift = state
        return ~(result[-1, -1] > 0) & (shift < 1)

    def retry(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        shift = state[1] * 16
        return factor(jnp.where(diagonal, 1 + shift, a)), shift

    first = jnp.asarray(jnp.finfo(a.dtype).eps / 16)
    return jax.lax.while_loop(failed, retry, (jnp.zeros_like(a), first))
