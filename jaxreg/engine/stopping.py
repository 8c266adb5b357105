"""When a lane stops, with which status, and when it asks for a new preconditioner.

The Newton decrement estimates the distance to the optimal cost, but only as well as the
preconditioner matches the Hessian. So a lane converges when the decrement is small and one of two
things vouches for it: the Hessian was taken nearby, or the bound |g|²/2λ is small as well.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.engine.conjugate import Direction
from jaxreg.engine.lanes import Lanes, lane_axes, lane_sum
from jaxreg.engine.plan import Plan
from jaxreg.engine.preconditioner import Preconditioner
from jaxreg.engine.spectrum import reciprocal
from jaxreg.solvers.solution import Status

RUNNING = -1
IDLE_STEPS = 60
"""A lane whose preconditioner is not faithful stalls after at least this many without progress."""

_SAFETY = 10
"""How far the decrement may under-report, with a Hessian from nearby."""
_BOUND_SLACK = 100
"""How far |g|²/2λ may exceed the tolerance, with a full Hessian from farther away."""
_BLURRED = 0.01
"""The rounding error in a Hessian's flattest direction, as a share of it, that may hide another."""
_NEARBY = 2.0
"""A column that moves no margin by more than this changes no curvature by more than e²."""
_SETTLED = 0.05
"""Along a separating direction each Newton step moves some margin by about 1."""


class Goal(NamedTuple):
    tol: jax.Array
    """The relative distance to the optimal cost that counts as converged."""
    aim: jax.Array
    """A tighter distance, to go on to while progress lasts."""
    max_iter: jax.Array
    extent: jax.Array
    """(width,): each slope's largest effect on a margin, per unit. 0 for the intercept."""
    zero_cost: jax.Array
    """(folds, 1, outputs or 1, 1): the cost at θ = 0, as a scale for rounding errors."""
    skip: jax.Array
    """Like `zero_cost`: lanes that keep their start, because they have no optimum."""


class Watch(NamedTuple):
    """One number per lane each."""

    status: jax.Array
    iterations: jax.Array
    wanting: jax.Array
    inflation: jax.Array
    best_cost: jax.Array
    best_decrement: jax.Array
    idle: jax.Array
    """Steps in a row that lowered neither of the two above."""
    escaping: jax.Array
    """Steps in a row that gained next to nothing, yet moved an unpenalised slope far."""


def per_lane(plan: Plan, per_group: jax.Array) -> jax.Array:
    """Spread a number per (fold, output) over its lanes."""
    spread = per_group[:, None, :, None]
    return spread.max(2, keepdims=True) if plan.family.coupled else spread


def start_watch(zero: jax.Array, goal: Goal, preconditioner: Preconditioner, plan: Plan) -> Watch:
    count = jnp.zeros(zero.shape, jnp.int32)
    age = per_lane(plan, preconditioner.age) + count
    # A new diagonal costs under two steps, and at the start of a wave it interrupts no search.
    wanting = (age < 0) | (age >= 16) & (not plan.dense)
    infinity = zero + jnp.inf
    return Watch(count + RUNNING, count - 1, wanting, zero, infinity, infinity, count, count)


class _Trust(NamedTuple):
    """How well the preconditioner can be expected to match each lane's Hessian."""

    stale: jax.Array
    """Whether a new one would be noticeably better."""
    doubt: jax.Array
    """How far it may overstate the curvature, because the lane has moved since it was built."""
    blur: jax.Array
    """The same, because rounding hid the flattest directions when it was factorised."""
    overstated: jax.Array
    """Like `doubt`, for each column alone."""
    missed: jax.Array
    """How much of the gap a step may leave in a direction whose curvature has since fallen."""
    inflation: jax.Array
    """At the lane's own λ."""


def _lane_max(plan: Plan, a: jax.Array) -> jax.Array:
    return a.max(lane_axes(plan.family), keepdims=True)


def _reach(step: jax.Array, goal: Goal, plan: Plan) -> jax.Array:
    """How far each coefficient's step moves some margin, where that changes the curvature."""
    return jnp.abs(step) * goal.extent * (not plan.family.quadratic)


def is_short(step: jax.Array, goal: Goal, plan: Plan) -> jax.Array:
    """Whether the cost is about quadratic along a step, so that its outcome is known untried."""
    return _lane_max(plan, _reach(step, goal, plan)) <= 6 * _SETTLED


