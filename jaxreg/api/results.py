"""The result of cross-validation: the scores, the chosen λ, and the models fitted there."""

import dataclasses
import functools
import os
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from jaxreg.api.archive import write_archive
from jaxreg.api.model import Model, describe_lams
from jaxreg.api.setup import freeze_arrays
from jaxreg.selection import choice
from jaxreg.selection.metrics import METRICS, Metric

MODELS = ("best", "best_1se", "path")


class CrossValidation:
    """What `cross_validate` returns. With a λ per target, scores and λ gain a last axis K."""

    lams: np.ndarray
    metric: str
    fold_scores: np.ndarray
    """(folds, λ), in the metric's natural sign."""
    fold_weights: np.ndarray | None
    """Each fold's weight in `scores`: the rows' sample weights for leave-one-out, else None."""
    scores: np.ndarray
    """The mean over the folds in which the metric is defined."""
    stderr: np.ndarray
    best_lam: Any
    """The λ with the best mean score; the largest such λ if several tie."""
    lam_1se: Any
    """The largest λ that scores within one standard error of the best."""
    best: Model
    _fit_at: Callable[[Any], Model]
    _fit_path: Callable[[], Model]

    def __init__(
        self,
        *,
        lams: np.ndarray,
        fold_scores: np.ndarray,
        fold_weights: np.ndarray | None,
        metric: Metric,
        fit_at: Callable[[Any], Model],
        fit_path: Callable[[], Model],
    ) -> None:
        lams, fold_scores = np.array(lams, np.float64), np.asarray(fold_scores).view()
        scores = choice.mean_scores(fold_scores, fold_weights)
        stderr = choice.standard_errors(fold_scores, fold_weights, scores)
        best = lams[choice.best_index(lams, scores, metric.greater_is_better)]
        simple = lams[
            choice.one_standard_error_index(lams, scores, stderr, metric.greater_is_better)
        ]
        vars(self).update(
            lams=lams,
            metric=metric.name,
            fold_scores=fold_scores,
            fold_weights=None if fold_weights is None else np.array(fold_weights),
            scores=scores,
            stderr=stderr,
            best_lam=best if best.ndim else float(best),
            lam_1se=simple if simple.ndim else float(simple),
            _fit_at=fit_at,
            _fit_path=fit_path,
        )
        freeze_arrays(self)
        vars(self)["best"] = fit_at(self.best_lam)

    @functools.cached_property
    def best_1se(self) -> Model:
        """The model at `lam_1se`, fitted on first use."""
        same = np.array_equal(self.lam_1se, self.best_lam)
        return self.best if same else self._fit_at(self.lam_1se)

    @functools.cached_property
    def path(self) -> Model:
        """The models at all of `lams`, fitted on first use."""
        return self._fit_path()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the scores and all the models to one file, at this path, for `jaxreg.load`."""
        record = self._record()
        record.update({name: dataclasses.asdict(record[name]) for name in MODELS})
        write_archive(path, "cross_validation", record)

    def _record(self) -> dict[str, Any]:
        names = ("lams", "fold_scores", "fold_weights", "metric", *MODELS)
        return {name: getattr(self, name) for name in names}

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self._record(),)

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise dataclasses.FrozenInstanceError(f"cannot change {name!r} of a CrossValidation")

    __delattr__ = __setattr__

    def __repr__(self) -> str:
        pick = np.fmax if METRICS[self.metric].greater_is_better else np.fmin
        return (
            f"CrossValidation({self.best.family!r}, {len(self.fold_scores)} folds × "
            f"{len(self.lams)} λ, best {describe_lams(self.best_lam)}, "
            f"{self.metric}={np.nanmean(pick.reduce(self.scores)):.4g})"
        )


def restore(record: dict[str, Any]) -> CrossValidation:
    """A result whose models are already fitted."""
    result = CrossValidation(
        lams=record["lams"],
        fold_scores=record["fold_scores"],
        fold_weights=record["fold_weights"],
        metric=METRICS[record["metric"]],
        fit_at=lambda _: record["best"],
        fit_path=lambda: record["path"],
    )
    vars(result)["best_1se"] = record["best_1se"]
    return result
