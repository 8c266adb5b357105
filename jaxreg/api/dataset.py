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
