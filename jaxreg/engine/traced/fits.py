"""A block of outputs at every λ: the waves of a path, as one `scan`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.engine.columns import Penalty
from jaxreg.engine.design import Design, Rows
from jaxreg.engine.lanes import Lanes, evaluate, lane_sum
from jaxreg.engine.path import Limits
from jaxreg.engine.plan import Plan
from jaxreg.engine.traced import steps
from jaxreg.engine.traced.wide import Reduction
from jaxreg.engine.waves import carry_no_optimum, schedule, start_weights
from jaxreg.solvers.solution import Status


class Objective(NamedTuple):
    """All that the costs of a block depend on. There is one fold, and λ descends."""

    design: Design
    rows: Rows
    lanes: Lanes

    def reduced(self, reduction: Reduction | None) -> "Objective":
        if reduction is None:
            return self
        lanes = self.lanes._replace(penalty=reduction.penalty[None])
        return Objective(reduction.design, self.rows, lanes)


class Fits(NamedTuple):
    """With the axes of `lanes.py`: (1, λ, outputs, width), and a number per lane."""

    u: jax.Array
    cost: jax.Array
    status: jax.Array
    iterations: jax.Array


def fit_path(
    objective: Objective,
    reduction: Reduction | None,
    theta0: jax.Array | None,
    intercept: bool,
    limits: Limits,
    plan: Plan,
) -> Fits:
    """Fit from `theta0`, in the design's coordinates, or else each wave from the fits before it."""
    design, rows, lanes = objective.reduced(reduction)
    penalty = Penalty(lanes.penalty[0], None, intercept)
    block, preconditioner = steps.begin(design, rows, penalty, lanes.outputs, plan=plan)
    waves = schedule(len(lanes.lam), plan.width)
    first, mixes = jnp.repeat(block.null, len(lanes.lam), 1), None
    if theta0 is not None:
        first = jnp.where(
            block.filled, theta0 if reduction is None else reduction.project(theta0), 0
        )
    elif len(waves.members) > 1:
        lams = lanes.lam[:, 0]
        mixes = start_weights(lams[waves.members], lams[waves.neighbours], limits.aim)

    def advance(state: Any, wave: Any) -> tuple[Any, None]:
        (path, preconditioner), (members, neighbours, mix) = state, wave
        lam, start = lanes.lam[members], path.u[:, members]
        if mix is not None:
            start = jnp.einsum("wj,fjkn->fwkn", mix, path.u[:, neighbours])
        if theta0 is not None:
            # From a start that is worse than none, every margin may be too large to have curvature.
            cost, _ = evaluate(design, rows, lanes._replace(lam=lam), start, plan.family)
            start = jnp.where(cost <= block.zero_cost, start, block.null)
        fits, preconditioner = steps.solve_wave(
            design, rows, preconditioner, block, lam, start, limits, plan=plan
        )
        new = Fits(fits.u, fits.cost, fits.status, fits.iterations)
        path = jax.tree.map(lambda whole, part: whole.at[:, members].set(part), path, new)
        return (path, preconditioner), None

    shape = 1, len(lanes.lam), 1 if plan.family.coupled else plan.outputs, 1
    count = jnp.zeros(shape, jnp.int32)
    empty = Fits(first, jnp.zeros(shape, design.dtype), count, count)
    (path, _), _ = jax.lax.scan(advance, (empty, preconditioner), (*waves, mixes))
    path = path._replace(status=carry_no_optimum(path.status))

    # The front door would finish these fits in float64. Here they can only be reported.
    precision = jnp.finfo(design.dtype)
    underflows = jnp.maximum(block.extent**2, lanes.ridge) < precision.tiny**0.7
    short = lane_sum(plan.family, underflows & (block.extent > 0)) > 0
    if reduction is not None:
        u = reduction.lift(path.u)
        lost = reduction.rounding_cost(rows, lanes, path.u, u, plan.family)
        exact_fit = plan.family.quadratic * (16 * precision.eps) ** 2 * block.zero_cost
        short |= ~(lost <= limits.tol * path.cost / 2 + exact_fit)
        path = path._replace(u=u, cost=evaluate(*objective, u, plan.family)[0])
    short &= path.status == Status.CONVERGED
    return path._replace(status=jnp.where(short, jnp.int32(Status.STALLED), path.status))
