"""Products and sums, arranged so that XLA runs them quickly and accurately on a CPU."""

import itertools
import math

import jax
import jax.numpy as jnp

_PANEL = 192
"""Columns per panel of a symmetric product. Narrower panels lose more speed than they skip work."""


def widened(lanes: jax.Array) -> jax.Array:
    """At least two rows: a product with a single row runs on one core, and takes longer."""
    return lanes if len(lanes) > 1 else jax.lax.optimization_barrier(jnp.vstack([lanes, lanes]))


def sum_in_runs(a: jax.Array) -> jax.Array:
    """Σ over the last axis, kept. One long float32 sum of like terms would drift by 1e-5."""
    if a.shape[-1] <= 1024 or a.dtype == jnp.float64:
        return a.sum(-1, keepdims=True)
    runs = a.reshape(*a.shape[:-1], -1, math.gcd(a.shape[-1], 512)).sum(-1)
    return jax.lax.optimization_barrier(runs).sum(-1, keepdims=True)


def column_products(a: jax.Array) -> jax.Array:
    """aᵀ·a."""
    rows, width = a.shape
    if width >= 2 * _PANEL:
        return outer_square(a.T)
    # A small result is not split among cores, but a batch of them is.
    batch = a.reshape(math.gcd(rows, 8 if rows >= 2048 else 1), -1, width)
    return outer_square(batch.mT).sum(0)


def outer_square(a: jax.Array) -> jax.Array:
    """a·aᵀ over the last two axes, computing only the panels on and below the diagonal."""
    size = a.shape[-2]
    count = max(min(4, size // _PANEL), 1)
    edges = [size * i // count // 16 * 16 for i in range(count)] + [size]
    # Without the barrier XLA folds a transpose into the product, which then runs at half speed.
    panels = jax.lax.optimization_barrier([a[..., i:j, :] for i, j in itertools.pairwise(edges)])
    lower = {(i, j): panels[i] @ panels[j].mT for i in range(count) for j in range(i + 1)}
    return jnp.block(
        [[lower[i, j] if j <= i else lower[j, i].mT for j in range(count)] for i in range(count)]
    )
