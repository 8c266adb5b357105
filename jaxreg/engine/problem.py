"""What the front door hands to the engine."""

import dataclasses
import functools
from typing import Any

import numpy as np
import scipy.sparse

from jaxreg.engine.design import Layout
from jaxreg.objective.families import Family


@dataclasses.dataclass(frozen=True)
class Problem:
    """Checked data and settings: all that the fits of one call share."""

    family: Family
    X: Any
    dtype: np.dtype
    """Of the results."""
    y: np.ndarray
    """(rows,) class indices or (rows, outputs) numbers."""
    outputs: int
    offset: np.ndarray | None
    weights: np.ndarray
    """Of a fit on all rows."""
    penalty_factor: np.ndarray
    standardized: np.ndarray
    fit_intercept: bool
    layout: Layout
    method: str
    tol: float
    max_iter: int | None

    @property
    def on_host(self) -> bool:
        """Whether NumPy can work on X as it is, with no working copy."""
        return isinstance(self.X, np.ndarray) and self.layout.on_one_cpu

    @functools.cached_property
    def entries(self) -> np.ndarray:
        """How many each column of a sparse X has."""
        return np.bincount(self.X.indices, minlength=self.X.shape[1])

    @functools.cached_property
    def columns(self) -> int:
        """How many the working copy keeps. Text is often mostly empty columns, with slope 0."""
        count = self.X.shape[1]
        filled = int(np.count_nonzero(self.entries)) if scipy.sparse.issparse(self.X) else count
        return filled if 2 * filled < count else count
