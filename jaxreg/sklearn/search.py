"""Cross-validation by scikit-learn's rules: its splitters, scorers and metadata routing."""

import copy
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sklearn
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from jaxreg.api.job import Job, descending, warn
from jaxreg.api.margins import margins
from jaxreg.engine.tasks import Task
from jaxreg.selection import metrics

_OWN_METRICS = {
    "accuracy": "accuracy",
    "neg_log_loss": "log_loss",
    "r2": "r2",
    "neg_mean_squared_error": "mse",
}
"""Scorers that jaxreg computes for all λ at once. A call to one costs more than many a fit."""


class Paths(NamedTuple):
    """Fits at each λ in the order given: one path per fold, and then one on all rows."""

    theta: np.ndarray
    """(folds + 1, λ, outputs, n + 1)."""
    iterations: np.ndarray
    """(folds + 1, λ)."""
    scores: np.ndarray
    """(folds, λ); greater is better."""


class Searching:
    """A mixin for an estimator that chooses λ."""

    cv: Any
    scoring: Any
    _default_scoring: str

    def get_metadata_routing(self) -> MetadataRouter:
        scores = MethodMapping().add(caller="fit", callee="score")
        if is_classifier(self):
            scores.add(caller="score", callee="score")
        splits = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(scorer=self._scorer(), method_mapping=scores)
        return router.add(splitter=self.cv, method_mapping=splits)

    def _at(self, lam: float, theta: np.ndarray) -> Any:
        """A plain estimator with these coefficients, for a scorer to call."""
        raise NotImplementedError

    def _scorer(self) -> Any:
        if self.scoring is not None:
            return get_scorer(self.scoring)
        scorer = get_scorer(self._default_scoring)
        return scorer.set_score_request(sample_weight=True) if _routing() else scorer

    def _route(self, method: str, weights: Any, params: dict[str, Any]) -> tuple[Any, Any]:
        """The keywords for the splitter, and for the scorer."""
        weighted = {} if weights is None else {"sample_weight": weights}
        if _routing():
            routed = process_routing(self, method, **weighted, **params)
            return routed.splitter.get("split", {}), routed.scorer.get("score", {})
        if params:
            raise ValueError(
                f"passing {', '.join(params)} to {method} is only supported if "
                "enable_metadata_routing=True; see sklearn.set_config"
            )
        if weighted and not _takes(self._scorer(), "sample_weight", or_any=True):
            warn(f"scoring={self.scoring} takes no sample_weight, so ignores it", UserWarning)
            return {}, {}
        return {}, weighted

    def _search(
        self, job: Job, X: Any, y: np.ndarray, lams: np.ndarray, weights: Any, params: Any
    ) -> Paths:
        """Fit every fold and λ in one batch, and score them with these row weights."""
        for_splitter, for_scorer = self._route("fit", weights, params)
        splitter = check_cv(self.cv, y, classifier=is_classifier(self))
        rows = np.arange(len(y))
        folds = [(rows[train], rows[test]) for train, test in splitter.split(X, y, **for_splitter)]
        if not folds:
            raise ValueError("cv has no folds; a generator of splits can be used only once")
        tasks = [_task(job, fold, train) for fold, (train, _) in enumerate(folds)]
        grid, pick = descending(lams)
        outcome = job.solve([*tasks, job.all_rows], grid[:, None])
        theta = np.stack([outcome.theta.pop(task)[pick] for task in range(len(folds) + 1)])
        scores = [
            self._score_path(job, lams, path, test, y[test], _at_rows(for_scorer, test, len(y)))
            for path, (_, test) in zip(theta, folds, strict=False)
        ]
        return Paths(theta, outcome.iterations.max(-1)[:, pick], np.array(scores, np.float64))

    def _score_path(
        self,
        job: Job,
        lams: np.ndarray,
        path: np.ndarray,
        test: np.ndarray,
        y: np.ndarray,
        keywords: dict[str, Any],
    ) -> Any:
        data, X = job.dataset, job.dataset.X[test]
        name = self._default_scoring if self.scoring is None else self.scoring
        weights = np.asarray(keywords.get("sample_weight", np.ones(len(test))), np.float64)
        if isinstance(name, str) and name in _OWN_METRICS and weights.any():
            metric = metrics.METRICS[_OWN_METRICS[name]]
            if metric.for_classes == data.family.classifies:
                z = margins(path.reshape(-1, path.shape[-1]), X).reshape(*path.shape[:2], -1)
                targets = (
                    metrics.indicators(y, data.outputs) if data.y.ndim == 1 else data.y[test].T
                )
                scores = metrics.score(metric, data.family, z, targets, weights, False).mean(-1)
                # An undefined score, such as r2 of a constant, takes scikit-learn's convention.
                if np.isfinite(scores).all():
                    return scores if metric.greater_is_better else -scores
        scorer = _with_labels(self._scorer(), data.classes)
        return [scorer(self._at(*fit), X, y, **keywords) for fit in zip(lams, path, strict=True)]


def first_best(scores: np.ndarray) -> Any:
    """The first index of the greatest score along axis 0. NaN wins only if all are NaN."""
    return np.where(np.isnan(scores), -np.inf, scores).argmax(0)


def _routing() -> bool:
    return sklearn.get_config()["enable_metadata_routing"]


def _task(job: Job, fold: int, train: np.ndarray) -> Task:
    weights = job.dataset.sample_weight
    if not weights[train].any():
        raise ValueError(f"fold {fold} of cv has no rows of positive weight to train on")
    uses = np.bincount(train, minlength=len(weights))
    removed = np.flatnonzero(uses == 0) if uses.max() == 1 else None
    return Task(lambda: uses * weights, keep=True, removed=removed)


def _at_rows(keywords: dict[str, Any], test: np.ndarray, rows: int) -> dict[str, Any]:
    return {
        name: np.asarray(value)[test] if np.shape(value)[:1] == (rows,) else value
        for name, value in keywords.items()
    }


def _takes(scorer: Callable[..., Any], keyword: str, or_any: bool = False) -> bool:
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters
    open_ended = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return keyword in parameters or (or_any and open_ended)


def _with_labels(scorer: Any, classes: np.ndarray | None) -> Any:
    """Tell a metric of all the classes, since a fold's test rows may lack some."""
    if classes is None or not (hasattr(scorer, "_kwargs") and _takes(scorer, "labels")):
        return scorer
    scorer = copy.copy(scorer)
    scorer._kwargs = {"labels": classes, **scorer._kwargs}
    return scorer
