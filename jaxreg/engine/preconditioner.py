"""Hessians that neighbouring λ share: one per fold and output, rebuilt on demand."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.engine.design import Design, Rows
from jaxreg.engine.lanes import Lanes, row_curvature
from jaxreg.engine.plan import Plan
from jaxreg.engine.spectrum import Spectrum, factorise, reciprocal


class Preconditioner(NamedTuple):
    spectrum: Spectrum
    anchor: jax.Array
    """(folds, outputs, width): the coefficients that the Hessians were taken at."""
    age: jax.Array
    """(folds, outputs or 1): steps served since then; -1 before the first build."""


def unbuilt(plan: Plan, width: int, dtype: jnp.dtype) -> Preconditioner:
    groups = (plan.folds, 1 if plan.pooled else plan.outputs)
    vector, number = jnp.zeros((*groups, width), dtype), jnp.zeros(groups, dtype)
    basis = jnp.zeros((*groups, width, width), dtype) if plan.dense else None
    return Preconditioner(
        Spectrum(basis, vector, vector, vector, number, number),
        jnp.zeros((plan.folds, plan.outputs, width), dtype),
        jnp.full(groups, -1, jnp.int32),
    )


def rebuild(
    design: Design,
    rows: Rows,
    lanes: Lanes,
    old: Preconditioner,
    u: jax.Array,
    wanting: jax.Array,
    plan: Plan,
) -> Preconditioner:
    """Rebuild each group in which a lane is `wanting` (folds, λ, outputs or 1), at the middle one."""
    if plan.pooled:
        wanting = wanting.any(-1, keepdims=True)
    rank = jnp.cumsum(wanting, 1)
    middle = wanting & (rank == rank[:, -1:] // 2 + 1)
    due = jnp.broadcast_to(wanting.any(1), old.age.shape)
    anchor = jnp.where(due[..., None], jnp.where(middle[..., None], u, 0).sum(1), old.anchor)
    lam = jnp.where(middle, lanes.lam, 0).sum(1)
    curvature = row_curvature(design, rows, lanes.outputs, anchor, plan.family, plan.pooled)
    age = jnp.where(due, 0, old.age)
    if not plan.dense:
        diagonal = design.sum_rows(lambda chunk, c: chunk.squared().back(c), curvature, due.size)
        diagonal = jnp.where(due[..., None], diagonal, old.spectrum.diagonal)
        penalty = jnp.broadcast_to(lanes.penalty[:, None], diagonal.shape)
        spectrum = old.spectrum._replace(data=diagonal, penalty=penalty, diagonal=diagonal)
        return Preconditioner(spectrum, anchor, age)

    def build_next(state: tuple[Spectrum, jax.Array]) -> tuple[Spectrum, jax.Array]:
        spectra, due = state
        at = jnp.divmod(jnp.argmax(due), due.shape[1])
        hessian = _hessian(design, curvature[at], rows.leverage, plan.sample)
        new = factorise(hessian, lanes.penalty[at[0]], lam[at], plan.exact)
        spectra = jax.tree.map(lambda all_, one: all_.at[at].set(one), spectra, new)
        return spectra, due.at[at].set(False)

    spectrum, _ = jax.lax.while_loop(lambda state: state[1].any(), build_next, (old.spectrum, due))
    return Preconditioner(spectrum, anchor, age)


def _hessian(design: Design, curvature: jax.Array, leverage: jax.Array, size: int) -> jax.Array:
    """AᵀCA, estimated from `size` rows of each device, drawn by their share of it."""
    if not size:
        return design.gram(curvature)
    importance = curvature * leverage

    def rescale(_: jax.Array, chance: jax.Array) -> jax.Array:
        certain = chance >= 1
        room = 0.98 * size - certain.sum()
        return jnp.minimum(chance * room * reciprocal(jnp.where(certain, 0, chance).sum()), 1)

    chance = jax.lax.fori_loop(0, 6, rescale, importance * reciprocal(2 * importance.max()))
    # Multiples of the golden ratio spread more evenly than random draws, and need no key.
    draw = jnp.arange(design.height, dtype=jnp.uint32) * jnp.uint32(2654435769)
    taken = jnp.cumsum(draw.astype(chance.dtype) * 2.0**-32 < chance, dtype=jnp.int32)
    slots = jnp.arange(1, size + 1, dtype=jnp.int32)
    index = jnp.searchsorted(taken, slots)
    weights = jnp.where(slots <= taken[-1], curvature[index] * reciprocal(chance[index]), 0)
    return design.take(index).gram(weights)
