"""One call of the front door: its checked data, its engine, and its progress and warnings."""

import contextlib
import dataclasses
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import scipy.sparse

from jaxreg.api.dataset import Dataset
from jaxreg.api.inputs import read_dataset
from jaxreg.api.model import Model
from jaxreg.api.options import check_solver_options, refuse_oversized
from jaxreg.api.progress import progress_bar
from jaxreg.engine.driver import Engine
from jaxreg.engine.path import default_tol
from jaxreg.engine.plan import layout_for
from jaxreg.engine.sharding import row_axes
from jaxreg.engine.tasks import Outcome, Scorer, Task
from jaxreg.engine.workspace import Problem
from jaxreg.selection.grid import default_grid
from jaxreg.solvers.solution import Status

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


@dataclasses.dataclass
class Job:
    dataset: Dataset
    engine: Engine
    progress: bool | None

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        *,
        method: str,
        tol: float | None,
        max_iter: int | None,
        progress: bool | None,
        mesh: Any,
        block_bytes: int | None,
        **data: Any,
    ) -> "Job":
        check_solver_options(method, tol, max_iter)
        dataset = read_dataset(X, y, **data)
        sharded = row_axes(dataset.X)
        if mesh is not None and not sharded[1]:
            sharded = mesh, tuple(mesh.axis_names)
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
            layout=layout_for(block_bytes, *sharded),
            method=method,
            tol=default_tol(dataset.dtype) if tol is None else float(tol),
            max_iter=max_iter,
        )
        return cls(dataset, Engine(problem), progress)

    @property
    def all_rows(self) -> Task:
        weights = self.engine.problem.weights
        return Task(lambda: weights, keep=True, removed=np.zeros(0, int))

    def default_grid(self) -> np.ndarray:
        with jax.enable_x64(True):
            strengths = self.engine.column_strengths()
        return default_grid(strengths, self.dataset.X.shape[0], self.dataset.family)

    def solve(self, tasks: list[Task], lams: np.ndarray, scorer: Scorer | None = None) -> Outcome:
        """Fit the tasks at `lams`: (λ, 1) in descending order, or (1, outputs)."""
        dataset = self.dataset
        if any(task.keep for task in tasks):
            shape = len(lams), dataset.outputs, dataset.X.shape[1] + 1
            refuse_oversized(shape, dataset.dtype, "the coefficients")
        total = len(tasks) * len(lams) * dataset.outputs
        with jax.enable_x64(True), progress_bar(total, self.progress) as advance:
            outcome = self.engine.solve(tasks, lams, scorer, advance)
        if outcome.status.any():
            counts = np.bincount(outcome.status.ravel(), minlength=len(Status))
            reasons = [f"{counts[s]} {advice}" for s, advice in _ADVICE.items() if counts[s]]
            warn(f"of {outcome.status.size} fits, {'; '.join(reasons)}", ConvergenceWarning)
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
        """Drop the working copies, and take over the data, which its owner may yet change."""
        problem = self.engine.problem
        self.engine = Engine(problem)
        names = ("X", "y", "offset", "weights", "penalty_factor")
        copies = {name: _snapshot(getattr(problem, name)) for name in names}
        self.engine = Engine(dataclasses.replace(problem, **copies))
        copies["sample_weight"] = self.dataset.sample_weight.copy()
        del copies["weights"]
        self.dataset = dataclasses.replace(self.dataset, **copies)


def descending(lams: np.ndarray) -> tuple[np.ndarray, Any]:
    """The distinct values from the largest down, and the index that restores the given order."""
    negated, pick = np.unique(-lams, return_inverse=True)
    return np.abs(negated), slice(None) if np.array_equal(-negated, lams) else pick


def _snapshot(array: Any) -> Any:
    if scipy.sparse.issparse(array):
        return array.copy()
    return array.copy("K") if isinstance(array, np.ndarray) else array
