"""Products and sums, arranged so that XLA runs them quickly and accurately."""

import functools
import itertools
import math

import jax
import jax.numpy as jnp

from jaxreg.objective.families import Array

_PANEL = 192
"""Columns per panel of a symmetric product. Narrower panels lose more speed than they skip work."""
FEW_LANES = 4
"""Up to this many do not repay repacking the matrix that they multiply."""
RUN = 512
"""How many float32 terms can be added in turn before their rounding shows."""


def row_products(lanes: jax.Array, matrix: jax.Array) -> jax.Array:
    """lanes·matrixᵀ. Leading axes are a batch."""
    count, batch = lanes.shape[-2], tuple(range(lanes.ndim - 2))
    if count > FEW_LANES or math.prod(matrix.shape[-2:]) < 1 << 14:
        return jax.lax.dot_general(lanes, matrix, (([lanes.ndim - 1],) * 2, (batch, batch)))
    # XLA repacks the right operand, so the matrix goes left.
    product = matmul(matrix, jax.lax.optimization_barrier(lanes.mT))
    return jax.lax.optimization_barrier(product.ravel()).reshape(product.shape).mT


def matmul(left: jax.Array, right: jax.Array) -> jax.Array:
    """left·right, where either may be a single vector.

    On a CPU, JAX 0.12 takes four times as long for that under "highest" as by the equal algorithm.
    """
    if 1 not in (left.shape[-2], right.shape[-1]):
        return left @ right
    bits = 8 * jnp.result_type(left, right).itemsize
    by_algorithm = functools.partial(jnp.matmul, precision=f"F{bits}_F{bits}_F{bits}")
    return jax.lax.platform_dependent(left, right, cpu=by_algorithm, default=jnp.matmul)


def product_in_runs(left: jax.Array, right: jax.Array, most_bytes: int) -> jax.Array:
    """left·right, as a sum of products over short runs of the shared axis.

    A GPU gives each entry of a result to one thread. Over many rows that leaves most of the card
    idle, and drifts by 1e-4 in float32.
    """
    rows, size = len(right), len(left) * right.shape[1] * right.dtype.itemsize
    runs = math.gcd(rows, 1 << (min(rows // RUN, most_bytes // size) // 2).bit_length())
    parts = left.reshape(len(left), runs, -1), right.reshape(runs, -1, right.shape[1])
    # The barrier keeps XLA from joining the runs again.
    return jax.lax.optimization_barrier(jnp.einsum("lbr,brn->bln", *parts)).sum(0)


def sum_in_runs(a: jax.Array) -> jax.Array:
    """Σ over the last axis, kept. One long float32 sum of like terms would drift by 1e-5."""
    if a.shape[-1] <= 1024 or a.dtype == jnp.float64:
        return a.sum(-1, keepdims=True)
    runs = a.reshape(*a.shape[:-1], -1, math.gcd(a.shape[-1], RUN)).sum(-1)
    return jax.lax.optimization_barrier(runs).sum(-1, keepdims=True)


def diagonal_of(a: Array) -> Array:
    """As a slice, which fuses. `jnp.diagonal` compiles a gather and its indices."""
    return a.ravel()[:: len(a) + 1]


def with_diagonal(a: Array, diagonal: Array) -> Array:
    xp = a.__array_namespace__()
    return xp.where(xp.eye(len(a), dtype=bool), diagonal, a)


def lower_panels(a: jax.Array) -> list[list[jax.Array]]:
    """The panels of a·aᵀ on and below the diagonal. They are smaller to add up than the whole."""
    size = len(a)
    # Without the barriers XLA folds a transpose into the product, which then runs at half speed.
    if size < _PANEL:
        # A small result is not split among cores. A batch of them is, unless fused with its sum.
        runs = math.gcd(a.shape[1], 1 << (a.shape[1] // 512).bit_length())
        batch = jax.lax.optimization_barrier(a.T.reshape(runs, -1, size))
        return [[jax.lax.optimization_barrier(jnp.einsum("bri,brj->bij", batch, batch)).sum(0)]]
    count = max(min(4, size // _PANEL), 2)
    edges = [size * i // count // 8 * 8 for i in range(count)] + [size]
    panels = jax.lax.optimization_barrier([a[i:j] for i, j in itertools.pairwise(edges)])
    return [[panels[i] @ panels[j].T for j in range(i + 1)] for i in range(count)]


def mirrored(lower: list[list[jax.Array]]) -> jax.Array:
    """The symmetric matrix with these `lower_panels`."""
    places = range(len(lower))
    return jnp.block([[lower[i][j] if j <= i else lower[j][i].T for j in places] for i in places])
