"""Quadratic families in closed form: one factorisation for every target and λ of a fold."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine import host
from jaxreg.engine.columns import Penalty, fold_penalties
from jaxreg.engine.design import Design, Layout, Rows, pick
from jaxreg.engine.lanes import Lanes, evaluate
from jaxreg.engine.placement import aligned_zeros
from jaxreg.engine.products import diagonal_of, with_diagonal
from jaxreg.engine.programs import jit_recent
from jaxreg.engine.sharding import front_door_options, on_shards
from jaxreg.engine.spectrum import Spectrum, factorise
from jaxreg.objective.families import Array, Family

_MOST_PASSES = 4
_ENTRY_ERROR = 4
"""In eps: what a factorised matrix's entries are typically off by."""


@on_shards()
def moments(design: Design, weights: jax.Array, penalty: Penalty) -> tuple[jax.Array, ...]:
    """AᵀWA, its diagonal and the penalty, for weights (1, rows)."""
    dense = design.share().dense_rows_pay(design.height)
    gram = (design.in_dense_chunks() if dense else design).gram(weights[0])
    return gram, diagonal_of(gram), fold_penalties(design, weights, penalty)


@on_shards()
def moments_without(
    design: Design, per_row: tuple, penalty: Penalty, whole: jax.Array, used: jax.Array
) -> tuple[jax.Array, ...]:
    """Like `moments`, by taking some rows off those of all rows, whose rounding errors stay."""
    weights, all_weights, (index,) = per_row
    gram = less(whole, design.take(index, used).gram(pick(all_weights[0], index)))
    return gram, diagonal_of(whole), fold_penalties(design, weights, penalty)


def less(whole: Array, part: Array) -> Array:
    """The difference of two AᵀWA, whose diagonal rounding must not make negative."""
    gram, floor = whole - part, jnp.finfo(whole.dtype).eps * diagonal_of(whole)
    return with_diagonal(gram, whole.__array_namespace__().maximum(floor, diagonal_of(gram)))


def diagonalise(
    layout: Layout, moments: tuple[Array, ...], lam: Any, ends: Any, *, exact: bool
) -> tuple[Spectrum, Array]:
    """The spectrum at `lam`, and how much its rounding errors grow at the `ends` of its band."""
    if not layout.on_one_cpu:
        return _on_device(*moments, lam, ends, exact=exact)
    gram, diagonal, (penalty,) = map(np.asarray, moments)
    size = int(np.flatnonzero(diagonal).max(initial=0)) + 1  # the rest is padding
    gram, diagonal, penalty = gram[:size, :size], diagonal[:size], penalty[:size]
    with host.threads_for(size**3 * (6 if exact else 2 / 3)):
        spectrum = factorise(gram, penalty, lam, exact, host.LAPACK)
    spectrum, inflation = _with_inflation(spectrum, diagonal, penalty, ends)
    return _padded(spectrum, len(moments[0])), inflation


@functools.partial(jit_recent, options=front_door_options)
@jax.default_matmul_precision("highest")
def _on_device(
    gram: jax.Array, diagonal: jax.Array, penalty: jax.Array, lam: Any, ends: Any, *, exact: bool
) -> tuple[Spectrum, Array]:
    return _with_inflation(factorise(gram, penalty[0], lam, exact), diagonal, penalty[0], ends)


def _with_inflation(
    spectrum: Spectrum, diagonal: Array, penalty: Array, ends: Array
) -> tuple[Spectrum, Array]:
    xp, basis = diagonal.__array_namespace__(), spectrum.basis
    # The rotation's rounding must not give an empty column a slope. NumPy does this in place.
    basis *= diagonal > 0
    spectrum = spectrum._replace(basis=basis, diagonal=diagonal)
    spectrum = jax.tree.map(lambda a: a[None, None], spectrum)
    variances = xp.einsum("ed,dc->ec", spectrum.filters(ends[:, None])[0, :, 0], basis**2)
    inflation = variances * (diagonal + xp.maximum(ends, spectrum.lam[0, 0])[:, None] * penalty)
    return spectrum, xp.maximum(inflation.max(), spectrum.inflation[0, 0])


