"""What `fminunc` returns, prints and tells an OutputFcn."""

import enum
import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.matlab.objective import Objective
from jaxreg.solvers.loop import State


class Exit(enum.Enum):
    """Each way to end, as MATLAB's exit flag and a message."""

    GRADIENT = 1, "Local minimum found: the gradient is within TolFun."
    STEP = 2, "Local minimum possible: the last step was within TolX."
    FLAT = 5, "Local minimum possible: no step lowers the cost, and little is predicted to remain."
    ITERATIONS = 0, "Stopped early: MaxIter was reached."
    EVALUATIONS = 0, "Stopped early: going on would exceed MaxFunEvals."
    INTERRUPTED = -1, "Stopped by OutputFcn."
    UNBOUNDED = -3, "The cost appears to be unbounded below."
    STUCK = -3, "No step lowers the cost. Check that the gradient is right and the cost is smooth."


class Struct(dict[str, Any]):
    """A dict whose entries can also be read as attributes, like the fields of a MATLAB struct."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"no field {name!r}; the fields are {', '.join(self)}")
        return self[name]


class _Unpacked(NamedTuple):
    x: np.ndarray
    fval: float
    exitflag: int


class Result(_Unpacked):
    """Unpacks as `x, fval, exitflag`. `output`, `grad` and `hessian` are attributes."""

    output: Struct
    grad: np.ndarray
    _objective: Objective

    @functools.cached_property
    def hessian(self) -> np.ndarray:
        """The Hessian at x. It can cost more than the fit, so it is computed on first use."""
        with jax.enable_x64(True):
            if not np.isclose(self._objective(self.x.ravel()).cost, self.fval, rtol=1e-9, atol=0):
                raise RuntimeError("fun or x has changed since the fit; read hessian before that")
            return self._objective.hessian(self.x.ravel())


def progress(state: State, objective: Objective) -> Struct:
    """The run so far, under MATLAB's names and Octave's `iter`."""
    return Struct(
        iteration=int(state.iterations),
        iter=int(state.iterations),
        funccount=objective.count,
        fval=float(state.point.cost),
        gradient=np.array(state.point.gradient).reshape(objective.shape),
        firstorderopt=float(state.point.steepness),
    )


def print_progress(x: np.ndarray, values: Struct, stage: str) -> None:
    if stage == "init":
        print(f"{'step':>6} {'evaluations':>12} {'cost':>16} {'max |gradient|':>15}")
    if stage != "done":
        cost, steepness = values.fval, values.firstorderopt
        print(f"{values.iteration:6} {values.funccount:12} {cost:16.8g} {steepness:15.3g}")


def result(state: State, objective: Objective, ending: Exit) -> Result:
    values, (flag, message) = progress(state, objective), ending.value
    found = Result(np.array(state.point.x).reshape(objective.shape), values.fval, flag)
    found.grad, found._objective = values.gradient, objective
    found.output = Struct(
        iterations=values.iteration,
        funcCount=values.funccount,
        firstorderopt=values.firstorderopt,
        algorithm="quasi-newton",
        message=message,
    )
    return found
