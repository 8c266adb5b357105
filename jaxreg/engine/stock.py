"""`method="lbfgs"` and `"bfgs"`: `minimize` on each lane, in preconditioned coordinates."""

import jax
import jax.numpy as jnp

from jaxreg.engine.design import Design, Rows
from jaxreg.engine.lanes import Lanes, evaluate, lane_sum
from jaxreg.engine.plan import Plan
from jaxreg.engine.preconditioner import Preconditioner, rebuild
from jaxreg.engine.spectrum import Spectrum
from jaxreg.engine.stopping import Goal
from jaxreg.solvers.minimize import minimize


def run_stock(
    design: Design,
    rows: Rows,
    lanes: Lanes,
    goal: Goal,
    start: jax.Array,
    preconditioner: Preconditioner,
    plan: Plan,
) -> tuple[jax.Array, jax.Array, Preconditioner]:
    """The coefficients that the method reaches, and its steps. The engine then judges them."""
    family = plan.family
    every = jnp.ones(lane_sum(family, start).shape[:-1], bool)
    preconditioner = rebuild(design, rows, lanes, goal.extent, preconditioner, start, every, plan)

    def one_lane(fold: jax.Array, member: jax.Array, output: jax.Array) -> tuple[jax.Array, ...]:
        def of_fold(a: jax.Array) -> jax.Array:
            return a[fold][None]

        def of_output(a: jax.Array, axis: int = 0) -> jax.Array:
            whole = family.coupled or a.shape[axis] == 1
            return a if whole else a.take(output[None], axis)

        targets = rows.targets if rows.targets.ndim == 1 else of_output(rows.targets)
        own_rows = Rows(of_fold(rows.weights), targets, jax.tree.map(of_output, rows.offset))
        lam = of_output(lanes.lam[member][None], 1)
        own = Lanes(lam, of_fold(lanes.penalty), of_output(lanes.outputs))
        spectrum: Spectrum = jax.tree.map(
            lambda a: of_output(of_fold(a), 1), preconditioner.spectrum
        )
        origin = of_output(start[fold, member])[None, None]
        # With the cost near 1 and its Hessian near I, the gradient's square is the relative gap.
        first = evaluate(design, own_rows, own, origin, family)[0].sum()
        scale = first + jnp.finfo(first.dtype).eps * goal.zero_cost.max()

        def position(v: jax.Array) -> jax.Array:
            return origin + spectrum.leave(v * jnp.sqrt(scale * spectrum.filters(lam)))

        @jax.custom_jvp
        def cost(u: jax.Array) -> jax.Array:
            return evaluate(design, own_rows, own, u, family)[0].sum()

        @cost.defjvp
        def _(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
            value, gradient = evaluate(design, own_rows, own, primals[0], family)
            return value.sum(), (gradient * tangents[0]).sum()

        solution = minimize(
            lambda v: cost(position(v)) / scale,
            jnp.zeros_like(origin),
            method=plan.method,
            gtol=jnp.sqrt(goal.tol / origin.size) / 10,
            max_iter=jnp.where(of_output(goal.skip[fold, 0]).all(), 0, goal.max_iter // 2),
        )
        return position(solution.theta)[0, 0], solution.iterations

    indices = (index.ravel() for index in jnp.indices(every.shape))
    u, iterations = jax.vmap(one_lane)(*indices)
    return u.reshape(start.shape), iterations.reshape(*every.shape, 1), preconditioner
