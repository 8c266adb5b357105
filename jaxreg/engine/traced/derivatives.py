"""The derivatives of a block of fits, by the implicit function theorem: du = −H⁻¹ d∇J."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from jaxreg.engine.lanes import evaluate
from jaxreg.engine.plan import Plan, even_block
from jaxreg.engine.traced.copying import in_one_chunk
from jaxreg.engine.traced.fits import Objective
from jaxreg.engine.traced.hessian import solve_hessians
from jaxreg.engine.traced.wide import Reduction
from jaxreg.objective.families import Family
from jaxreg.solvers.implicit import nan_unless


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def attach(
    plan: Plan,
    objective: Objective,
    reduction: Reduction | None,
    u: jax.Array,
    cost: jax.Array,
    converged: jax.Array,
    tol: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """u and the cost as they are, with the derivatives of the objective's exact minimum."""
    return u, cost


def _attach_jvp(plan: Plan, primals: Any, tangents: Any) -> Any:
    objective, reduction, *_, converged, tol = primals
    u, cost = attach(plan, *primals)

    def times(v: jax.Array) -> jax.Array:
        image = jax.jvp(lambda u: _evaluate(objective, u, plan.family)[1], (u,), (v,))[1]
        return jnp.where(converged, image, v)

    def solve(_: Any, b: jax.Array) -> jax.Array:
        # In reverse mode each device may hold its own part of b, and the parts are added later.
        b = objective.design.total(b, jax.lax.pmean)
        at = u if reduction is None else reduction.project(u)
        inner = functools.partial(
            solve_hessians, objective.reduced(reduction), at, tol=tol, plan=plan
        )
        # An unconverged fit's Hessian may be singular, so it is left out.
        wanted = jnp.where(converged, b, 0)
        x = (
            inner(wanted)
            if reduction is None
            else reduction.invert(inner, wanted, objective.lanes.lam)
        )
        return jnp.where(converged, x, b)

    # The rule is traced after `solve` has returned, and so outside its choice of precision.
    with jax.default_matmul_precision("highest"):
        cost_change, gradient_change = _change(objective, tangents[0], u, plan.family)
        change = -jax.lax.custom_linear_solve(times, gradient_change, solve, symmetric=True)
        return (u, cost), (nan_unless(converged, change), nan_unless(converged, cost_change))


attach.defjvp(_attach_jvp, symbolic_zeros=True)


def _change(objective: Objective, tangent: Objective, u: jax.Array, family: Family) -> Any:
    """Of the cost and gradient at a fixed u. Inputs that stay put, X above all, cost nothing."""
    leaves, structure = jax.tree.flatten(objective)
    moving = {
        i: leaf
        for i, leaf in enumerate(jax.tree.leaves(tangent))
        if not isinstance(leaf, SymbolicZero)
    }

    def at(moved: dict[int, jax.Array]) -> tuple[jax.Array, jax.Array]:
        merged = [moved.get(i, leaf) for i, leaf in enumerate(leaves)]
        return _evaluate(jax.tree.unflatten(structure, merged), u, family)

    return jax.jvp(at, ({i: leaves[i] for i in moving},), (moving,))[1]


def _evaluate(objective: Objective, u: jax.Array, family: Family) -> tuple[jax.Array, jax.Array]:
    """`evaluate` in a form that can be reversed, with a bounded number of margins alive."""
    design, rows, lanes = objective
    count, outputs = lanes.lam.shape
    per_lam = (
        8
        * outputs
        * design.dtype.itemsize
        * (design.matrix.size if design.sparse else design.height)
    )
    size = even_block(count, design.layout.block_bytes // per_lam)

    def some(part: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        lam, u = part
        return evaluate(in_one_chunk(design), rows, lanes._replace(lam=lam), u, family)

    if size == count:
        return jax.checkpoint(some)((lanes.lam, u))
    index = (jnp.arange(count + -count % size) % count).reshape(-1, size)
    parts = jax.lax.map(jax.checkpoint(some), (lanes.lam[index], u[0, index][:, None]))
    cost, gradient = (a.reshape(1, -1, *a.shape[3:])[:, :count] for a in parts)
    return cost, gradient
