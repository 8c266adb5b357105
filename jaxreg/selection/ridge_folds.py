"""Ridge's squared errors on a fold's test rows, from its spectrum."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxreg.engine.design import Design, Rows, pick
from jaxreg.engine.filters import Terms, predictor
from jaxreg.engine.plan import even_block
from jaxreg.engine.ridge import in_basis
from jaxreg.engine.sharding import on_shards
from jaxreg.engine.spectrum import Spectrum

_TARGETS = 40
"""Compressed filters predict this many at a time, at every λ."""


def compressed_lanes(terms: Terms, least: int) -> int:
    """What to size chunks by, so that a long grid's predictions stay within a few of them."""
    return max(least, len(terms.mix) * _TARGETS // 4)


def lam_blocks(spectrum: Spectrum, lams: jax.Array) -> jax.Array:
    """The filters of λ (blocks, block size), as (blocks, block size, width)."""
    return spectrum.filters(lams.reshape(-1, 1)).reshape(*lams.shape, -1)


def target_blocks(a: jax.Array) -> jax.Array:
    """(targets, n) as (blocks, block size, n), padded with zeros."""
    size = even_block(len(a), _TARGETS)
    return jnp.pad(a, ((0, -len(a) % size), (0, 0))).reshape(-1, size, a.shape[1])


def predictions(filters: jax.Array, projection: jax.Array, rotated: jax.Array) -> jax.Array:
    """(λ, targets, rows)."""
    coefficients = (filters[:, None] * projection[0, 0]).reshape(-1, filters.shape[-1])
    return jnp.inner(coefficients, rotated).reshape(len(filters), -1, len(rotated))


def weighted_squares(errors: jax.Array, rows: Rows) -> jax.Array:
    return (rows.weights * errors**2).sum(-1)


def _test_squares(
    design: Design, per_row: tuple, used: jax.Array, errors: Callable, lanes: int
) -> tuple[jax.Array, jax.Array]:
    """Σ errors(a chunk, its targets) over the rows `index`, and Σ w·y²."""
    rows, (index,) = per_row

    def part(chunk: Design, rows: Rows) -> tuple[jax.Array, jax.Array]:
        sums = errors(chunk, rows)
        return sums[:, : len(rows.targets)], weighted_squares(rows.targets, rows)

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
    """Σ w·(z − y)² over the rows `index`, (λ, targets), and Σ w·y²."""
    filters = lam_blocks(spectrum, lams)

    def errors(chunk: Design, rows: Rows) -> jax.Array:
        # Rotate the coefficients or the rows, whichever are fewer.
        if lams.size * len(rows.targets) < chunk.height:
            margins = chunk.times(filters.reshape(lams.size, 1, -1) * projection[0, 0])
            return weighted_squares(margins - rows.targets, rows)
        rotated = chunk.dense()

        def block(filters: jax.Array) -> jax.Array:
            return weighted_squares(predictions(filters, projection, rotated) - rows.targets, rows)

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
    projections = target_blocks(projection[0, 0])

    def errors(chunk: Design, rows: Rows) -> jax.Array:
        predict = predictor(terms, chunk.dense())
        sums = jax.lax.map(
            lambda block: weighted_squares(predict(block[0]) - block[1], rows),
            (projections, target_blocks(rows.targets)),
        )
        return sums.swapaxes(0, 1).reshape(len(terms.mix), -1)

    lanes = compressed_lanes(terms, 256)
    return _test_squares(in_basis(design, spectrum), per_row, used, errors, lanes)
