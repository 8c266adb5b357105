"""The derivative of a minimiser with respect to whatever its cost depends on.

JAX cannot reverse a `while_loop`, and in forward mode it differentiates the steps, which gives 0
from a start at the optimum. At a minimum ∇J(x) = 0, and so dx = −H⁻¹ d∇J.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg.solvers.loop import Evaluate, Point
from jaxreg.solvers.solution import Solution

EvaluateWith = Callable[[list[jax.Array], jax.Array], Point]


def differentiable(
    run: Callable[[Evaluate], Solution], evaluate: Evaluate, x0: jax.Array
) -> Solution:
    """`run(evaluate)` with the derivative of the exact minimiser, or NaN if it did not converge."""
    # Tracing lists every array the cost reads, those in `args` and those it closes over alike.
    traced = jax.make_jaxpr(evaluate)(x0)
    program, inputs = traced.jaxpr, list(traced.consts)

    def evaluate_with(inputs: list[jax.Array], x: jax.Array) -> Point:
        return Point(*jax.core.eval_jaxpr(program, inputs, x))

    solution = run(functools.partial(evaluate_with, jax.lax.stop_gradient(inputs)))
    x, cost = _attach(evaluate_with, inputs, solution.theta, solution.cost, solution.converged)
    return solution._replace(theta=x, cost=cost)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _attach(
    evaluate: EvaluateWith,
    inputs: list[jax.Array],
    x: jax.Array,
    cost: jax.Array,
    converged: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    return x, cost


@_attach.defjvp
def _attach_jvp(evaluate: EvaluateWith, primals: Any, tangents: Any) -> Any:
    inputs, *_, converged = primals
    x, cost = _attach(evaluate, *primals)
    _, change = jax.jvp(lambda inputs: evaluate(inputs, x), (inputs,), (tangents[0],))
    hessian = jax.jacrev(lambda x: evaluate(inputs, x).gradient)(x)
    # An unconverged fit's Hessian may be singular, which would spread NaN to the fits beside it.
    hessian = jnp.where(converged, hessian, jnp.eye(x.size, dtype=x.dtype))
    dx = -jnp.linalg.solve(hessian, change.gradient)
    return (x, cost), (nan_unless(converged, dx), nan_unless(converged, change.cost))


def nan_unless(valid: jax.Array, tangent: jax.Array) -> jax.Array:
    """NaN for an invalid derivative, unless reverse mode finds that nothing uses it."""
    # Posing as a linear solve is the way to give forward and reverse mode a rule each.
    return jax.lax.custom_linear_solve(
        lambda t: t,
        tangent,
        solve=lambda _, t: jnp.where(valid, t, jnp.nan),
        transpose_solve=lambda _, t: jnp.where(valid | (t == 0), t, jnp.nan),
    )
