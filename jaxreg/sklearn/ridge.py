"""`Ridge` and `RidgeCV`."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from jaxreg.api.job import Job
from jaxreg.api.options import read_lams
from jaxreg.engine.options import check_flag
from jaxreg.sklearn import leave_one_out
from jaxreg.sklearn.base import LinearEstimator
from jaxreg.sklearn.search import Searching, first_best


class LinearRegressor(MultiOutputMixin, RegressorMixin, LinearEstimator):
    def predict(self, X: Any) -> np.ndarray:
        z = self._margins(X)
        return z[0] if np.ndim(self.coef_) == 1 else z.T

    def _read_targets(self, X: Any, y: Any) -> tuple[Any, np.ndarray]:
        return self._read(X, y, multi_output=True, y_numeric=True)

    def _adopt(self, theta: np.ndarray) -> None:
        """A y of one column gets flat slopes, but keeps its axis in the intercept."""
        slopes = theta[..., 1:].copy()
        self.coef_ = slopes[0] if slopes.shape[:-1] == (1,) else slopes
        self.intercept_ = theta[..., 0].copy()[()] if self.fit_intercept else 0.0


class Ridge(LinearRegressor):
    """Ridge regression with λ = `alpha`: one value, or one per target.

    The arguments that tune scikit-learn's solvers are accepted and unused.
    """

    alpha: Any
    positive: bool

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        copy_X: bool = True,
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if self.positive:
            raise ValueError("jaxreg has no sign constraints; for positive=True use scikit-learn")
        lams = read_lams(self.alpha, "alpha")
        job = self._job(*self._read_targets(X, y), "linear", sample_weight)
        if len(lams) not in (1, job.dataset.outputs):
            raise ValueError(
                f"alpha must be one value, or one for each of the {job.dataset.outputs} targets; "
                f"got {len(lams)}"
            )
        model = job.fit(job.all_rows, lams.squeeze())
        self._adopt(model.theta)
        self.n_iter_ = np.array(model.iterations, np.int32, ndmin=1)
        return self


class RidgeCV(Searching, LinearRegressor):
    """`Ridge` with λ chosen from `alphas`: by exact leave-one-out, or on the folds of `cv`."""

    alphas: Any
    store_cv_results: bool
    alpha_per_target: bool
    _default_scoring = "r2"

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        gcv_mode: str | None = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        lams = read_lams(self.alphas, "alphas")
        for name in ("store_cv_results", "alpha_per_target"):
            check_flag(name, getattr(self, name))
            if getattr(self, name) and self.cv is not None:
                raise ValueError(f"{name}=True needs leave-one-out, so cv=None; got cv={self.cv}")
        X, y = self._read_targets(X, y)
        # Like scikit-learn, leave one out in float64: its residuals can be far smaller than y.
        working = X.astype(np.float64, copy=False) if self.cv is None else X
        job = self._job(working, y, "linear", sample_weight)
        weights = None if sample_weight is None else job.dataset.sample_weight

        if self.cv is None:
            scores = self._leave_one_out(job, y, lams, self._route("fit", weights, params)[1])
            best = first_best(scores)
            theta = job.fit(job.all_rows, np.asarray(lams[best])).theta
        else:
            paths = self._search(job, X, y, lams, weights, params)
            scores = paths.scores.mean(0)
            best = first_best(scores)
            theta = paths.theta[-1, best].reshape(*y.shape[1:], -1)
        self.alpha_, self.best_score_ = lams[best], np.fmax.reduce(scores)
        self._adopt(theta.astype(X.dtype, copy=False))
        if self.store_cv_results:
            self.cv_results_: np.ndarray = self.cv_results_.astype(X.dtype, copy=False)
        return self

    def _leave_one_out(
        self, job: Job, y: np.ndarray, lams: np.ndarray, keywords: dict[str, Any]
    ) -> np.ndarray:
        """The score of each λ, or (λ, targets) if each target gets its own."""
        each = self.alpha_per_target and job.dataset.outputs > 1
        if self.scoring is None:
            results = leave_one_out.squared_errors(job, lams, each or self.store_cv_results)
            results *= job.dataset.sample_weight[:, None, None]
            scores = -results.mean(0 if each else (0, 2))
        else:
            results = leave_one_out.predictions(job, lams)
            scorer, echo = self._scorer(), leave_one_out.Echo()

            def score(predicted: np.ndarray, true: np.ndarray) -> float:
                return scorer(echo, predicted.reshape(true.shape), true, **keywords)

            by_lam = results.swapaxes(0, 1)
            scores = np.array([[*map(score, z.T, y.T)] if each else score(z, y) for z in by_lam])
        if self.store_cv_results:
            self.cv_results_ = results.swapaxes(1, 2).reshape(*y.shape, len(lams))
        return scores

    def _at(self, lam: float, theta: np.ndarray) -> Ridge:
        estimator = Ridge(lam, fit_intercept=self.fit_intercept)
        estimator._adopt(theta)
        return estimator
