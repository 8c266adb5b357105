"""Cholesky factors of matrices that rounding may have left slightly indefinite."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from jaxreg.engine.products import with_diagonal
from jaxreg.objective.families import Array


def cholesky(a: jax.Array) -> jax.Array:
    return jax.lax.linalg.cholesky(a, symmetrize_input=False)


def inverse_cholesky(a: jax.Array) -> jax.Array:
    """L⁻¹, where a = L·Lᵀ."""
    if len(a) > 192:
        return jax.lax.platform_dependent(a, cpu=_by_blocks, default=_direct)
    return _direct(a)


def _by_blocks(a: jax.Array) -> jax.Array:
    """Block elimination. It takes 0.4 of the time of LAPACK, whose threads compete with XLA's."""
    size = len(a)
    count = -(-size // (96 if size < 1024 else 160))
    step = -(-size // count)
    place = jnp.arange(count * step)
    block = place // step
    a = jnp.where(
        (place >= size) & (place == place[:, None]), 1, jnp.pad(a, (0, count * step - size))
    )

    def part(a: jax.Array, i: jax.Array, axis: int) -> jax.Array:
        return jax.lax.dynamic_slice_in_dim(a, i * step, step, axis, allow_negative_indices=False)

    def put(a: jax.Array, new: jax.Array, i: jax.Array, axis: int) -> jax.Array:
        return jax.lax.dynamic_update_slice_in_dim(
            a, new, i * step, axis, allow_negative_indices=False
        )

    def eliminate(i: jax.Array, done: jax.Array) -> jax.Array:
        # A finished row holds the inverse up to its own block, and Lᵀ after it.
        def update(k: jax.Array, rows: jax.Array) -> jax.Array:
            earlier = part(done, k, 0)
            taken = jax.lax.optimization_barrier(part(earlier, i, 1).T) @ earlier
            return jnp.where(block == k, 0, rows) - taken

        rows = jax.lax.fori_loop(0, i, update, part(done, i, 0))
        rows = _direct(part(rows, i, 1)) @ put(rows, jnp.eye(step, dtype=a.dtype), i, 1)
        return put(done, rows, i, 0)

    return jnp.tril(jax.lax.fori_loop(0, count, eliminate, a)[:size, :size])


def _direct(a: jax.Array) -> jax.Array:
    return solve_triangular(cholesky(a), jnp.eye(len(a), dtype=a.dtype), lower=True)


def shifted(factor: Callable, a: Array, loop: Callable = jax.lax.while_loop) -> tuple[Array, Array]:
    """Factor `a` with its diagonal set to 1 plus the least shift that works. Returns that too."""
    xp = a.__array_namespace__()

    def failed(state: tuple[Array, Array]) -> Array:
        result, shift = state
        return ~(result[-1, -1] > 0) & (shift < 1)

    def retry(state: tuple[Array, Array]) -> tuple[Array, Array]:
        shift = state[1] * 16
        return factor(with_diagonal(a, 1 + shift)), shift

    return loop(
        failed, retry, (xp.zeros(a.shape, a.dtype), xp.asarray(jnp.finfo(a.dtype).eps / 16))
    )
