"""What the engine needs to know about each column: its centre, range and penalty."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.engine.design import Design
from jaxreg.objective.families import Array

CENTRE_ROWS = 15
"""Columns are centred on their median over this many rows. That is within about a standard
deviation of the mean, makes a constant column exactly 0, and leaves a mostly-zero one as it is."""


class Penalty(NamedTuple):
    """The penalty as the user states it, with an entry for each column of the design."""

    factor: Any
    standardized: Any
    """Which factors are multiplied by their column's variance; None if none are."""
    intercept: Any
    """Whether there is an intercept."""


def padded_width(columns: int) -> int:
    return columns + 1 + -(columns + 1) % 8


def centred_copy(
    X: jax.Array, live: jax.Array, intercept: Any, height: int, axes: tuple[str, ...]
) -> tuple[jax.Array, jax.Array]:
    """One device's padded [1, X − centre], and the centre."""
    # Without weights this is a constant, which JAX 0.10 would take seconds to fold.
    seen = jnp.cumsum(jax.lax.optimization_barrier(live), dtype=jnp.int32)
    ranks = (jnp.arange(CENTRE_ROWS) + 0.5) / CENTRE_ROWS * seen[-1]
    sample = X.take(jnp.searchsorted(seen, ranks, side="right"), 0, mode="clip")
    centre = jnp.where(seen[-1] > 0, jnp.sort(sample, 0)[CENTRE_ROWS // 2], -jnp.inf)
    centre = jnp.where(intercept, jax.lax.pmax(centre, axes) if axes else centre, 0)
    spare = (0, height - len(X)), (1, padded_width(X.shape[1]) - X.shape[1] - 1)
    return jnp.pad(X - centre, spare).at[:, 0].set(jnp.asarray(intercept, X.dtype)), centre


def fold_penalties(design: Design, weights: jax.Array, penalty: Penalty) -> jax.Array:
    """p for each fold, (folds, width)."""
    if penalty.standardized is None:
        return jnp.broadcast_to(penalty.factor, (len(weights), design.width))
    return standardized(penalty, jax.lax.map(lambda w: column_variances(design, w), weights))


def standardized(penalty: Penalty, variance: Array) -> Array:
    """p for columns with these variances."""
    xp = variance.__array_namespace__()
    # Beside an intercept, any positive penalty gives a constant column the slope 0.
    variance = xp.where((variance == 0) & penalty.intercept, 1, variance)
    return xp.where(penalty.standardized, penalty.factor * variance, penalty.factor)


def column_variances(design: Design, weights: jax.Array) -> jax.Array:
    """By two passes, the second of which corrects the first; exactly 0 for a constant column."""
    weights = weights / design.total(weights.sum())
    mean = design.sum_rows(lambda chunk, w: chunk.back(w), weights, 1)

    def moments(chunk: Design, w: jax.Array) -> tuple[jax.Array, jax.Array]:
        # Weights come before squares, which may overflow in a row of weight 0.
        if not chunk.sparse:
            deviation = chunk.matrix - mean
            return w @ deviation, (w[:, None] * deviation * deviation).sum(0)
        values, rows, columns = chunk.matrix.entries()
        share, deviation = w[rows] + jnp.zeros_like(values), values - mean[columns]
        present, first, second = (
            jnp.zeros_like(mean).at[columns].add(term)
            for term in (share, share * deviation, share * deviation * deviation)
        )
        absent = jnp.where(present > 1 - w.size * jnp.finfo(w.dtype).eps * w.max(), 0, 1 - present)
        return first - absent * mean, second + absent * mean**2

    return variance_of(*design.sum_rows(moments, weights, 1))


def variance_of(first: Array, second: Array) -> Array:
    """From moments about the mean. Where its rounding error is all that they hold, 0."""
    variance = second - first**2
    return variance.__array_namespace__().where(variance < 1e-3 * second, 0, variance)


def column_squares(design: Design, weights: jax.Array) -> jax.Array:
    """Σ w·a² down each column of an unrotated design."""
    if not design.sparse and weights.size == design.height:
        # As a sum, the squares are never stored, which a product would need.
        return design.total((weights[..., None] * design.matrix * design.matrix).sum(-2))
    return design.sum_rows(
        lambda chunk, w: chunk.squared().back(w), weights, weights[..., 0].size + design.width
    )


def filled_columns(design: Design, live: jax.Array) -> jax.Array:
    """Which columns of an unrotated design are not all zero in each fold's live rows.

    Squares would not do: that of a row left out can overflow, and 0·∞ is no number.
    """
    if design.sparse:
        return design.matrix.extents(live) > 0

    def sizes(chunk: Design, live: jax.Array) -> jax.Array:
        return live.astype(design.dtype) @ jnp.abs(chunk.matrix)

    return design.sum_rows(sizes, live, len(live) + design.width) > 0


def column_extents(design: Design, live: jax.Array) -> jax.Array:
    """The largest magnitude in each column over the live rows."""
    if design.sparse and design.rotation is None:
        return design.matrix.extents(live[None])[0]

    def largest(chunk: Design, live: jax.Array) -> jax.Array:
        return jnp.where(live[:, None], jnp.abs(chunk.dense()), 0).max(0)

    extents = design.in_dense_chunks().fold_rows(largest, live, jnp.maximum, design.width)
    return design.total(extents, jax.lax.pmax)
