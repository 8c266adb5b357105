"""Descent by line searches along the directions that a rule chooses: BFGS, L-BFGS or CG."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.solvers.line_search import LOOSE, Search, narrow, open_search
from jaxreg.solvers.loop import Evaluate, Limits, Point, State, choose, iterate, mark
from jaxreg.solvers.solution import Status

PATIENCE = 40
"""Steps in a row that may set no record for the cost or the gradient before the run has stalled."""


class Rule(NamedTuple):
    blank: Callable[[Point], Any]
    """The rule's knowledge before it has seen a step."""
    turn: Callable[[Any, Point], tuple[jax.Array, Any]]
    """From its knowledge and a new point, the step to try first and its new knowledge."""
    flatness: float = LOOSE
    """How exact a line search it needs."""


class Descent(NamedTuple):
    knowledge: Any
    search: Search
    records: jax.Array
    """The lowest cost and the smallest gradient so far."""
    idle: jax.Array


def descend(
    rule: Rule, evaluate: Evaluate, state: State, limits: Limits, knowledge: Any = None
) -> State:
    def step(state: State) -> State:
        return advance(rule, state, evaluate(next_trial(state)))

    return iterate(step, prepare(rule, state, knowledge), limits)


def prepare(rule: Rule, state: State, knowledge: Any = None) -> State:
    point = state.point
    direction, knowledge = rule.turn(rule.blank(point) if knowledge is None else knowledge, point)
    memory = Descent(knowledge, open_search(point, direction), _scores(point), jnp.int32(0))
    return state._replace(memory=memory)


def next_trial(state: State) -> jax.Array:
    search = state.memory.search
    return state.point.x + search.step * search.direction


def advance(rule: Rule, state: State, trial: Point) -> State:
    """Take in one evaluation: go on with the search, or end it and open the next."""
    knowledge, search, records, idle = state.memory
    search, (accepted, failed, unbounded) = narrow(search, trial, rule.flatness)
    point = choose(accepted, trial, state.point)

    def turn() -> tuple[Any, Search]:
        # After a failed search the rule forgets everything, which points it straight downhill.
        direction, learned = rule.turn(choose(failed, rule.blank(point), knowledge), point)
        return learned, open_search(point, direction)

    knowledge, search = jax.lax.cond(accepted | failed, turn, lambda: (knowledge, search))
    # A failure uses up half the patience, so the second in a row is the end.
    waited = accepted.astype(jnp.int32) + failed.astype(jnp.int32) * (PATIENCE // 2)
    idle = jnp.where((_scores(point) < records).any(), 0, idle + waited)
    status = mark(unbounded, Status.DIVERGED, mark(idle >= PATIENCE, Status.STALLED, state.status))
    memory = Descent(knowledge, search, jnp.minimum(records, _scores(point)), idle)
    return State(point, state.iterations + accepted.astype(jnp.int32), status, memory)


def downhill(point: Point) -> jax.Array:
    """The first step of a rule that knows nothing: 1 in its largest entry."""
    return -point.gradient / point.steepness


def _scores(point: Point) -> jax.Array:
    return jnp.stack([point.cost, point.steepness])
