"""`minimize`: any smooth cost, by a named method or an optax optimizer."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.typing import ArrayLike

from jaxreg.solvers.bfgs import bfgs
from jaxreg.solvers.cg import cg
from jaxreg.solvers.implicit import differentiable
from jaxreg.solvers.lbfgs import lbfgs
from jaxreg.solvers.loop import Evaluate, Limits, State, begin, limits_for, verdict
from jaxreg.solvers.optimizer import run_optimizer
from jaxreg.solvers.problem import Cost, flatten
from jaxreg.solvers.solution import Solution

METHODS = {"lbfgs": lbfgs, "bfgs": bfgs, "cg": cg}
MAX_ITER = 10_000


@functools.partial(jax.jit, static_argnames=("cost", "method"))
def minimize(
    cost: Cost,
    theta0: Any,
    args: tuple[Any, ...] = (),
    *,
    method: Any = "lbfgs",
    gtol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> Solution:
    """A local minimum of `cost(theta, *args)`, from an array or a pytree `theta0`.

    `method` is "lbfgs", "bfgs", "cg" or an optax optimizer. It takes at most `max_iter` steps
    (default 10,000), and has converged when max |∂J/∂θ| ≤ `gtol`. The default `gtol` is 1e-6 in
    float32 and 1e-9 in float64, scaled down for a cost that starts below 1; a run that stalls
    above that default has also converged if rounding error accounts for its gradient.

    It compiles once per `cost` and `method`, so pass data through `args`. Under `jax.vmap` each
    fit has its own status. Derivatives of the result are those of the exact minimum.

    >>> solution = minimize(lambda x, a: (x - a) ** 2, 0.0, args=(3.0,))
    >>> print(f"{solution.theta:.4f}", solution.converged)
    3.0000 True
    """
    evaluate, x0, unravel = flatten(cost, theta0, args)
    run = _method(method, unravel)
    x0, gtol, max_iter = jax.lax.stop_gradient((x0, gtol, max_iter))

    def solve(evaluate: Evaluate) -> Solution:
        start = evaluate(x0)
        limits = limits_for(start, gtol, MAX_ITER if max_iter is None else max_iter)
        end = run(evaluate, begin(start), limits)
        status = verdict(evaluate, end, limits, strict=gtol is not None)
        return Solution(end.point.x, end.point.cost, status, end.iterations)

    solution = differentiable(solve, evaluate, x0)
    return solution._replace(theta=unravel(solution.theta))


def _method(
    method: Any, unravel: Callable[[jax.Array], Any]
) -> Callable[[Evaluate, State, Limits], State]:
    if isinstance(method, str) and method in METHODS:
        return METHODS[method]
    if hasattr(method, "init") and hasattr(method, "update"):
        return functools.partial(run_optimizer, method, unravel)
    raise ValueError(
        f"method must be {', '.join(map(repr, METHODS))} or an optax optimizer such as "
        f"optax.adam(0.1); got {method!r}"
    )
