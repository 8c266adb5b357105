"""A Hessian from a sample of the rows, drawn by how much each matters to it."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.design import Design
from jaxreg.engine.products import diagonal_of, with_diagonal
from jaxreg.engine.spectrum import reciprocal

_PROBES = 4


def probes_of(basis: jax.Array) -> jax.Array:
    """A few random mixtures of the rows of B, which whitened an earlier Hessian."""
    signs = np.random.default_rng(0).choice([-1, 1], (_PROBES, len(basis)))
    return signs.astype(basis.dtype) @ basis


def row_spread(chunk: Design, probes: jax.Array) -> jax.Array:
    """About |B·x|² for each row. Times the curvature this is the row's leverage.

    It is large in any direction that the earlier sample missed, so the next sample finds it.
    """
    return (chunk.times(probes) ** 2).sum(0)


def sampled_gram(
    design: Design,
    curvature: jax.Array,
    spread: jax.Array,
    extent: jax.Array,
    held: jax.Array,
    size: int,
    dtype: jnp.dtype,
) -> jax.Array:
    """About AᵀCA, from `size` rows of each device.

    A column that the sample misses must not look empty, or its slope would never move, so it gets
    a guess. Not so those `held` by a penalty once `spread` is known: their rows were missed for
    having no curvature left, and a guess would hide how far they are from the optimum.
    """
    leverage = curvature * spread
    # The second term covers the rows that the projections underrate.
    importance = leverage * reciprocal(leverage.sum()) + 0.2 * curvature * reciprocal(
        curvature.sum()
    )

    def fill(_: jax.Array, level: jax.Array) -> jax.Array:
        # Rows that are certain leave room for others. The level rises, and never overshoots.
        return level * 0.98 * size * reciprocal(jnp.minimum(level * importance, 1).sum())

    level = jax.lax.fori_loop(0, 3, fill, jnp.asarray(0.8 * size, importance.dtype))
    chance = jnp.minimum(level * importance, 1)
    # Multiples of the golden ratio spread more evenly than random draws, and need no key.
    draw = jnp.arange(design.height, dtype=jnp.uint32) * jnp.uint32(2654435769)
    taken = draw.astype(chance.dtype) * 2.0**-32 < chance
    slot = jnp.where(taken, jnp.cumsum(taken, dtype=jnp.int32) - 1, size)
    rows = jnp.arange(design.height, dtype=jnp.int32)
    index = jnp.full(size, design.height, jnp.int32).at[slot].set(rows, mode="drop")
    weights = (curvature * reciprocal(chance)).take(index, mode="fill", fill_value=0)
    gram = design.take(index).gram(weights, dtype)
    guess = 1e-3 * design.total(curvature.mean(), jax.lax.pmax) * extent**2
    seen = diagonal_of(gram)
    return with_diagonal(gram, jnp.where((seen > 0) | held, seen, guess.astype(dtype)))
