"""Held-out scores. Margins z are (..., outputs, rows) and float targets y are (outputs, rows)."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from jaxreg.objective.families import Array, Family
from jaxreg.objective.predictions import decide, probabilities
from jaxreg.selection.auc import area_under_curve

_CLIP = 1e-15


@dataclasses.dataclass(frozen=True)
class Metric:
    name: str
    greater_is_better: bool
    row_values: Callable[[Family, Array, Array, bool], Array] | None
    """(..., outputs or 1, rows), on NumPy or JAX. None where the score is no mean over rows."""
    for_classes: bool = True
    relative_to_variance: bool = False

    def finish(self, mean_values: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Scores from the weighted means (..., outputs or 1) of `row_values` over these rows."""
        if not self.relative_to_variance:
            return mean_values
        variance, origin = variances(y, weights), _origin(y, weights)
        varies = variance > 0
        # Beside targets that vary, a constant one scores 1 if matched and 0 if not: NaN or −∞
        # would swamp their mean.
        constant = mean_values <= (1e-6 * origin) ** 2 if varies.any() else np.nan
        return np.where(varies, 1 - mean_values / np.where(varies, variance, 1), constant)


def _origin(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The targets of a row that counts."""
    return y[:, weights.argmax()].astype(np.float64)


def variances(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of each target; exactly 0 for a constant one."""
    shares = weights / weights.sum()
    deviations = y - _origin(y, weights)[:, None]
    deviations -= (deviations @ shares)[:, None]
    return np.square(deviations, out=deviations) @ shares


def _squared_error(family: Family, z: Array, y: Array, multilabel: bool) -> Array:
    return (z - y) ** 2


def _log_loss(family: Family, z: Array, y: Array, multilabel: bool) -> Array:
    xp = z.__array_namespace__()
    if multilabel or z.shape[-2] == 1:
        assert family.log_mean is not None
        return xp.minimum(-family.log_mean((2 * y - 1) * z), -math.log(_CLIP))
    chance = (probabilities(family, z) * y).sum(axis=-2, keepdims=True)
    return -xp.log(xp.maximum(chance, _CLIP))


def _correct(family: Family, z: Array, y: Array, multilabel: bool) -> Array:
    # Indicators less a half are margins that decide for the true class.
    hits = decide(family, z, multilabel) == decide(family, y - 0.5, multilabel)
    return (hits if multilabel else hits[..., None, :]).astype(z.dtype)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("mse", False, _squared_error, for_classes=False),
        Metric("r2", True, _squared_error, for_classes=False, relative_to_variance=True),
        Metric("log_loss", False, _log_loss),
        Metric("accuracy", True, _correct),
        Metric("auc", True, None),
    )
}


def metric_named(name: str | None, family: Family) -> Metric:
    """The metric of that name, or the family's default for None."""
    valid = [metric.name for metric in METRICS.values() if metric.for_classes == family.classifies]
    if name is not None and (not isinstance(name, str) or name not in valid):
        raise ValueError(
            f"metric must be one of {', '.join(map(repr, valid))} for family={family.name!r}; "
            f"got {name!r}"
        )
    return METRICS[name or family.default_metric]


def indicators(codes: np.ndarray, outputs: int) -> np.ndarray:
    """Class codes as 0/1 targets (outputs, rows); a single output marks the second class."""
    marked = np.arange(outputs) if outputs > 1 else np.array([1])
    return (marked[:, None] == codes).astype(np.float64)


def score(
    metric: Metric,
    family: Family,
    z: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    multilabel: bool,
) -> np.ndarray:
    """The scores (..., outputs or 1) of these rows, in float64."""
    z, weights = np.asarray(z, np.float64), np.asarray(weights, np.float64)
    if metric.row_values is not None:
        means = metric.row_values(family, z, y, multilabel) @ (weights / weights.sum())
        return metric.finish(means, y, weights)
    separate = multilabel or z.shape[-2] == 1
    ranked = z if separate else probabilities(family, z)
    areas = [area_under_curve(ranked[..., k, :], y[k], weights) for k in range(len(y))]
    stacked = np.stack(areas, axis=-1)
    return stacked if separate else mean_over_outputs(stacked)[..., None]


def mean_over_outputs(scores: np.ndarray) -> np.ndarray:
    """The mean along the last axis, over the outputs whose score is defined."""
    with np.errstate(invalid="ignore"):
        return np.nansum(scores, -1) / np.count_nonzero(~np.isnan(scores), axis=-1)
