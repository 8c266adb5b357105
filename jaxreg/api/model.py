"""A fitted model, or a path of them over λ."""

import dataclasses
import os
from typing import Any

import numpy as np

from jaxreg.api.archive import write_archive
from jaxreg.api.arrays import result_dtype
from jaxreg.api.dataset import Dataset
from jaxreg.api.margins import margins
from jaxreg.api.options import refuse_oversized
from jaxreg.api.setup import Setup, freeze_arrays
from jaxreg.api.summary import Summary, summarize
from jaxreg.objective.families import FAMILIES
from jaxreg.objective.predictions import decide, probabilities
from jaxreg.selection import metrics
from jaxreg.solvers.solution import Status

_PER_FIT = ("theta", "lam", "cost", "status", "iterations")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `fit` and `sweep` return.

    A path has a leading axis L over λ: `path[i]` is one model. The axis K is there for softmax,
    three or more classes, and a 2-D y. Predictions are ([L,] rows [, K]).
    """

    theta: np.ndarray
    """([L,] [K,] n + 1): the intercept, then the slopes, in the units of X."""
    lam: Any
    """λ: a float, with an axis L for a path and K for a λ per target."""
    cost: Any
    """J(θ), ([L,] [K]). Like `status` and `iterations`, it has no K for softmax."""
    status: Any
    iterations: Any
    setup: Setup

    def __post_init__(self) -> None:
        for name, scalar in (("lam", float), ("status", Status), ("iterations", int)):
            if np.ndim(getattr(self, name)) == 0:
                object.__setattr__(self, name, scalar(getattr(self, name)))
        object.__setattr__(self, "cost", np.asarray(self.cost, self.theta.dtype)[()])
        freeze_arrays(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, tuple(vars(self).values())

    @classmethod
    def from_fit(
        cls,
        dataset: Dataset,
        *,
        theta: Any,
        lam: Any,
        cost: Any,
        status: Any,
        iterations: Any,
        path: bool,
    ) -> "Model":
        """From theta (L, outputs, n + 1), lam (L[, outputs]) and diagnostics (L, outputs or 1)."""
        first = slice(None) if path else 0
        output = slice(None) if dataset.output_axis else 0
        fit = (first, 0 if dataset.family.coupled else output)
        lam = np.array(lam, np.float64)
        return cls(
            np.asarray(theta, dataset.dtype)[first, output],
            lam[first] if lam.ndim == 1 else lam[fit],
            np.asarray(cost)[fit],
            np.asarray(status, np.int32)[fit],
            np.asarray(iterations, np.int32)[fit],
            Setup.of(dataset),
        )

    @property
    def family(self) -> str:
        return self.setup.family

    @property
    def coef(self) -> np.ndarray:
        return self.theta[..., 1:]

    @property
    def intercept(self) -> Any:
        return self.theta[..., 0][()]

    @property
    def converged(self) -> Any:
        return self.status == Status.CONVERGED

    @property
    def classes(self) -> np.ndarray | None:
        """The labels as they were given, in the order of `predict_proba`'s columns."""
        return self.setup.classes

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """A name per slope, with "column=level" for text; None unless X was a data frame."""
        return None if self.setup.schema is None else self.setup.schema.feature_names

    @property
    def is_path(self) -> bool:
        return self.theta.ndim - self.setup.output_axis == 2

    def decision_function(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The margins z = θ₀ + x·θ₁..ₙ + offset."""
        z, dtype = self._margins(*self.setup.read_rows(X, offset))
        z = z.astype(dtype, copy=False)
        return z.swapaxes(-1, -2) if self.setup.output_axis else z[..., 0, :]

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Values for a linear model, labels for classes, and 0 or 1 per column if multilabel."""
        if self.classes is None:
            return self.decision_function(X, offset=offset)
        z, _ = self._margins(*self.setup.read_rows(X, offset))
        decisions = decide(FAMILIES[self.family], z, self.setup.multilabel)
        return decisions.swapaxes(-1, -2) if self.setup.multilabel else self.classes[decisions]

    def predict_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """A column per class: h / Σh for one-vs-all, and each h as it is for multilabel."""
        z, dtype = self._margins(*self.setup.read_rows(X, offset))
        chances = probabilities(FAMILIES[self.family], z, self.setup.multilabel)
        return chances.astype(dtype, copy=False).swapaxes(-1, -2)

    def score(
        self,
        X: Any,
        y: Any,
        *,
        metric: str | None = None,
        sample_weight: Any = None,
        offset: Any = None,
    ) -> Any:
        """r2 or accuracy unless `metric` says otherwise; the mean over targets, and one per λ."""
        family = FAMILIES[self.family]
        default = "accuracy" if family.classifies else "r2"
        chosen = metrics.metric_named(default if metric is None else metric, family)
        data = self.setup.read_dataset(X, y, sample_weight, offset)
        z, _ = self._margins(data.X, data.offset)
        targets = data.y.T if data.y.ndim == 2 else metrics.indicators(data.y, data.outputs)
        scores = metrics.score(chosen, family, z, targets, data.sample_weight, data.multilabel)
        mean = metrics.mean_over_outputs(scores)
        return mean if self.is_path else float(mean)

    def summary(
        self, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None, level: float = 0.95
    ) -> Summary:
        """Standard errors and intervals, conditional on λ, given the data it was fitted on."""
        if self.is_path:
            raise ValueError("summary describes one model; choose one from the path with path[i]")
        data = self.setup.read_dataset(X, y, sample_weight, offset)
        z, _ = self._margins(data.X, data.offset)
        return summarize(data, self.theta, self.lam, self.cost, self.converged, z, level)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, at exactly this path, for `jaxreg.load`."""
        write_archive(path, "model", dataclasses.asdict(self))

    def __len__(self) -> int:
        if not self.is_path:
            raise TypeError("this is one model, not a path over λ; jaxreg.sweep returns a path")
        return len(self.theta)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> "Model":
        chosen = np.arange(len(self))[index]
        if chosen.ndim > 1:
            raise IndexError("a path has one axis to index, λ")
        fits = {name: getattr(self, name)[chosen] for name in _PER_FIT}
        return Model(**fits, setup=self.setup)

    def __repr__(self) -> str:
        parts = [repr(self.family), describe_lams(self.lam), f"{self.coef.shape[-1]} features"]
        if self.classes is not None:
            parts.append(f"{len(self.classes)} {'labels' if self.setup.multilabel else 'classes'}")
        elif self.setup.output_axis:
            parts.append(f"{self.setup.outputs} targets")
        if failed := np.count_nonzero(self.status):
            parts.append(f"{failed} of {np.size(self.status)} fits not converged")
        return f"Model({', '.join(parts)})"

    def _margins(self, X: Any, offset: np.ndarray | None) -> tuple[np.ndarray, np.dtype]:
        """([L,] outputs, rows), and the dtype in which to report what follows from them."""
        theta = self.theta.reshape(-1, self.theta.shape[-1])
        if len(theta) > 1:
            refuse_oversized((len(theta), X.shape[0]), np.float64, "the predictions")
        leading = self.theta.shape[:1] if self.is_path else ()
        z = margins(theta, X).reshape(*leading, self.setup.outputs, X.shape[0])
        dtype = np.promote_types(theta.dtype, result_dtype(X.dtype))
        return (z if offset is None else z + offset.T), dtype


def describe_lams(lam: Any) -> str:
    if np.ndim(lam) == 0:
        return f"λ={lam:.4g}"
    return f"{np.size(lam)} λ" + (f" in [{lam.min():.4g}, {lam.max():.4g}]" if lam.size else "")
