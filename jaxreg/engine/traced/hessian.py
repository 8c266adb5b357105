"""Solve each fit's Hessian system by conjugate gradients, with the path's preconditioners."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.engine.columns import column_extents
from jaxreg.engine.lanes import centred, evaluate, lane_sum
from jaxreg.engine.plan import Plan
from jaxreg.engine.preconditioner import Preconditioner, rebuild, unbuilt
from jaxreg.engine.traced.fits import Objective
from jaxreg.engine.waves import schedule
from jaxreg.objective.families import Family

Operator = Callable[[jax.Array], jax.Array]

_MOST_STEPS = 5000


def solve_hessians(
    objective: Objective, u: jax.Array, b: jax.Array, tol: jax.Array, plan: Plan
) -> jax.Array:
    """H⁻¹b in every lane, where H is the Hessian at u. A lane in which b is 0 costs no step."""
    design, rows, lanes = objective
    family = plan.family
    reach = column_extents(design, rows.weights[0] > 0)
    extent = reach.at[0].set(0)

    def advance(state: Any, members: Any) -> tuple[Any, None]:
        x, preconditioner = state
        wave, at = lanes._replace(lam=lanes.lam[members]), u[:, members]
        stale = _is_stale(preconditioner, wave.lam, plan)
        wanting = jnp.broadcast_to(stale, lane_sum(family, at).shape[:-1])
        preconditioner = rebuild(design, rows, wave, extent, preconditioner, at, wanting, plan)

        def gradient(u: jax.Array) -> jax.Array:
            return evaluate(design, rows, wave, u, family)[1]

        def allowed(a: jax.Array) -> jax.Array:
            # An empty, unpenalised column stays at 0.
            return centred(family, jnp.where((reach > 0) | (wave.ridge > 0), a, 0))

        solved = conjugate_gradients(
            lambda v: allowed(jax.jvp(gradient, (at,), (v,))[1]),
            lambda r: allowed(preconditioner.spectrum.solve(r, wave.lam)),
            allowed(b[:, members]),
            tol,
            family,
        )
        return (x.at[:, members].set(solved), preconditioner), None

    members = schedule(len(lanes.lam), plan.width).members
    # Stale rather than unbuilt: unlike at the start of a path, each output needs its own Hessian.
    empty = unbuilt(plan, design.width, design.dtype)
    spectrum = empty.spectrum._replace(lam=empty.spectrum.lam + jnp.inf)
    stale = empty._replace(spectrum=spectrum, age=jnp.zeros_like(empty.age))
    return jax.lax.scan(advance, (jnp.zeros_like(b), stale), members)[0][0]


def _is_stale(preconditioner: Preconditioner, lam: jax.Array, plan: Plan) -> jax.Array:
    """Depends on no right-hand side, so that the columns of a Jacobian share their Hessians."""
    if not plan.family.quadratic:
        return jnp.array(True)
    reach = 100 if plan.exact else 3
    return reach * lam.min() < preconditioner.spectrum.lam.max()


class _Search(NamedTuple):
    x: jax.Array
    residual: jax.Array
    direction: jax.Array
    size: jax.Array
    """rᵀM⁻¹r: with a good preconditioner M, the square of the error in H's own norm."""
    running: jax.Array
    steps: jax.Array


def conjugate_gradients(
    times: Operator, precondition: Operator, b: jax.Array, tol: jax.Array, family: Family
) -> jax.Array:
    """The solution, or NaN in a lane that has none to be found."""

    def dot(a: jax.Array, b: jax.Array) -> jax.Array:
        return lane_sum(family, a * b)

    def advance(old: _Search) -> _Search:
        image = times(old.direction)
        curvature = dot(old.direction, image)
        running = old.running & (curvature > 0)
        length = jnp.where(running, old.size / curvature, 0)
        residual = old.residual - length * image
        preconditioned = precondition(residual)
        size = jnp.where(running, dot(residual, preconditioned), old.size)
        running &= size > goal * initial
        direction = jnp.where(running, preconditioned + size / old.size * old.direction, 0)
        x = old.x + length * old.direction
        return _Search(x, residual, direction, size, running, old.steps + 1)

    # A fit's coefficients are good to √tol, so this adds no error that would show.
    goal = jnp.maximum(tol**1.5, jnp.finfo(b.dtype).eps ** 2)
    unit = lane_sum(family, abs(b))  # keeps squares of tiny or huge tangents in range
    b = b / jnp.where(unit > 0, unit, 1)
    direction = precondition(b)
    initial = dot(b, direction)
    first = _Search(jnp.zeros_like(b), b, direction, initial, initial > 0, jnp.int32(0))
    last = jax.lax.while_loop(lambda s: s.running.any() & (s.steps < _MOST_STEPS), advance, first)
    solved = (last.size <= jnp.maximum(tol, goal) * initial) | (unit == 0)
    return jnp.where(solved, last.x * unit, jnp.nan)