def _trust(
    goal: Goal, lanes: Lanes, preconditioner: Preconditioner, u: jax.Array, plan: Plan
) -> _Trust:
    spectrum, eps = preconditioner.spectrum, jnp.finfo(u.dtype).eps
    diagonal = spectrum.diagonal[:, None]
    moved = (u - preconditioner.anchor[:, None]) * (not plan.family.quadratic)
    borrowed = per_lane(plan, preconditioner.borrowed)
    # A margin that moves by d changes its row's curvature by at most eᵈ. Between coupled
    # classes, d is how far two margins move apart.
    shift = _reach(moved, goal, plan)
    apart = _reach(jnp.ptp(moved, 2, keepdims=True), goal, plan) if plan.family.coupled else shift
    overstated = jnp.exp(apart) * jnp.where(borrowed, 10, 1)
    if not plan.dense:
        # A diagonal never vouches for a lane, so there is nothing more to measure.
        one = jnp.ones((), u.dtype)
        return _Trust(jnp.bool_(not plan.family.quadratic), one, one, overstated, one, one)

    hidden = 16 * eps * _lane_max(plan, jnp.where(goal.extent > 0, diagonal / lanes.ridge, 0))
    inflation = per_lane(plan, spectrum.inflation)
    blur = jnp.where(inflation * eps > _BLURRED, 1 + jnp.nan_to_num(hidden), 1)

    built_at, lam = per_lane(plan, spectrum.lam), _lane_max(plan, lanes.lam[..., None])
    # Where it is large, the penalty may be all that held it down. Filters would not show that,
    # since they are exact at other λ only in a diagonalised basis.
    inflation *= jnp.where((inflation > 100) & (lam < built_at), built_at / lam, 1)
    ratio = jnp.where(lam == built_at, 1, jnp.maximum(lam / built_at, built_at / lam))
    ratio = ratio / 1e3 if plan.exact else ratio
    # d, from the worst column and from the root mean square that independent columns would give.
    square = (moved**2 * diagonal).sum(-1, keepdims=True) * reciprocal(diagonal[..., :1])
    drift = _lane_max(plan, jnp.maximum(shift, jnp.sqrt(square)))
    doubt = jnp.maximum(
        jnp.maximum(jnp.exp(drift - _NEARBY), ratio / 10), jnp.where(borrowed, 100, 1)
    )
    # Overstated κ times, a direction holds κ times its decrement, and a step leaves (1 − 1/κ)².
    # A sampled Hessian may add as much again.
    fall = jnp.exp(jnp.minimum(drift, _NEARBY))
    missed = 2 * (fall - 1) ** 2 / fall / _SAFETY
    stale = borrowed | (ratio > 3) | (drift > 0.5)
    return _Trust(stale, doubt, blur, overstated, missed, inflation)


