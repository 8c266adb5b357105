"""Wide data at a cost set by the rows.

The optimal slopes are P⁻¹Xᵀα for some α. With X·P⁻¹·Xᵀ = L·Lᵀ, fitting the square matrix L under a
plain ridge penalty is the same problem. Columns that are unpenalised, or so large that they would
drown the others in that sum, are kept as they are.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from jaxreg.engine.cholesky import cholesky, shifted
from jaxreg.engine.design import Design
from jaxreg.engine.plan import even_block
from jaxreg.engine.products import diagonal_of, lower_panels, mirrored
from jaxreg.engine.sharding import on_shards
from jaxreg.engine.spectrum import reciprocal
from jaxreg.objective.families import Array


class RowSpace(NamedTuple):
    kept: Array
    spread: Array
    """1/p for the columns that L stands for, and 0 for the kept ones."""
    lower: Array
    """L is `norms[:, None] * lower`."""
    norms: Array


def column_weights(squares: Array, penalty: Array) -> Array:
    """How much each column adds to X·P⁻¹·Xᵀ."""
    xp = squares.__array_namespace__()
    free = xp.where(squares > 0, xp.inf, 0)
    return xp.where(penalty > 0, squares / xp.where(penalty > 0, penalty, 1), free)


def factored(kernel: Array, factor: Callable, loop: Callable) -> tuple[Array, Array]:
    """The `lower` and `norms` of a row space, from X·P⁻¹·Xᵀ."""
    norms = kernel.__array_namespace__().sqrt(diagonal_of(kernel))
    scale = reciprocal(norms)
    kernel *= scale  # in place for NumPy
    kernel *= scale[:, None]
    return shifted(factor, kernel, loop)[0], norms


def reduced_penalty(penalty: Array, kept: Array, height: int) -> Array:
    xp = penalty.__array_namespace__()
    return xp.concatenate([penalty[kept], xp.ones(height, penalty.dtype)])


@on_shards()
def reduce(design: Design, _: None, penalty: jax.Array, kept: jax.Array) -> tuple[Design, RowSpace]:
    """The design [kept columns, L], and the way back."""
    spread = reciprocal(jnp.asarray(penalty)).at[kept].set(0)
    lower, norms = factored(_kernel(design, spread), cholesky, jax.lax.while_loop)
    if design.sparse:
        columns = design.times(jax.nn.one_hot(kept, design.width, dtype=design.dtype)).T
    else:
        columns = design.matrix[:, kept]
    reduced = dataclasses.replace(design, matrix=jnp.hstack([columns, norms[:, None] * lower]))
    return reduced, RowSpace(kept, spread, lower, norms)


@on_shards()
def expand(design: Design, _: None, space: RowSpace, u: jax.Array) -> jax.Array:
    """Coefficients (lanes, width) of the reduced design, as those of the original."""
    direct, reduced = jnp.split(u, [space.kept.size], -1)
    alpha = solve_triangular(space.lower, reduced.T, lower=True, trans=1).T
    slopes = design.back(alpha * reciprocal(space.norms)) * space.spread
    return slopes.at[:, space.kept].set(direct)


@on_shards()
def decorrelate(reduced: Design, _: None, *, span: tuple[int, int]) -> tuple[Design, jax.Array]:
    """The design with a span of L's columns turned to their principal axes, and those axes."""
    columns = slice(*span)
    head = reduced.matrix[:, columns]
    live = jnp.arange(reduced.height)[:, None] < reduced.used
    centred = jnp.where(live, head - head.sum(0) / reduced.used, 0).T
    axes = jnp.linalg.eigh(jnp.inner(centred, centred))[1]
    return dataclasses.replace(reduced, matrix=reduced.matrix.at[:, columns].set(head @ axes)), axes


def _kernel(design: Design, spread: jax.Array) -> jax.Array:
    if design.sparse:
        return design.columns_of(lambda v: design.times(design.back(v) * spread), design.height)
    room = design.layout.block_bytes // 8 // design.dtype.itemsize // design.height
    step = even_block(design.width, min(max(room, 256), 2048))

    @jax.jit  # traced once, for its shape and for the loop
    def panels(i: Any) -> Any:
        # The last block is moved back to fit, so its overlap with the one before gets weight 0.
        start = jnp.minimum(i * step, design.width - step)
        block = jax.lax.dynamic_slice_in_dim(design.matrix, start, step, 1)
        root = jnp.sqrt(jax.lax.dynamic_slice_in_dim(spread, start, step))
        return lower_panels(block * jnp.where(start + jnp.arange(step) >= i * step, root, 0))

    def add(i: jax.Array, kernel: Any) -> Any:
        return jax.tree.map(jnp.add, kernel, panels(i))

    empty = jax.tree.map(jnp.zeros_like, jax.eval_shape(panels, jnp.int32(0)))
    return mirrored(
        jax.lax.fori_loop(jnp.int32(0), jnp.int32(-(-design.width // step)), add, empty)
    )
