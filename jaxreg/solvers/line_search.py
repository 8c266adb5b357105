"""A search for a step that meets the strong Wolfe conditions, taken one trial at a time.

It has no loop of its own, so under `vmap` no fit waits for another's search, and Python can drive
it with a cost that JAX cannot trace.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.solvers.loop import Point, choose, dot, rounding

MAX_TRIALS = 20
SUFFICIENT_DECREASE = 1e-4
LOOSE = 0.9
"""The usual flatness for a quasi-Newton method, whose first trial is mostly good enough."""


class Trial(NamedTuple):
    """φ(t) = J(x + t·direction) and φ′(t) at one step length t."""

    step: jax.Array
    cost: jax.Array
    slope: jax.Array


class Search(NamedTuple):
    direction: jax.Array
    step: jax.Array
    """The length to try next."""
    origin: Trial
    short: Trial
    long: Trial
    """A good step lies between `short` and `long`, which is infinite until a trial overshoots."""
    trials: jax.Array


class Outcome(NamedTuple):
    accepted: jax.Array
    failed: jax.Array
    unbounded: jax.Array


def open_search(point: Point, direction: jax.Array) -> Search:
    # A broken direction becomes zero, which fails at once and never shows the cost a NaN.
    direction = jnp.where(jnp.isfinite(direction).all(), direction, 0)
    zero = jnp.zeros_like(point.cost)
    origin = Trial(zero, point.cost, dot(point.gradient, direction))
    beyond = origin._replace(step=zero + jnp.inf)
    return Search(direction, zero + 1, origin, origin, beyond, jnp.int32(0))


def narrow(search: Search, point: Point, flatness: float) -> tuple[Search, Outcome]:
    """Judge the trial at `point`, and choose the next. It wants |φ′(t)| ≤ flatness·|φ′(0)|."""
    origin, trial = (
        search.origin,
        Trial(search.step, point.cost, dot(point.gradient, search.direction)),
    )
    # Near the optimum the cost is flat to rounding while slopes are still accurate, so they decide.
    ceiling = origin.cost + SUFFICIENT_DECREASE * trial.step * origin.slope + rounding(origin.cost)
    low = point.finite & (trial.cost <= ceiling)
    # Noise in the slopes can put an exact search out of reach, so a long one settles for less.
    flat = abs(trial.slope) <= -origin.slope * jnp.where(search.trials < 8, flatness, LOOSE)
    last = (search.trials >= MAX_TRIALS) | ~(origin.slope < 0)
    lower = point.finite & (trial.cost < origin.cost - rounding(origin.cost))
    accepted = jnp.where(last, lower, low & flat)

    falling = low & (trial.slope < 0)
    short, long = choose(falling, (trial, search.long), (search.short, trial))
    bracketed = jnp.isfinite(long.step)
    step = jnp.where(bracketed, _interpolate(short, long), _extrapolate(search.short, trial))
    # The last trial returns to the longest safe step, which is taken if it gains anything.
    trials = search.trials + 1
    step = jnp.where(trials >= MAX_TRIALS, short.step, step)

    endless = last & lower & ~bracketed & (trial.slope <= origin.slope)
    outcome = Outcome(accepted, last & ~accepted, endless | (trial.cost == -jnp.inf))
    return Search(search.direction, step, origin, short, long, trials), outcome


def _extrapolate(before: Trial, trial: Trial) -> jax.Array:
    """Where the slope would reach zero if it kept rising at the same rate."""
    rise = trial.slope - before.slope
    root = trial.step - trial.slope * (trial.step - before.step) / rise
    return jnp.minimum(jnp.where(rise > 0, root, jnp.inf), 20 * trial.step)


def _interpolate(short: Trial, long: Trial) -> jax.Array:
    """The minimum of the cubic through both ends, kept inside the bracket."""
    width, change = long.step - short.step, long.cost - short.cost
    # In units of the slope at `short` the cubic is −u + b·u² + c·u³ for u from 0 to 1.
    end_slope = long.slope / -short.slope
    mean_slope = change / (width * -short.slope)
    # With no usable change in cost, the slopes alone define a parabola.
    noisy = (abs(change) <= rounding(short.cost)) & (end_slope > 0)
    mean_slope = jnp.where(noisy, (end_slope - 1) / 2, mean_slope)
    b, c = 3 * mean_slope + 2 - end_slope, end_slope - 1 - 2 * mean_slope
    u = 1 / (b + jnp.sqrt(b * b + 3 * c))
    # A first guess can be too long by orders of magnitude; later ones must shrink the bracket.
    least = jnp.where(short.step == 0, 1e-3, 0.1)
    return short.step + width * jnp.where(jnp.isfinite(u), jnp.clip(u, least, 0.9), 0.1)
