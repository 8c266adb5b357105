"""One call of the front door: its checked data, its engine, and its progress and warnings."""

import dataclasses
import os
import sys
import warnings
from typing import Any, ClassVar

import numpy as np
import scipy.sparse

from jaxreg.api.cluster import pool, spans_processes
from jaxreg.api.dataset import Dataset
from jaxreg.api.devices import check_devices, engine_settings, lay_out
from jaxreg.api.inputs import read_dataset
from jaxreg.api.model import Model
from jaxreg.api.options import check_solver_options, refuse_oversized, refuse_tracers
from jaxreg.api.own_rows import OwnRows
from jaxreg.api.progress import Progress, check_progress
from jaxreg.engine.driver import Engine
from jaxreg.engine.path import default_tol
from jaxreg.engine.problem import Problem
from jaxreg.engine.streams import by_rows
from jaxreg.engine.tasks import Outcome, Scorer, Task
from jaxreg.selection.grid import default_grid
from jaxreg.solvers.solution import Status

_DATA_OPTIONS = (
    "family",
    "sample_weight",
    "class_weight",
    "offset",
    "penalty_factor",
    "fit_intercept",
    "standardize",
)
_ADVICE = {
    Status.MAX_ITER: "ran out of steps (raise max_iter)",
    Status.STALLED: "could not be confirmed to reach tol in float64 (raise tol or λ)",
    Status.NO_OPTIMUM: "have no optimum, because a class is missing from the training rows or "
    "unpenalised columns separate the classes (for the second, use λ > 0)",
}


class ConvergenceWarning(UserWarning):
    """A fit fell short of its tolerance, or has no optimum. `status` says which."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line outside this package that made the call."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def settle(arguments: dict[str, Any]) -> dict[str, Any]:
    """The first step of a call. After it, every check fails in all processes or in none."""
    refuse_tracers(*arguments.values())
    return pool(arguments) if spans_processes(arguments["X"], arguments["mesh"]) else arguments


@dataclasses.dataclass
class Job:
    dataset: Dataset
    places: Any
    """Indexes the caller's rows among the dataset's, which may include padding of weight 0."""
    engine: Engine
    progress: Progress
    warning: ClassVar[type[Warning]] = ConvergenceWarning

    @classmethod
    def read(cls, arguments: dict[str, Any]) -> "Job":
        """From the settled arguments of `fit`, `sweep` or `cross_validate`."""
        X, y, mesh, block_bytes = (arguments[name] for name in ("X", "y", "mesh", "block_bytes"))
        method, tol, max_iter = (arguments[name] for name in ("method", "tol", "max_iter"))
        check_solver_options(method, tol, max_iter)
        check_devices(X, mesh, block_bytes)
        check_progress(arguments["progress"])
        options = {name: arguments[name] for name in _DATA_OPTIONS}
        places: Any
        with engine_settings():
            if isinstance(X, OwnRows):
                dataset, places = X.read_dataset(y, **options)
            else:
                dataset = read_dataset(X, y, **options)
                places = slice(len(dataset.y))
            dataset, layout = lay_out(dataset, mesh, block_bytes)
        problem = Problem(
            family=dataset.family,
            X=dataset.X,
            dtype=dataset.dtype,
            y=dataset.y,
            outputs=dataset.outputs,
            offset=dataset.offset,
            weights=dataset.training_weights(1.0),
            penalty_factor=dataset.penalty_factor,
            standardized=dataset.standardized,
            fit_intercept=dataset.fit_intercept,
            layout=layout,
            method=method,
            tol=default_tol(dataset.dtype) if tol is None else float(tol),
            max_iter=max_iter,
        )
        return cls(dataset, places, Engine(problem), Progress(arguments["progress"]))

    @property
    def in_cluster(self) -> bool:
        return spans_processes(self.dataset.X, None)

    @property
    def all_rows(self) -> Task:
        weights = self.engine.problem.weights
        return Task(lambda: weights, keep=True, removed=np.zeros(0, int))

    def default_grid(self) -> np.ndarray:
        with engine_settings():
            strengths = self.engine.column_strengths()
        return default_grid(
            strengths, len(self.dataset.sample_weight[self.places]), self.dataset.family
        )

    def solve(self, tasks: list[Task], lams: np.ndarray, scorer: Scorer | None = None) -> Outcome:
        """Fit the tasks at `lams`: (λ, 1) in descending order, or (1, outputs)."""
        dataset = self.dataset
        # Only the closed form scores a fold without holding its coefficients.
        if any(task.keep for task in tasks) or not dataset.family.quadratic:
            shape = len(lams), dataset.outputs, dataset.X.shape[1] + 1
            refuse_oversized(shape, dataset.dtype, "the coefficients")
        total = len(tasks) * len(lams) * dataset.outputs
        with engine_settings(), self.progress.stage(total):
            outcome = self.engine.solve(tasks, lams, scorer, self.progress.advance)
        if outcome.status.any():
            counts = np.bincount(outcome.status.ravel(), minlength=len(Status))
            reasons = [f"{counts[s]} {advice}" for s, advice in _ADVICE.items() if counts[s]]
            warn(f"of {outcome.status.size} fits, {'; '.join(reasons)}", self.warning)
        return outcome

    def model(self, outcome: Outcome, lam: np.ndarray, pick: Any, path: bool) -> Model:
        """The kept task's fits, indexed by `pick` along λ, or along λ and outputs."""
        ((number, theta),) = outcome.theta.items()
        cost, status, iterations = (results[number][pick] for results in outcome[1:])
        return Model.from_fit(
            self.dataset,
            theta=theta[pick],
            lam=lam,
            cost=cost,
            status=status,
            iterations=iterations,
            path=path,
        )

    def fit(self, task: Task, lam: np.ndarray) -> Model:
        """At one λ, or one per output."""
        outcome = self.solve([task], lam.reshape(1, -1))
        return self.model(outcome, lam[None], slice(None), path=False)

    def sweep(self, task: Task, lams: np.ndarray) -> Model:
        grid, pick = descending(lams)
        return self.model(self.solve([task], grid[:, None]), lams, pick, path=True)

    def detach(self) -> None:
        """Prepare for fits made later: the caller may change its arrays in the meantime."""
        data, problem = self.dataset, self.engine.problem
        # The working copies go first, so that the snapshot adds nothing to the peak memory.
        self.engine = Engine(problem)
        copies = {name: _snapshot(getattr(data, name)) for name in ("X", "y", "offset")}
        self.dataset = dataclasses.replace(data, sample_weight=data.sample_weight.copy(), **copies)
        self.engine = Engine(dataclasses.replace(problem, **copies))


def descending(lams: np.ndarray) -> tuple[np.ndarray, Any]:
    """The distinct values from the largest down, and the index that restores the given order."""
    negated, pick = np.unique(-lams, return_inverse=True)
    return np.abs(negated), slice(None) if np.array_equal(-negated, lams) else pick


def _snapshot(array: Any) -> Any:
    """A copy of anything that can change. A JAX array cannot."""
    if scipy.sparse.issparse(array):
        return array.copy()
    if not isinstance(array, np.ndarray):
        return array
    copy = np.empty_like(array)
    by_rows(lambda rows: np.copyto(copy[rows], array[rows]), array)
    return copy