def judge(
    old: Watch,
    goal: Goal,
    lanes: Lanes,
    preconditioner: Preconditioner,
    u: jax.Array,
    cost: jax.Array,
    heading: Direction,
    backtracking: jax.Array,
    plan: Plan,
) -> Watch:
    family, ridge, decrement = plan.family, lanes.ridge, heading.decrement
    eps = jnp.finfo(u.dtype).eps
    stale, doubt, blur, overstated, missed, inflation = _trust(goal, lanes, preconditioner, u, plan)
    fresh = doubt <= 1

    def escapes(step: jax.Array) -> jax.Array:
        return _lane_max(plan, jnp.where(ridge > 0, 0, _reach(step, goal, plan))) > _SETTLED

    longest_newton = jnp.fmax(jnp.abs(heading.newton) * overstated, 0)
    escaping = escapes(heading.step)
    # One conjugated step can be short by chance, even along a separating direction.
    may_escape = escaping | escapes(longest_newton)

    # The result takes one more, short step, which a faithful Hessian makes about as good as the
    # last, except along a rare column: its curvature moves most, and shows least in that gain.
    rate = decrement * reciprocal(old.best_decrement)
    short = is_short(heading.step, goal, plan)
    rate = jnp.where(
        plan.faithful & short & (rate > 0), jnp.maximum(10 * rate, missed).clip(0.05, 1), 1
    )
    # A Hessian per class leaves out how coupled classes pull against each other.
    estimate = _SAFETY * decrement * (1.5 if family.coupled else rate)
    diagonal = preconditioner.spectrum.diagonal[:, None]
    # An outlier's curvature can hide all other rows and then vanish. Until it does, a true Newton
    # step moves its margin by about 1, and neither the decrement nor a prediction can be trusted.
    settled = short & is_short(longest_newton, goal, plan)
    gradient = jnp.where(settled, heading.gradient, heading.measured)
    gradient = gradient if plan.dense else preconditioner.spectrum.enter(gradient)
    # Without a penalty there is no bound, so a little of the diagonal stands in.
    floor = jnp.where(goal.extent > 0, 1e-8 * settled, 1e-3 if plan.dense else 0.3)
    least = jnp.maximum(ridge, floor.astype(u.dtype) * diagonal)
    bound = lane_sum(family, gradient**2 * reciprocal(least)) / 2
    if plan.faithful:
        bound = jnp.where(settled, jnp.fmin(estimate * doubt, bound / _BOUND_SLACK), bound)
    scale = cost + family.quadratic * (16 * eps) ** 2 / goal.tol * goal.zero_cost
    near = estimate <= goal.tol * scale
    # A direction whose curvature underflowed gets no step, so the decrement says nothing of it.
    curvature = (diagonal + ridge).astype(preconditioner.spectrum.basis.dtype)
    blind = _lane_max(plan, (reciprocal(curvature) == 0) & (gradient != 0))
    vouched = jnp.maximum(estimate * blur, bound) <= goal.tol * scale
    good = vouched & ~may_escape & ~blind

    sharper = decrement < old.best_decrement / 2
    progress = sharper | (cost < old.best_cost * (1 - 4 * eps))
    idle = jnp.where(progress, 0, old.idle + ~backtracking)
    iterations = old.iterations + 1
    flat = decrement <= 1e4 * eps * cost if eps < 1e-10 else near
    creeping = escaping & flat & (decrement > old.best_decrement / 10)
    escape = jnp.where(creeping, old.escaping + 1, jnp.where(escaping, old.escaping, 0))
    separated = (escape >= 4) | escaping & (cost <= 1e-9 * goal.zero_cost)
    polished = (estimate <= goal.aim * scale) | (idle >= 2)
    out_of_steps = iterations >= goal.max_iter
    # The slower a lane has been, the longer the plateaus that it still gets over.
    waited = idle >= (12 if plan.faithful else jnp.maximum(IDLE_STEPS, iterations // 3))
    stuck = fresh & (waited | near & (blur > 1e3) & ~escaping)
    failed = ~jnp.isfinite(cost + decrement)
    if plan.coarse:
        # Only a diagonalised Hessian is trusted far below the λ that it was built at.
        growth = inflation if plan.exact else per_lane(plan, preconditioner.spectrum.inflation)
        failed |= blind | ~(growth * jnp.finfo(jnp.float32).eps <= _BLURRED)
    endings = [
        (goal.skip | separated, Status.NO_OPTIMUM),
        (failed, Status.STALLED),
        (good & (polished | out_of_steps), Status.CONVERGED),
        (stuck, Status.STALLED),
        (out_of_steps, Status.MAX_ITER),
    ]
    status = old.status
    for applies, ending in reversed(endings):  # `select` takes longer to compile
        status = jnp.where(applies, jnp.int32(ending), status)

    # Every lane waits for the slowest, so the fewer groups lag, the sooner their Hessians pay.
    lagging = (old.status == RUNNING) & stale & (estimate > 100 * goal.aim * scale)
    price = plan.patience * lagging.any(1).mean() if plan.dense else 40
    # A borrowed Hessian dates from the start of the path, and the rest will need new ones anyway.
    price = jnp.where(per_lane(plan, preconditioner.borrowed), price / 3, price)
    overdue = lagging & (per_lane(plan, preconditioner.age) >= jnp.maximum(price, 4))
    unvouched = ~good & (estimate <= goal.tol * scale / 1e3)
    undecided = stale & vouched & may_escape & ~escaping
    new = Watch(
        status,
        iterations,
        overdue | undecided | ~fresh & (unvouched | (idle >= 3)),
        inflation + jnp.zeros_like(cost),
        jnp.minimum(cost, old.best_cost),
        jnp.where(sharper, decrement, old.best_decrement),
        jnp.where(fresh, idle, jnp.minimum(idle, 3)),
        escape,
    )
    return jax.tree.map(lambda a, b: jnp.where(old.status == RUNNING, a, b), new, old)
