"""`LogisticRegression`, and the parts of it that `LogisticRegressionCV` shares."""

import math
import numbers
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from jaxreg.api.inputs import read_sample_weight
from jaxreg.api.job import Job
from jaxreg.api.options import read_lams
from jaxreg.engine.options import check_choice
from jaxreg.objective.families import LOGISTIC, SOFTMAX, Family
from jaxreg.objective.predictions import probabilities
from jaxreg.sklearn.base import LinearEstimator


class LinearClassifier(ClassifierMixin, LinearEstimator):
    class_weight: Any
    multi_class: str
    penalty: str | None
    classes_: np.ndarray

    def decision_function(self, X: Any) -> np.ndarray:
        """The margins: (rows,) for two classes, else (rows, classes)."""
        z = self._margins(X)
        return z[0] if len(z) == 1 else z.T

    def predict(self, X: Any) -> np.ndarray:
        z = self._margins(X)
        # A margin of exactly 0 is the first class in scikit-learn, and the second in `Model`.
        return np.take(self.classes_, (z[0] > 0).astype(int) if len(z) == 1 else z.argmax(0))

    def predict_proba(self, X: Any) -> np.ndarray:
        z = self._margins(X)
        if self._family().coupled and len(z) == 1:
            z = np.vstack([-z, z])
        return probabilities(self._family(), z).T

    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse array."""
        check_is_fitted(self)
        self.coef_ = scipy.sparse.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Undo `sparsify`."""
        self.coef_ = self.sparsify().coef_.toarray()
        return self

    def _family(self) -> Family:
        many = self.multi_class == "auto" and len(self.classes_) > 2
        return SOFTMAX if many or self.multi_class == "multinomial" else LOGISTIC

    def _read_classes(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, np.ndarray, Job]:
        """X, the class codes, and a job whose row weights include the class weights."""
        check_choice("multi_class", self.multi_class, ("auto", "multinomial", "ovr"))
        X, y = self._read(X, y)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class ({y[0]}); a classifier needs at least two")
        weights = read_sample_weight(sample_weight, len(y))
        if self.class_weight is not None:
            with np.errstate(divide="ignore"):  # A class of no weight, when balanced.
                factors = compute_class_weight(
                    self.class_weight, classes=self.classes_, y=y, sample_weight=weights
                )
            if not (factors >= 0).all():
                raise ValueError(f"class_weight must not be negative; got {self.class_weight}")
            weights = weights * np.where(weights > 0, factors[codes], 0)
        return X, codes, self._job(X, codes, self._family().name, weights)

    def _refuse_l1(self, name: str, ratios: Any) -> None:
        check_choice("penalty", self.penalty, ("l2", None, "l1", "elasticnet"))
        mixed = ratios is not None and np.any(np.asarray(ratios) != 0)
        if self.penalty == "l1" or (mixed and self.penalty is not None):
            given = f"{name}={ratios!r}" if mixed else "penalty='l1'"
            raise ValueError(
                f"jaxreg has no L1 penalty, which {given} asks for; use an L2 penalty, or "
                "scikit-learn's own estimator"
            )

    def _shown(self, theta: np.ndarray) -> np.ndarray:
        """The rows of theta (..., outputs, n + 1) that scikit-learn keeps: one for two classes."""
        return theta[..., -1:, :] if len(self.classes_) == 2 else theta

    def _adopt(self, theta: np.ndarray) -> None:
        theta = self._shown(np.atleast_2d(theta))
        self.intercept_, self.coef_ = theta[:, 0].copy(), theta[:, 1:].copy()


class LogisticRegression(LinearClassifier):
    """L2-penalised logistic regression, with λ = 1/`C` or λ = `alpha`.

    Three or more classes are fitted by softmax, or one-vs-all with `multi_class="ovr"`. The
    arguments that tune scikit-learn's solvers are accepted and unused.
    """

    C: float
    alpha: float
    l1_ratio: float | None

    def __init__(
        self,
        penalty: str | None = "l2",
        *,
        C: float = 1.0,
        alpha: float = 1.0,
        l1_ratio: float | None = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        multi_class: str = "auto",
        verbose: int = 0,
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 100,
        dual: bool = False,
        intercept_scaling: float = 1,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        lam = self._lam()
        self._refuse_l1("l1_ratio", self.l1_ratio if lam else 0)
        *_, job = self._read_classes(X, y, sample_weight)
        model = job.fit(job.all_rows, np.array(lam))
        self._adopt(model.theta)
        self.n_iter_ = np.array([np.max(model.iterations)], np.int32)
        return self

    def _lam(self) -> float:
        if not (isinstance(self.C, numbers.Real) and 0 < self.C <= math.inf):
            raise ValueError(f"C must be a positive number, or inf for no penalty; got {self.C!r}")
        if np.ndim(self.alpha):
            raise ValueError(f"alpha must be one number; got {self.alpha!r}")
        (alpha,) = read_lams(self.alpha, "alpha")
        if self.C != 1 and alpha != 1:
            raise ValueError(f"set either C or alpha, not both; got C={self.C} and alpha={alpha}")
        return 0.0 if self.penalty is None else alpha / self.C