def _padded(spectrum: Spectrum, width: int) -> Spectrum:
    """The added directions are empty, and take the filter of the last, so that `compress` can."""
    size = spectrum.data.shape[-1]
    basis = aligned_zeros((1, 1, width, width), spectrum.basis.dtype)
    diagonal = np.zeros_like(basis[..., 0])
    basis[..., :size, :size], diagonal[..., :size] = spectrum.basis, spectrum.diagonal
    data, penalty = (a.take(range(width), -1, mode="clip") for a in spectrum[1:3])
    return Spectrum(jax.device_put(basis, may_alias=True), data, penalty, diagonal, *spectrum[4:])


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
    tol: jax.Array,
    *,
    family: Family,
) -> tuple[jax.Array, ...]:
    """`refined` against X."""

    def measure(u: jax.Array) -> tuple[jax.Array, jax.Array]:
        return evaluate(design, rows, lanes, u, family)

    return refined(measure, spectrum, projection, lanes.lam, tol, jax.lax.while_loop)


def refined(
    measure: Callable, spectrum: Spectrum, projection: Array, lam: Array, tol: Any, loop: Callable
) -> tuple[Array, ...]:
    """The solution, its cost, and what the fit took off that of 0.

    Also whether it is unsettled: the last refinement still gained more than `tol` of the cost.
    `measure` gives the cost and gradient of some coefficients.
    """
    xp = projection.__array_namespace__()

    def refine(state: tuple) -> tuple:
        u, _, _, passes = state
        cost, gradient = measure(u)
        correction = spectrum.solve(gradient, lam)
        gain = (gradient * correction).sum(-1) / 2
        cost = xp.maximum(cost[..., 0] - gain, 0)
        return u - correction, cost, gain > tol * cost, passes + 1

    shrunk = projection * spectrum.filters(lam)
    explained = (shrunk * projection).sum(-1) / 2
    first = spectrum.leave(shrunk), explained, xp.ones(explained.shape, bool), 0
    if projection.dtype == jnp.float64:  # its factors are so accurate that one pass settles it
        u, cost, _, _ = refine(first)
        return u, cost, explained, ~first[2]
    u, cost, unsettled, _ = loop(
        lambda state: state[2].any() & (state[3] < _MOST_PASSES), refine, first
    )
    return u, cost, explained, unsettled


@on_shards()
def rounding(
    design: Design, weights: jax.Array, spectrum: Spectrum, projection: jax.Array, lams: jax.Array
) -> jax.Array:
    """About what rounding adds to the mean squared error of unrefined fits, (λ, targets).

    Each entry of H is off by a few eps of its row's and column's scales. That leaves a gradient in
    proportion to the size of the scaled slopes, which every column's variance inflation magnifies.
    """
    scales = direction_scales(spectrum)
    filters = spectrum.filters(lams[:, None])[0, :, 0]
    sizes = jnp.inner(filters**2 * scales, projection[0, 0] ** 2)
    error = (_ENTRY_ERROR * jnp.finfo(design.dtype).eps) ** 2 / design.total(weights.sum())
    return error * (filters @ scales)[:, None] * sizes


def direction_scales(spectrum: Spectrum) -> Array:
    """The squared size of each direction's slopes, on columns scaled to length 1."""
    return (spectrum.basis[0, 0] ** 2 * spectrum.diagonal[0, 0]).sum(-1)


def in_basis(design: Design, spectrum: Spectrum) -> Design:
    """The design whose dense chunks are in the spectrum's basis."""
    rotation: Any = spectrum.basis[0, 0].T
    if design.rotation is not None:
        rotation = design.rotation @ rotation
    return dataclasses.replace(design, rotation=rotation)
