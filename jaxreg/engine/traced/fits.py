"""A block of outputs at every λ: the waves of a path, as one `scan`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.engine.columns import Penalty
from jaxreg.engine.design import Design, Rows
from jaxreg.engine.lanes import Lanes, evaluate
from jaxreg.engine.path import Limits
from jaxreg.engine.plan import Plan
from jaxreg.engine.traced import steps
from jaxreg.engine.traced.wide import Reduction
from jaxreg.engine.waves import Waves, schedule, start_weights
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


def waves_of(count: int, width: int, stride: int) -> Waves:
    # JAX ties a 64-bit NumPy array to the x64 mode that first used it, and schedules are cached.
    return Waves(*(a.astype("int32") for a in schedule(count, width, stride)))


def fit_path(
    objective: Objective,
    reduction: Reduction | None,
    start: jax.Array | None,
    intercept: bool,
    limits: Limits,
    plan: Plan,
) -> Fits:
    """Fit from `start` if there is one, and otherwise each wave from the fits before it."""
    design, rows, lanes = objective.reduced(reduction)
    penalty = Penalty(lanes.penalty[0], None, intercept)
    leverage, block, preconditioner = steps.begin(design, rows, penalty, lanes.outputs, plan=plan)
    rows = rows._replace(leverage=leverage)
    waves = waves_of(len(lanes.lam), plan.width, plan.stride)
    # At λ = 0 nothing else holds the coefficient of an empty column at 0.
    filled = block.extent.at[0].set(intercept) > 0
    mixes = None
    if start is not None:
        start = jnp.where(filled, start if reduction is None else reduction.project(start), 0)
    else:
        start = jnp.repeat(block.null, len(lanes.lam), 1)
        if len(waves.members) > 1:
            lams = lanes.lam[:, 0]
            mixes = start_weights(lams[waves.members], lams[waves.neighbours], limits.aim)

    def advance(state: Any, wave: Any) -> tuple[Any, None]:
        (path, preconditioner), (members, neighbours, mix) = state, wave
        if mix is None:
            start = path.u[:, members]
        else:
            start = jnp.einsum("wj,fjkn->fwkn", mix, path.u[:, neighbours])
        fits, preconditioner = steps.solve_wave(
            design, rows, preconditioner, block, lanes.lam[members], start, limits, plan=plan
        )
        new = Fits(jnp.where(filled, fits.u, 0), fits.cost, fits.status, fits.iterations)
        path = jax.tree.map(lambda whole, part: whole.at[:, members].set(part), path, new)
        return (path, preconditioner), None

    shape = 1, len(lanes.lam), 1 if plan.family.coupled else plan.outputs, 1
    count = jnp.zeros(shape, jnp.int32)
    empty = Fits(start, jnp.zeros(shape, design.dtype), count, count)
    (path, _), _ = jax.lax.scan(advance, (empty, preconditioner), (*waves, mixes))
    if reduction is None:
        return path

    u = reduction.lift(path.u)
    lost = reduction.rounding_cost(rows, lanes, path.u, u, plan.family)
    exact_fit = plan.family.quadratic * (16 * jnp.finfo(u.dtype).eps) ** 2 * block.zero_cost
    short = (path.status == Status.CONVERGED) & ~(lost <= limits.tol * path.cost / 2 + exact_fit)
    status = jnp.where(short, jnp.int32(Status.STALLED), path.status)
    return Fits(u, evaluate(*objective, u, plan.family)[0], status, path.iterations)
