"""Choosing λ from held-out scores, which are (folds, λ) or (folds, λ, targets)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

_TIE = 1e-12
"""Relative. Equal accuracies, summed over folds in another order, differ in the last digits."""


def mean_scores(fold_scores: np.ndarray, fold_weights: np.ndarray | None = None) -> np.ndarray:
    """The mean over folds, leaving out a fold whose score is NaN at every λ."""
    total: Any = 0.0
    mass: Any = 0.0
    with np.errstate(invalid="ignore"):
        for scores, weights in _blocks(fold_scores, fold_weights):
            total += np.einsum("fl...,f...->l...", scores, weights)
            mass += weights.sum(0)
        return total / mass


def standard_errors(
    fold_scores: np.ndarray, fold_weights: np.ndarray | None, means: np.ndarray
) -> np.ndarray:
    """The standard deviation over folds (ddof 1) over √folds; NaN with one fold."""
    total: Any = 0.0
    mass: Any = 0.0
    count: Any = 0
    with np.errstate(invalid="ignore", over="ignore"):
        for scores, weights in _blocks(fold_scores, fold_weights):
            deviations = scores - means
            total += np.einsum("fl...,f...->l...", np.square(deviations, out=deviations), weights)
            mass += weights.sum(0)
            count += np.count_nonzero(weights, axis=0)
        return np.sqrt(total / mass / np.where(count > 1, count - 1, np.nan))


def best_index(lams: np.ndarray, scores: np.ndarray, greater_is_better: bool) -> Any:
    """The index of the best mean score, or one per target. Ties go to the larger λ."""
    if np.isnan(scores).all():
        raise ValueError(
            "no λ can be chosen, since the score is undefined at all of them: r2 needs a target "
            "that varies, and auc both classes, among the test rows of some fold"
        )
    return _largest_within(lams, scores, 0.0, greater_is_better)


def one_standard_error_index(
    lams: np.ndarray, scores: np.ndarray, stderr: np.ndarray, greater_is_better: bool
) -> Any:
    """The index of the largest λ that scores within one standard error of the best."""
    best = best_index(lams, scores, greater_is_better)
    margin = np.take_along_axis(stderr, np.expand_dims(best, 0), 0)[0]
    return _largest_within(lams, scores, np.nan_to_num(margin, nan=0.0), greater_is_better)


def _largest_within(
    lams: np.ndarray, scores: np.ndarray, margin: Any, greater_is_better: bool
) -> Any:
    descending = np.argsort(-np.asarray(lams), kind="stable")
    losses = np.asarray(scores, np.float64)[descending] * (-1 if greater_is_better else 1)
    least = np.fmin.reduce(losses, axis=0)
    # A target with no score at all has no true entry here, and so gets the largest λ.
    return descending[(losses <= least + margin + _TIE * abs(least)).argmax(0)]


def _blocks(
    fold_scores: np.ndarray, fold_weights: np.ndarray | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A few folds at a time, since leave-one-out has millions; undefined ones weigh 0."""
    step = max((1 << 17) // fold_scores[0].size, 1)
    for start in range(0, len(fold_scores), step):
        scores = fold_scores[start : start + step].astype(np.float64, copy=False)
        weights = np.ones(scores[:, 0].shape)
        if fold_weights is not None:
            weights = (weights.T * fold_weights[start : start + step]).T
        if np.isnan(scores[:, 0]).any():
            undefined = np.isnan(scores).all(1)
            scores = np.where(undefined[:, None], 0, scores)
            weights[undefined] = 0
        yield scores, weights
