"""Checked training data, as the front door hands it to the engine."""

import dataclasses
from typing import Any

import numpy as np

from jaxreg.objective.families import Family


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Finite, consistent inputs. Arrays may be the caller's own, so nothing writes to them."""

    family: Family
    X: Any
    """m × n: NumPy of any real or boolean dtype, canonical SciPy CSR, or a JAX array."""
    dtype: np.dtype
    """Of the results: float32 or float64."""
    y: np.ndarray
    """(m,) int32 indices into `classes`, or (m, outputs) floats (linear and multilabel)."""
    outputs: int
    """Margins per row: 1 for binary logistic, whose margin is that of the second class."""
    output_axis: bool
    """Whether results show an axis for the outputs."""
    classes: np.ndarray | None
    multilabel: bool
    sample_weight: np.ndarray
    """(m,) float64; ones by default."""
    class_weight: np.ndarray | str | None
    """One factor per class, or "balanced"."""
    offset: np.ndarray | None
    """(m, 1) or (m, outputs) float64."""
    penalty_factor: np.ndarray
    """(n,) float64; ones by default."""
    standardized: np.ndarray
    """(n,) bool: the columns whose penalty is multiplied by their variance."""
    fit_intercept: bool
    schema: Any
    """How a data frame became X; None for arrays."""
    targets: tuple[str, ...] | None
    """The column names of a linear model's y, if it was a data frame."""

    def training_weights(self, multiplicity: np.ndarray | float) -> np.ndarray:
        """Each row's weight in a fit that uses it `multiplicity` times: (m,) float64."""
        weights = multiplicity * self.sample_weight
        if self.class_weight is None:
            return weights
        if isinstance(self.class_weight, np.ndarray):
            return weights * self.class_weight[self.y]
        # Balanced: the classes present share the same total weight equally.
        totals = np.bincount(self.y, weights)
        share = totals.sum() / max(int(np.count_nonzero(totals)), 1)
        return weights * (share / np.where(totals > 0, totals, 1))[self.y]
