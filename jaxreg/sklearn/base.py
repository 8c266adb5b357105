"""What the estimators share: scikit-learn's input rules, the front door's job, and margins."""

from typing import Any

import numpy as np
import scipy.sparse
import sklearn
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning as SklearnConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxreg.api import job
from jaxreg.api.arrays import as_matrix
from jaxreg.api.fitting import fit
from jaxreg.api.margins import margins

RELEASE = tuple(map(int, sklearn.__version__.split(".")[:2]))
"""Where scikit-learn's behaviour has changed, the estimators follow the installed release."""

# The front door finds NaN and infinities, and says where; a second scan would only cost time.
_ARRAYS = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": False}


class ConvergenceWarning(job.ConvergenceWarning, SklearnConvergenceWarning):
    """Caught by a filter for either library's warning."""


class Job(job.Job):
    warning = ConvergenceWarning


class LinearEstimator(BaseEstimator):
    """Predictions come from `coef_` and `intercept_` alone, so users may edit those."""

    fit_intercept: bool
    coef_: Any
    intercept_: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store the constructor's arguments untouched, as `clone` requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _read(self, X: Any, y: Any, **rules: bool) -> tuple[Any, np.ndarray]:
        return validate_data(self, X, y, **_ARRAYS, **rules)

    def _job(self, X: Any, y: np.ndarray, family: str, sample_weight: Any) -> job.Job:
        self.solver_ = "jaxreg"
        # scikit-learn's `tol` and `max_iter` are tuned to its solvers, and here would only
        # spoil the fit.
        options = {
            "family": family,
            "sample_weight": sample_weight,
            "fit_intercept": self.fit_intercept,
            "progress": bool(getattr(self, "verbose", False)),
        }
        return Job.read({**(fit.__kwdefaults__ or {}), **options, "X": X, "y": y})

    def _margins(self, X: Any) -> np.ndarray:
        """(outputs, rows)."""
        check_is_fitted(self, "coef_")
        X = as_matrix(validate_data(self, X, reset=False, **_ARRAYS))
        sparse = scipy.sparse.issparse(self.coef_)
        slopes = np.atleast_2d(self.coef_.toarray() if sparse else self.coef_)
        intercepts = np.broadcast_to(self.intercept_, len(slopes))
        z = margins(np.column_stack([intercepts, slopes]), X)
        return z.astype(np.promote_types(slopes.dtype, X.dtype), copy=False)
