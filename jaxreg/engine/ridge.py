"""Quadratic families in closed form: one factorisation for every target and λ of a fold."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg.engine.columns import Penalty, fold_penalties
from jaxreg.engine.design import Design, Rows, pick
from jaxreg.engine.lanes import Lanes, evaluate
from jaxreg.engine.products import diagonal_of, with_diagonal
from jaxreg.engine.programs import jit_recent
from jaxreg.engine.sharding import on_shards
from jaxreg.engine.spectrum import Spectrum, factorise
from jaxreg.objective.families import Family


@on_shards()
def moments(design: Design, weights: jax.Array, penalty: Penalty) -> tuple[jax.Array, ...]:
    """AᵀWA, its diagonal and the penalty, for weights (1, rows)."""
    gram = design.gram(weights[0])
    return gram, diagonal_of(gram), fold_penalties(design, weights, penalty)


@on_shards()
def moments_without(
    design: Design, per_row: tuple, penalty: Penalty, whole: jax.Array, used: jax.Array
) -> tuple[jax.Array, ...]:
    """Like `moments`, by taking some rows off those of all rows, whose rounding errors stay."""
    weights, all_weights, (index,) = per_row
    gram = whole - design.take(index, used).gram(pick(all_weights[0], index))
    floor = jnp.finfo(gram.dtype).eps * diagonal_of(whole)
    gram = with_diagonal(gram, jnp.maximum(floor, diagonal_of(gram)))
    return gram, diagonal_of(whole), fold_penalties(design, weights, penalty)


@jit_recent
def diagonalise(
    gram: jax.Array,
    diagonal: jax.Array,
    penalty: jax.Array,
    lam: jax.Array,
    ends: jax.Array,
    *,
    exact: bool,
) -> tuple[Spectrum, jax.Array]:
    """The spectrum at `lam`, and how much its rounding errors grow at the `ends` of its band."""
    with jax.default_matmul_precision("highest"):
        spectrum = factorise(gram, penalty[0], lam, exact)
    # The rotation's rounding must not give an empty column a slope.
    basis = spectrum.basis * (diagonal > 0)
    spectrum = spectrum._replace(basis=basis, diagonal=diagonal)
    spectrum = jax.tree.map(lambda a: a[None, None], spectrum)
    variances = jnp.matmul(spectrum.filters(ends[:, None])[0, :, 0], basis**2, precision="highest")
    inflation = variances * (diagonal + jnp.maximum(ends, lam)[:, None] * penalty)
    return spectrum, jnp.maximum(inflation.max(), spectrum.inflation[0, 0])


def _correlations(design: Design, rows: Rows) -> jax.Array:
    def part(chunk: Design, rows: Rows) -> jax.Array:
        return chunk.back(rows.weights * rows.targets)

    return design.sum_rows(part, rows, len(rows.targets) // 8)


correlate = on_shards()(_correlations)
"""AᵀWy, (targets, width)."""


@on_shards()
def project(
    design: Design, removed: tuple | None, spectrum: Spectrum, whole: jax.Array, used: Any
) -> jax.Array:
    """AᵀWy, less that of some rows, in the spectrum's basis: (1, 1, targets, width)."""
    if removed is not None:
        rows, (index,) = removed
        whole -= _correlations(design.take(index, used), pick(rows, index))
    return spectrum.enter(whole[None, None])


@on_shards()
def coefficients(
    design: Design,
    rows: Rows,
    spectrum: Spectrum,
    projection: jax.Array,
    lanes: Lanes,
    *,
    family: Family,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The solution, refined once against X, with its cost and what the fit took off that of 0."""
    shrunk = projection * spectrum.filters(lanes.lam)
    u = spectrum.leave(shrunk)
    cost, gradient = evaluate(design, rows, lanes, u, family)
    correction = spectrum.solve(gradient, lanes.lam)
    gain = (gradient * correction).sum(-1) / 2
    return u - correction, jnp.maximum(cost[..., 0] - gain, 0), (shrunk * projection).sum(-1) / 2


def in_basis(design: Design, spectrum: Spectrum) -> Design:
    """The design whose dense chunks are in the spectrum's basis."""
    rotation: Any = spectrum.basis[0, 0].T
    if design.rotation is not None:
        rotation = design.rotation @ rotation
    return dataclasses.replace(design, rotation=rotation)
