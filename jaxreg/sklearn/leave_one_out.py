"""Ridge's leave-one-out results, row by row, as `RidgeCV` reports and scores them."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from jaxreg.api.job import Job, descending
from jaxreg.api.search import Search
from jaxreg.engine.tasks import Task
from jaxreg.selection.folds import make_folds
from jaxreg.selection.metrics import METRICS

_ROUNDING = 1e-11
"""Relative to y: a training residual this small has no reliable sign."""


class Echo(RegressorMixin, BaseEstimator):
    """Predicts its input, so that a scorer can be given predictions made elsewhere."""

    def predict(self, X: Any) -> Any:
        return X

    decision_function = predict


def squared_errors(job: Job, lams: np.ndarray, per_target: bool) -> np.ndarray:
    """(rows, λ, targets or 1), and 0 in the rows of no weight."""
    weights = job.dataset.sample_weight
    if np.count_nonzero(weights) < 2:
        raise ValueError("leave-one-out needs at least 2 rows of positive weight; got 1 sample")
    folds = make_folds("loo", rows=len(weights), sample_weight=weights)
    grid, pick = descending(lams)
    search = Search(job, folds, METRICS["mse"], per_target and job.dataset.output_axis, True)
    tested = np.atleast_3d(search.score(grid, False)[0][:, pick])
    if len(tested) == len(weights):
        return tested
    squares = np.zeros((len(weights), *tested.shape[1:]))
    squares[folds.tested] = tested
    return squares


def predictions(job: Job, lams: np.ndarray) -> np.ndarray:
    """(rows, λ, targets): each row's prediction by the fit on all the others."""
    X, y, weights = job.dataset.X, job.dataset.y[:, None], job.dataset.sample_weight

    def predict(task: Task, rows: Any) -> np.ndarray:
        return np.atleast_3d(job.sweep(task, lams).predict(rows)).swapaxes(0, 1)

    # Leaving a row out divides its residual by 1 − leverage, so keeps its sign.
    residuals = y - predict(job.all_rows, X)
    sizes = np.sqrt(squared_errors(job, lams, per_target=True))
    held_out = y - np.where(weights[:, None, None] > 0, np.copysign(sizes, residuals), residuals)
    noise = _ROUNDING * abs(y).max(0)
    for row in np.flatnonzero(((abs(residuals) < noise) & (sizes > 100 * noise)).any((1, 2))):
        held_out[row] = predict(_without(weights, int(row)), X[[row]])[0]
    return held_out


def _without(weights: np.ndarray, row: int) -> Task:
    return Task(lambda: weights * (np.arange(len(weights)) != row), keep=True)
