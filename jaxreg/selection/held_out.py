"""Compiled steps that score fits on rows that they were not trained on."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg.engine.design import Design, Rows, pick
from jaxreg.engine.filters import Terms, predictor
from jaxreg.engine.lanes import margins
from jaxreg.engine.plan import even_block
from jaxreg.engine.ridge import in_basis
from jaxreg.engine.sharding import on_shards
from jaxreg.engine.spectrum import Spectrum
from jaxreg.objective.families import Family
from jaxreg.selection.metrics import Metric

_SELF_FITTED = 1e-12
"""A row whose leverage is this near 1 at λ = 0 is taken to fit itself exactly."""


@on_shards()
def score_sums(
    design: Design,
    per_row: tuple[Rows, jax.Array],
    used: jax.Array,
    outputs: jax.Array,
    u: jax.Array,
    *,
    family: Family,
    metric: Metric,
    multilabel: bool,
) -> jax.Array:
    """Each fold's weighted sum of the metric, (folds, λ, outputs or 1), over its rows `index`.

    A metric that is no sum over rows gets the margins instead, (folds, λ, outputs, slots).
    """
    rows, indices = per_row

    def value(z: jax.Array, rows: Rows) -> jax.Array:
        if metric.row_values is None:
            return z
        values = metric.row_values(family, z, rows.y(outputs), multilabel)
        return jnp.where(rows.weights > 0, rows.weights * values, 0).sum(-1)

    def fold(arguments: tuple[jax.Array, jax.Array]) -> jax.Array:
        index, u = arguments
        tested, lanes = pick(rows, index), u.size // u.shape[-1]
        if design.sparse:
            return value(pick(margins(design, rows, u), index), tested)
        subset = design.take(index, used)
        over_rows = subset.map_rows if metric.row_values is None else subset.sum_rows
        return over_rows(lambda chunk, rows: value(margins(chunk, rows, u), rows), tested, lanes)

    result, axes = jax.lax.map(fold, (indices, u)), design.layout.axes
    if metric.row_values is None and axes:
        return jax.lax.all_gather(result, axes, axis=3, tiled=True)
    return result


def _lam_blocks(spectrum: Spectrum, lams: jax.Array) -> jax.Array:
    """The filters of λ (blocks, block size), as (blocks, block size, width)."""
    return spectrum.filters(lams.reshape(-1, 1)).reshape(*lams.shape, -1)


def _target_blocks(a: jax.Array) -> jax.Array:
    """(targets, n) as (blocks, block size, n), padded with zeros."""
    size = even_block(len(a), 40)
    return jnp.pad(a, ((0, -len(a) % size), (0, 0))).reshape(-1, size, a.shape[1])


def _predict(filters: jax.Array, projection: jax.Array, rotated: jax.Array) -> jax.Array:
    """(λ, targets, rows)."""
    coefficients = (filters[:, None] * projection[0, 0]).reshape(-1, filters.shape[-1])
    return jnp.inner(coefficients, rotated).reshape(len(filters), -1, len(rotated))


def _weighted_squares(errors: jax.Array, rows: Rows) -> jax.Array:
    return (rows.weights * errors**2).sum(-1)


def _test_squares(
    design: Design, per_row: tuple, used: jax.Array, errors: Callable, lanes: int
) -> tuple[jax.Array, jax.Array]:
    """Σ errors(rotated rows, their targets) over the rows `index`, and Σ w·y²."""
    rows, (index,) = per_row

    def part(chunk: Design, rows: Rows) -> tuple[jax.Array, jax.Array]:
        sums = errors(chunk.dense(), rows)
        return sums[:, : len(rows.targets)], _weighted_squares(rows.targets, rows)

    return design.take(index, used).sum_rows(part, pick(rows, index), lanes)


@on_shards()
def ridge_squares(
    design: Design,
    per_row: tuple[Rows, jax.Array],
    used: jax.Array,
    spectrum: Spectrum,
    projection: jax.Array,
    lams: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """Σ w·(z − y)² over the rows `index`, (λ, targets), and Σ w·y². No slopes are formed."""
    filters = _lam_blocks(spectrum, lams)

    def errors(rotated: jax.Array, rows: Rows) -> jax.Array:
        def block(filters: jax.Array) -> jax.Array:
            return _weighted_squares(_predict(filters, projection, rotated) - rows.targets, rows)

        return jax.lax.map(block, filters).reshape(lams.size, -1)

    lanes = min(lams.shape[1] * projection.shape[2], 256)
    return _test_squares(in_basis(design, spectrum), per_row, used, errors, lanes)


@on_shards()
def compressed_squares(
    design: Design,
    per_row: tuple[Rows, jax.Array],
    used: jax.Array,
    spectrum: Spectrum,
    projection: jax.Array,
    terms: Terms,
) -> tuple[jax.Array, jax.Array]:
    """`ridge_squares` from compressed filters, a few targets at a time."""
    projections = _target_blocks(projection[0, 0])

    def errors(rotated: jax.Array, rows: Rows) -> jax.Array:
        predict = predictor(terms, rotated)
        sums = jax.lax.map(
            lambda block: _weighted_squares(predict(block[0]) - block[1], rows),
            (projections, _target_blocks(rows.targets)),
        )
        return sums.swapaxes(0, 1).reshape(len(terms.mix), -1)

    return _test_squares(in_basis(design, spectrum), per_row, used, errors, 256)


def _residual_squares(
    terms: Terms, rotated: jax.Array, projection: jax.Array, y: jax.Array, shares: jax.Array | None
) -> jax.Array:
    """(λ, targets, rows), or summed over the targets with these `shares`."""
    predict, blocks = predictor(terms, rotated), (_target_blocks(projection), _target_blocks(y))

    def squares(block: tuple[jax.Array, jax.Array]) -> jax.Array:
        return (predict(block[0]) - block[1]) ** 2

    if shares is None:
        return jnp.concatenate(jax.lax.map(squares, blocks), 1)[:, : len(y)]

    def add(total: jax.Array, block: tuple) -> tuple[jax.Array, None]:
        return total + (block[1] * squares(block[0])).sum(1, keepdims=True), None

    zero = jnp.zeros((len(terms.mix), 1, len(rotated)), y.dtype)
    return jax.lax.scan(add, zero, (blocks, _target_blocks(shares[:, None])))[0]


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
    filters = _lam_blocks(spectrum, lams)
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

        if terms is not None:
            slack = 1 - leverage(filters.reshape(lams.size, -1)[: len(terms.mix)])
            squares = _residual_squares(terms, rotated, projection[0, 0], rows.targets, shares)
            return squares / slack[:, None] ** 2, slack

        def take_off(filters: jax.Array, y: jax.Array, slack: Any) -> tuple[jax.Array, jax.Array]:
            return y - _predict(filters, projection, rotated), slack - leverage(filters)

        base: tuple = rows.targets, 1.0
        if limit:
            residual, slack = take_off(whole, *base)
            base = tuple(jnp.where(slack < _SELF_FITTED, 0, a) for a in (residual, slack))

        def block(filters: jax.Array) -> tuple[jax.Array, jax.Array]:
            residual, slack = take_off(filters, *base)
            squares = residual**2
            if shares is not None:
                squares = (shares[:, None] * squares).sum(1, keepdims=True)
            return squares / slack[:, None] ** 2, slack[:, None]

        squares, slack = jax.lax.map(block, filters)
        return squares.reshape(lams.size, -1, len(rotated)), slack.reshape(lams.size, -1)

    subset = in_basis(design, spectrum).in_dense_chunks()
    lanes = min(lams.shape[1] * len(rows.targets), 256) if terms is None else 1024
    squares, slack = subset.map_rows(part, rows, lanes)
    slack = jnp.where(rows.weights > 0, slack, 1)
    by_row, by_lam = slack.min(0), design.total(slack.min(-1), jax.lax.pmin)
    totals = _weighted_squares(rows.targets, rows)
    totals = totals if shares is None else (shares * totals).sum(keepdims=True)
    sums, totals = design.total(((rows.weights * squares).sum(-1), totals))
    if axes := design.layout.axes:
        squares = jax.lax.all_gather(squares, axes, axis=2, tiled=True)
        by_row = jax.lax.all_gather(by_row, axes, tiled=True)
    return squares, by_row, by_lam, sums, totals
