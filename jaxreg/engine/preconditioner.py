"""Hessians that neighbouring λ share: one per fold and output, rebuilt on demand."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.branching import at_most_once
from jaxreg.engine.columns import column_squares
from jaxreg.engine.design import Design, Rows
from jaxreg.engine.lanes import Lanes, row_curvature
from jaxreg.engine.plan import Plan
from jaxreg.engine.sampling import probes_of, row_spread, sampled_gram
from jaxreg.engine.spectrum import Spectrum, factorise, reciprocal
from jaxreg.objective.families import Array


class Preconditioner(NamedTuple):
    spectrum: Spectrum
    anchor: jax.Array
    """(folds, outputs, width): the coefficients that the Hessians were taken at."""
    age: jax.Array
    """(folds, outputs or 1): steps served since then; -1 before the first build."""
    borrowed: Array
    """Like `age`: whether the Hessian is another group's, or from a blind sample."""


def unbuilt(plan: Plan, width: int, dtype: jnp.dtype) -> Preconditioner:
    groups = (plan.folds, 1 if plan.pooled else plan.outputs)
    vector, number = jnp.zeros((*groups, width), dtype), jnp.zeros(groups, dtype)
    precision = jnp.float32 if plan.coarse else dtype
    basis = jnp.zeros((*groups, width, width), precision) if plan.dense else vector
    return Preconditioner(
        Spectrum(basis, vector, vector, vector, number, number),
        jnp.zeros((plan.folds, plan.outputs, width), dtype),
        jnp.full(groups, -1, jnp.int32),
        jnp.zeros(groups, bool),
    )


def for_mid_path(unbuilt: Preconditioner) -> Preconditioner:
    """Away from the null model Hessians differ, so that none may be lent at the first build."""
    return unbuilt._replace(borrowed=np.ones(unbuilt.borrowed.shape, bool))


def rebuild(
    design: Design,
    rows: Rows,
    lanes: Lanes,
    extent: jax.Array,
    old: Preconditioner,
    u: jax.Array,
    wanting: jax.Array,
    plan: Plan,
) -> Preconditioner:
    """Rebuild each group with lanes that are `wanting` (folds, λ, outputs), at the middle one."""
    new = functools.partial(_rebuilt, design, rows, lanes, extent, u, wanting, plan)
    return at_most_once(wanting.any(), new, old)


