"""The cost and gradient of a block of lanes.

Coefficients are (folds, λ, outputs, width). A number per lane is (folds, λ, outputs, 1), with
outputs of length 1 where the family couples them. The engine's costs are m·J: sums, not means.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.engine.design import Design, Rows
from jaxreg.engine.products import sum_in_runs
from jaxreg.objective.families import Array, Family


class Lanes(NamedTuple):
    """What tells the lanes of a block apart, besides their rows."""

    lam: Array
    """(λ, outputs)."""
    penalty: Array
    """(folds, width): the factor of each coefficient's square."""
    outputs: Array
    """(outputs,): the class that each output stands for."""

    @property
    def ridge(self) -> Array:
        """λ·p for every coefficient of every lane."""
        ridge = self.lam[:, :, None] * self.penalty[:, None, None]
        return ridge.__array_namespace__().minimum(ridge, _largest_ridge(ridge.dtype))

    @property
    def capped(self) -> jax.Array:
        """Where `ridge` may be less than was asked for: it or λ is as large as the dtype allows."""
        dtype = self.penalty.dtype
        return (self.ridge >= _largest_ridge(dtype)) | (
            self.lam[:, :, None] >= jnp.finfo(dtype).max
        )


def _largest_ridge(dtype: jnp.dtype) -> Array:
    return jnp.finfo(dtype).max ** 0.8


def lane_axes(family: Family) -> tuple[int, ...]:
    """The axes of a coefficient array that lie within one lane."""
    return (-2, -1) if family.coupled else (-1,)


def lane_sum(family: Family, a: Array) -> Array:
    return a.sum(lane_axes(family), keepdims=True)


def centred(family: Family, a: jax.Array) -> jax.Array:
    """Adding a constant to coupled outputs changes no probability, and the penalty prefers 0."""
    return a - a.mean(-2, keepdims=True) if family.coupled else a


def margins(design: Design, rows: Rows, u: jax.Array) -> jax.Array:
    z = design.times(u)
    return z if rows.offset is None else z + rows.offset


def evaluate(
    design: Design, rows: Rows, lanes: Lanes, u: jax.Array, family: Family
) -> tuple[jax.Array, jax.Array]:
    """Each lane's cost and gradient, in one pass over X."""

    def part(chunk: Design, rows: Rows) -> tuple[jax.Array, jax.Array]:
        y, weights = rows.y(lanes.outputs), rows.weights[:, None, None]
        loss, pull_back = jax.vjp(lambda z: family.loss(z, y), margins(chunk, rows, u))
        (slope,) = pull_back(jnp.broadcast_to(weights, loss.shape))
        return sum_in_runs(weights * loss), chunk.back(slope)

    return penalised(lanes, u, family, *design.sum_rows(part, rows, u.size // u.shape[-1]))


def penalised(
    lanes: Lanes, u: Array, family: Family, loss: Array, gradient: Array
) -> tuple[Array, Array]:
    pull = lanes.ridge * u
    return loss + lane_sum(family, pull * u) / 2, gradient + pull


def row_curvature(
    chunk: Design, rows: Rows, outputs: jax.Array, u: jax.Array, family: Family, pooled: bool
) -> jax.Array:
    """w·∂²ℓ/∂z² at u (folds, outputs, width), as (folds, outputs, rows), or pooled over outputs."""
    if family.quadratic and pooled:
        return rows.weights[:, None]
    curvature = family.curvature(margins(chunk, rows, u), rows.y(outputs))
    # Where every margin is saturated, this floor still gives a direction to search along.
    curvature = jnp.maximum(curvature, 1e-22)
    return rows.weights[:, None] * (curvature.mean(1, keepdims=True) if pooled else curvature)
