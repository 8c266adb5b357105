"""Ridge's leave-one-out errors, from the fit on all rows."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxreg.engine.design import Design, Rows
from jaxreg.engine.filters import Terms, predictor
from jaxreg.engine.ridge import in_basis
from jaxreg.engine.sharding import on_shards
from jaxreg.engine.spectrum import Spectrum
from jaxreg.selection.ridge_folds import (
    compressed_lanes,
    lam_blocks,
    predictions,
    target_blocks,
    weighted_squares,
)

_SELF_FITTED = 1e-12
"""A row whose leverage is this near 1 at λ = 0 is taken to fit itself exactly."""


def _summed(squares: jax.Array, shares: jax.Array | None) -> jax.Array:
    """(λ, targets, rows), over the targets if given their `shares`."""
    return squares if shares is None else (shares[:, None] * squares).sum(1, keepdims=True)


def _residual_squares(
    terms: Terms, rotated: jax.Array, projection: jax.Array, y: jax.Array, shares: jax.Array | None
) -> jax.Array:
    """(λ, targets, rows), or summed over the targets with these `shares`."""
    predict, blocks = predictor(terms, rotated), (target_blocks(projection), target_blocks(y))

    def squares(block: tuple[jax.Array, jax.Array]) -> jax.Array:
        return (predict(block[0]) - block[1]) ** 2

    if shares is None:
        return jnp.concatenate(jax.lax.map(squares, blocks), 1)[:, : len(y)]

    def add(total: jax.Array, block: tuple) -> tuple[jax.Array, None]:
        return total + _summed(squares(block[0]), block[1][:, 0]), None

    zero = jnp.zeros((len(terms.mix), 1, len(rotated)), y.dtype)
    return jax.lax.scan(add, zero, (blocks, target_blocks(shares[:, None])))[0]


@on_shards()
def leave_one_out_squares(
    design: Design,
    rows: Rows,
    spectrum: Spectrum,
    projection: jax.Array,
    lams: jax.Array,
    shares: jax.Array | None,
    terms: Terms | None,
    *,
    limit: bool,
) -> tuple[jax.Array, ...]:
    """Each row's squared error in the fit without it, summed over targets if given `shares`.

    Also, to judge rounding errors: the least 1 − h of each row and at each λ, the errors' weighted
    sum, and Σ w·y².

    That error is r / (1 − h), from the residual r and leverage h of the fit on all rows. Where a
    row can fit itself, both vanish as λ → 0. With `limit`, in an orthonormal basis, each is taken
    as its value at 0 plus what λ adds, which involves no cancellation. Otherwise the residuals
    may come from compressed `terms`.
    """
    filters = lam_blocks(spectrum, lams)
    if limit:
        penalty = spectrum.penalty[0, 0]
        ridge = jnp.maximum(lams, 1e-40 / jnp.maximum(penalty.max(), 1e-200))[..., None] * penalty
        whole = (spectrum.diagonal[0] > 0).astype(ridge.dtype)
        filters = -whole * ridge / (1 + ridge)

    def part(chunk: Design, rows: Rows) -> tuple[jax.Array, jax.Array]:
        rotated = chunk.dense()
        squared = rotated**2

        def leverage(filters: jax.Array) -> jax.Array:
            return rows.weights * jnp.inner(filters, squared)

        def take_off(filters: jax.Array, y: jax.Array, slack: Any) -> tuple[jax.Array, jax.Array]:
            return y - predictions(filters, projection, rotated), slack - leverage(filters)

        base: tuple = rows.targets, 1.0
        if limit:
            residual, slack = take_off(whole, *base)
            base = tuple(jnp.where(slack < _SELF_FITTED, 0, a) for a in (residual, slack))

        def block(filters: jax.Array) -> tuple[jax.Array, jax.Array]:
            residual, slack = take_off(filters, *base)
            return _summed(residual**2, shares), slack

        if terms is None:
            squares, slack = (jax.lax.collapse(a, 0, 2) for a in jax.lax.map(block, filters))
        else:
            slack = 1 - leverage(filters.reshape(lams.size, -1)[: len(terms.mix)])
            squares = _residual_squares(terms, rotated, projection[0, 0], rows.targets, shares)
        return squares / slack[:, None] ** 2, slack

    subset = in_basis(design, spectrum).in_dense_chunks()
    lanes = min(lams.shape[1] * len(rows.targets), 256)
    lanes = lanes if terms is None else compressed_lanes(terms, 1024)
    squares, slack = subset.map_rows(part, rows, lanes)
    slack = jnp.where(rows.weights > 0, slack, 1)
    by_row, by_lam = slack.min(0), design.total(slack.min(-1), jax.lax.pmin)
    totals = weighted_squares(rows.targets, rows)
    totals = totals if shares is None else (shares * totals).sum(keepdims=True)
    sums, totals = design.total(((rows.weights * squares).sum(-1), totals))
    if axes := design.layout.axes:
        squares = jax.lax.all_gather(squares, axes, axis=2, tiled=True)
        by_row = jax.lax.all_gather(by_row, axes, tiled=True)
    return squares, by_row, by_lam, sums, totals
