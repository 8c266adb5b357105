"""Products and sums, arranged so that XLA runs them quickly and accurately on a CPU."""

import itertools
import math

import jax
import jax.numpy as jnp

_PANEL = 192
"""Columns per panel of a symmetric product. Narrower panels lose more speed than they skip work."""


def row_products(lanes: jax.Array, matrix: jax.Array) -> jax.Array:
    """lanes·matrixᵀ."""
    if len(lanes) > 4:
        return jnp.inner(lanes, matrix)
    # XLA repacks the right operand, which a few lanes do not repay, so the matrix goes left.
    # A single lane is doubled, or the product would run on one core.
    right = jnp.vstack([lanes, lanes]) if len(lanes) == 1 else lanes
    product = matrix @ jax.lax.optimization_barrier(right.T)
    return jax.lax.optimization_barrier(product.ravel()).reshape(product.shape).T[: len(lanes)]


def sum_in_runs(a: jax.Array) -> jax.Array:
    """Σ over the last axis, kept. One long float32 sum of like terms would drift by 1e-5."""
    if a.shape[-1] <= 1024 or a.dtype == jnp.float64:
        return a.sum(-1, keepdims=True)
    runs = a.reshape(*a.shape[:-1], -1, math.gcd(a.shape[-1], 512)).sum(-1)
    return jax.lax.optimization_barrier(runs).sum(-1, keepdims=True)


def lower_panels(a: jax.Array) -> list[list[jax.Array]]:
    """The panels of a·aᵀ on and below the diagonal. They are smaller to add up than the whole."""
    size = len(a)
    # A small result is not split among cores, but separate panels run side by side.
    count = max(min(4, size // _PANEL), 2 if size >= 16 and a.size >= 1 << 16 else 1)
    edges = [size * i // count // 8 * 8 for i in range(count)] + [size]
    # Without the barrier XLA folds a transpose into the product, which then runs at half speed.
    panels = jax.lax.optimization_barrier([a[i:j] for i, j in itertools.pairwise(edges)])
    return [[panels[i] @ panels[j].T for j in range(i + 1)] for i in range(count)]


def mirrored(lower: list[list[jax.Array]]) -> jax.Array:
    """The symmetric matrix with these `lower_panels`."""
    places = range(len(lower))
    return jnp.block([[lower[i][j] if j <= i else lower[j][i].T for j in places] for i in places])
