"""`fminunc`: the BFGS of `minimize`, stepped from Python so that the cost can be any code."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxreg.matlab.objective import Objective
from jaxreg.matlab.options import DEFAULTS, optimset
from jaxreg.matlab.result import Exit, Result, Struct, print_progress, progress, result
from jaxreg.solvers.bfgs import BFGS, open_with_jax
from jaxreg.solvers.descent import advance, next_trial, prepare
from jaxreg.solvers.loop import Limits, Point, State, begin, limits_for, smallness
from jaxreg.solvers.solution import Status

OBJECTIVE_LIMIT = -1e20
"""The cost below which MATLAB calls a problem unbounded."""

_prepare = jax.jit(functools.partial(prepare, BFGS))
_advance = jax.jit(functools.partial(advance, BFGS))


def fminunc(
    fun: Callable[..., Any], x0: ArrayLike, options: Mapping[str, Any] | None = None, **named: Any
) -> Result:
    """A local minimum of `fun(x)` by BFGS in float64, as `x, fval, exitflag`. Success is > 0.

    `fun` may be written in NumPy or JAX, and gets arrays of x0's shape. With GradObj "on" it
    returns (cost, gradient); otherwise the gradient comes from JAX or from central differences.
    Options come from `optimset` or keywords. The result also has `output`, `grad` and `hessian`.

    >>> options = optimset("GradObj", "on", "MaxIter", "100")
    >>> x, fval, exitflag = fminunc(lambda x: (sum((x - 5) ** 2), 2 * (x - 5)), [0, 0], options)
    >>> print(x.round(4), exitflag)
    [5. 5.] 1
    """
    if not callable(fun):
        raise TypeError("fun must be a function of x")
    if not isinstance(options, Mapping | None):
        raise TypeError(f"options must come from optimset, or be a dict; got {options!r}")
    settings = Struct(DEFAULTS | optimset(options or {}, **named))
    if settings.Display == "iter":
        settings["OutputFcn"] = (print_progress, *settings.OutputFcn)
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(x0)):
        raise TypeError("fminunc cannot run under jit, vmap or grad; use jaxreg.minimize there")
    x0 = np.array(x0, dtype=float)
    if x0.size == 0 or not np.isfinite(x0).all():
        raise ValueError("x0 must hold at least one number, and no NaN or infinity")

    with jax.enable_x64(True):
        objective = Objective(fun, x0, settings.GradObj == "on")
        start = objective(x0.ravel())
        if not start.finite:
            raise ValueError(f"the cost or its gradient is not finite at x0 (cost {start.cost})")
        state, ending = _run(objective, start, settings)
        _tell(settings, "done", state, objective)
        found = result(state, objective, ending)
    failed = found.exitflag <= 0
    if settings.Display in ("iter", "final") or (settings.Display == "notify" and failed):
        print(found.output.message)
    return found


def _run(objective: Objective, start: Point, settings: Struct) -> tuple[State, Exit]:
    gtol = settings.TolFun * float(smallness(start))
    state = _open(objective, begin(start), limits_for(start, gtol, settings.MaxIter), settings)
    stop, small_step = _tell(settings, "init", state, objective), False
    # What BFGS expected to gain after the last step that gained more than TolFun, or since.
    expected, trusted = math.inf, True

    while True:
        point, search = state.point, state.memory.search
        # A cost whose minimum is 0 has no size of its own to be compared with.
        negligible = settings.TolFun * max(abs(point.cost), np.finfo(float).eps * abs(start.cost))
        if trusted:
            expected = -search.origin.slope
        endings = {
            Exit.INTERRUPTED: stop,
            Exit.GRADIENT: point.steepness <= gtol,
            Exit.UNBOUNDED: state.status == Status.DIVERGED
            or point.cost < OBJECTIVE_LIMIT < start.cost,
            Exit.STEP: small_step,
            Exit.FLAT: state.status == Status.STALLED and abs(expected) <= negligible,
            Exit.STUCK: state.status == Status.STALLED,
            Exit.ITERATIONS: state.iterations >= settings.MaxIter,
            Exit.EVALUATIONS: objective.count + objective.calls_per_point > settings.MaxFunEvals,
        }
        for ending, reached in endings.items():
            if reached:
                return state, ending

        steps = state.iterations
        state = jax.device_get(_advance(state, objective(next_trial(state))))
        if state.iterations > steps:
            stop = _tell(settings, "iter", state, objective)
            step = abs(state.point.x - point.x) / (1 + abs(point.x))
            small_step = step.max() < settings.TolX
            trusted |= point.cost - state.point.cost > negligible
        elif state.memory.search.trials == 0:
            trusted = False  # The search failed, and BFGS has forgotten its curvature.


def _open(objective: Objective, state: State, limits: Limits, settings: Struct) -> State:
    """Let JAX's BFGS go first where it can: it must trace `fun`, and cannot pause between steps."""
    curvature = None
    watched = settings.OutputFcn or settings.TolX or settings.MaxFunEvals < math.inf
    if objective.traced and not watched:
        opening = jax.jit(functools.partial(open_with_jax, objective.traced))
        state, curvature, evaluations = opening(state, limits)
        objective.count += int(evaluations)
    return jax.device_get(_prepare(state, curvature))


def _tell(settings: Struct, stage: str, state: State, objective: Objective) -> bool:
    """Call every OutputFcn, and say whether any of them asked to stop."""
    x, values = np.asarray(state.point.x).reshape(objective.shape), progress(state, objective)
    answers = [function(x.copy(), values, stage) for function in settings.OutputFcn]
    return any(answers)
