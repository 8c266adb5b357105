"""Wide data under trace: the row space, beside a fixed number of kept columns."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from jaxreg.engine.columns import column_squares
from jaxreg.engine.design import Design, Rows
from jaxreg.engine.lanes import Lanes, lane_sum, margins
from jaxreg.engine.plan import LARGEST_FACTOR
from jaxreg.engine.row_space import RowSpace, column_weights, reduced_penalty
from jaxreg.engine.spectrum import reciprocal
from jaxreg.engine.traced import steps
from jaxreg.objective.families import Family


class Reduction(NamedTuple):
    """The same problem in fewer columns. Coefficients and gradients are (..., width)."""

    whole: Design
    design: Design
    penalty: jax.Array
    space: RowSpace
    complete: jax.Array
    """Whether all unpenalised columns were kept. The row space cannot stand in for one."""

    def lift(self, u: jax.Array) -> jax.Array:
        """Reduced coefficients as those of the whole design."""
        lifted = steps.expand(self.whole, None, self.space, u.reshape(-1, u.shape[-1]))
        return lifted.reshape(*u.shape[:-1], -1)

    def lower(self, g: jax.Array) -> jax.Array:
        """The transpose of `lift`: a gradient in the reduced coordinates."""
        return self._join(g, g * self.space.spread)

    def project(self, u: jax.Array) -> jax.Array:
        """The reduced coefficients that have the same margins."""
        return self._join(u, jnp.where(self.space.spread > 0, u, 0))

    def _join(self, direct: jax.Array, others: jax.Array) -> jax.Array:
        z = self.whole.times(others.reshape(-1, others.shape[-1])) * reciprocal(self.space.norms)
        inside = solve_triangular(self.space.lower, z.T, lower=True).T
        return jnp.concatenate(
            [direct[..., self.space.kept], inside.reshape(*others.shape[:-1], -1)], -1
        )

    def invert(
        self, solve: Callable[[jax.Array], jax.Array], g: jax.Array, lam: jax.Array
    ) -> jax.Array:
        """H⁻¹g, given the reduced Hessian's `solve`. Outside the row space, H is λP."""
        in_rows = jnp.arange(self.design.width) >= self.space.kept.size
        lowered = self.lower(g)
        outside = g * self.space.spread - self.lift(jnp.where(in_rows, lowered, 0))
        outside *= reciprocal(lam)[..., None]
        # What rounding left of it in the row space has grown by 1/λ, so project once more.
        return outside + self.lift(solve(lowered) - self.project(outside))

    def rounding_cost(
        self, rows: Rows, lanes: Lanes, u: jax.Array, lifted: jax.Array, family: Family
    ) -> jax.Array:
        """How much the lifted fits can lose, since rounding makes their margins differ."""
        z = margins(self.design, rows, u)
        error = margins(self.whole, rows, lifted) - z
        curvature = rows.weights[0] * family.curvature(z, rows.y(lanes.outputs))
        return jnp.where(self.complete, lane_sum(family, curvature * error**2) / 2, jnp.inf)


def reduction_of(design: Design, penalty: jax.Array) -> Reduction | None:
    """None unless X is dense, on one device, and much wider than the reduced design."""
    height = design.height
    if (
        design.sparse
        or design.layout.axes
        or design.width < 3 * height
        or 2 * height > LARGEST_FACTOR
    ):
        return None
    # How many columns are free or huge is not known yet. More than the rows could not be fitted.
    weight = column_weights(column_squares(design, jnp.ones(height, design.dtype)), penalty)
    heaviest, kept = jax.lax.top_k(weight[1:], height)
    kept = jnp.concatenate([jnp.zeros(1, kept.dtype), kept[:-1] + 1])
    reduced, space = steps.reduce(design, None, penalty, kept)
    penalty = reduced_penalty(penalty, kept, height)
    return Reduction(design, reduced, penalty, space, heaviest[-1] < jnp.inf)