def _rebuilt(
    design: Design,
    rows: Rows,
    lanes: Lanes,
    extent: jax.Array,
    u: jax.Array,
    wanting: jax.Array,
    plan: Plan,
    old: Preconditioner,
) -> Preconditioner:
    if plan.pooled:
        wanting = wanting.any(-1, keepdims=True)
    rank = jnp.cumsum(wanting, 1)
    middle = wanting & (rank == rank[:, -1:] // 2 + 1)
    due = jnp.broadcast_to(wanting.any(1), old.age.shape)
    anchor = jnp.where(due[..., None], jnp.where(middle[..., None], u, 0).sum(1), old.anchor)
    lam = jnp.where(middle, lanes.lam[:, : due.shape[1]], 0).sum(1)
    # Which rows are unusual depends mostly on X, so one group's answer serves them all.
    sampled = plan.dense and plan.sample
    probes = probes_of(_of_group(old.spectrum.basis, jnp.argmax(due))) if sampled else None

    def weigh(chunk: Design, rows: Rows) -> tuple[jax.Array, Any]:
        curvature = row_curvature(chunk, rows, lanes.outputs, anchor, plan.family, plan.pooled)
        return curvature, None if probes is None else row_spread(chunk, probes)

    curvature, spread = design.map_rows(weigh, rows, anchor.size // design.width)
    age = jnp.where(due, 0, old.age)
    if not plan.dense:
        spectrum = _diagonal(design, curvature, lanes.penalty[:, None], old.spectrum)
        new = jax.tree.map(functools.partial(_where_group, due), spectrum, old.spectrum)
        return Preconditioner(new, anchor, age, old.borrowed)

    # At the start of a path all Hessians are about multiples of one, so only the largest is built.
    cold = (old.age < 0).all()
    mass = design.total(curvature.sum(-1))
    groups = jnp.arange(due.size).reshape(due.shape)
    lends = cold & ~old.borrowed.any()
    borrows = lends & (groups != jnp.argmax(mass))

    def build_next(state: tuple[Spectrum, jax.Array]) -> tuple[Spectrum, jax.Array]:
        spectra, due = state
        at, dtype = jnp.argmax(due), spectra.basis.dtype
        own, own_lam = _of_group(curvature, at), _of_group(lam, at)
        penalty = _of_group(jnp.repeat(lanes.penalty[:, None], due.shape[1], 1), at)
        if spread is not None:
            held = ~cold & (own_lam * penalty > 0)
            hessian = sampled_gram(design, own, spread, extent, held, plan.sample, dtype)
        else:
            hessian = design.gram(own, dtype)
        new = factorise(hessian, penalty.astype(dtype), own_lam.astype(dtype), plan.exact)

        def lend(to: jax.Array, bases: jax.Array) -> jax.Array:
            flat = bases.reshape(-1, *new.basis.shape)
            flat = jax.lax.dynamic_update_index_in_dim(
                flat, new.basis, to, 0, allow_negative_indices=False
            )
            return flat.reshape(bases.shape)

        first, last = jnp.where(lends, 0, at), jnp.where(lends, due.size - 1, at)
        bases = jax.lax.fori_loop(first, last + 1, lend, spectra.basis)
        share = (mass * reciprocal(_of_group(mass, at)))[..., None]
        lent = new._replace(data=new.data * share, diagonal=new.diagonal * share)
        gets = lends | (groups == at)
        rest = (_where_group(gets, a, b) for a, b in zip(lent[1:], spectra[1:], strict=True))
        return Spectrum(bases, *rest), due & ~gets

    first = old.spectrum, due & ~borrows
    spectrum, _ = jax.lax.while_loop(lambda state: state[1].any(), build_next, first)
    return Preconditioner(
        spectrum, anchor, age, jnp.where(due, borrows | cold & bool(plan.sample), old.borrowed)
    )


def _of_group(per_group: jax.Array, number: jax.Array) -> jax.Array:
    """Groups are numbered through (folds, outputs). Indexing would compile checks of the range."""
    flat = per_group.reshape(-1, *per_group.shape[2:])
    return jax.lax.dynamic_index_in_dim(flat, number, 0, False, allow_negative_indices=False)


def _where_group(chosen: jax.Array, new: jax.Array, old: jax.Array) -> jax.Array:
    return jnp.where(jnp.expand_dims(chosen, range(2, old.ndim)), new, old)


def _diagonal(design: Design, curvature: jax.Array, penalty: jax.Array, like: Spectrum) -> Spectrum:
    """The diagonal Hessian of the columns, centred by their curvature."""
    sums = design.sum_rows(lambda chunk, c: chunk.back(c), curvature, like.lam.size)
    squares = column_squares(design, curvature)
    mean = (sums * reciprocal(squares[..., :1])).at[..., 0].set(0)
    diagonal = jnp.maximum(squares - mean * sums, 1e-4 * squares)
    penalty = jnp.broadcast_to(penalty, diagonal.shape)
    data = jnp.maximum(diagonal, _crowding(design, curvature, diagonal, penalty) * penalty)
    return like._replace(basis=mean, data=data, penalty=penalty, diagonal=diagonal)


def _crowding(
    design: Design, curvature: jax.Array, diagonal: jax.Array, penalty: jax.Array
) -> jax.Array:
    """The curvature that light columns have together, where they outnumber the rows.

    Their own diagonal is far below it, and would send steps out of the row space.
    """
    first, second = design.total([(curvature**power).sum(-1, keepdims=True) for power in (1, 2)])
    per_row = second * reciprocal(first**2)
    weights = diagonal * reciprocal(penalty)

    def refine(_: jax.Array, level: jax.Array) -> jax.Array:
        return jnp.minimum(weights, level).sum(-1, keepdims=True) * per_row

    return jax.lax.fori_loop(0, 8, refine, jnp.full_like(first, jnp.inf))
