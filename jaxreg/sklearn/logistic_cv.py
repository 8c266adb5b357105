"""`LogisticRegressionCV`."""

import numbers
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.metadata_routing import UNUSED

from jaxreg.api.inputs import read_sample_weight
from jaxreg.api.options import read_lams
from jaxreg.engine.options import check_choice, check_flag
from jaxreg.sklearn.base import RELEASE
from jaxreg.sklearn.logistic import LinearClassifier, LogisticRegression
from jaxreg.sklearn.search import Paths, Searching, first_best

_GRID = 10


class LogisticRegressionCV(Searching, LinearClassifier):
    """`LogisticRegression` with λ chosen by cross-validation, all folds and λ in one batch.

    The grid is `Cs` or `alphas`: the values, or how many to spread from 1e-4 to 1e4. The defaults
    of `scoring` and `use_legacy_attributes` are those of the installed scikit-learn.
    """

    Cs: Any
    alphas: Any
    l1_ratios: Any
    refit: bool
    use_legacy_attributes: bool
    _default_scoring = "accuracy" if RELEASE < (1, 11) else "neg_log_loss"
    # `score` only forwards weights, so routing must refuse those that the scorer does not ask for.
    __metadata_request__score: ClassVar = {"sample_weight": UNUSED}

    def __init__(
        self,
        *,
        Cs: Any = _GRID,
        alphas: Any = _GRID,
        cv: Any = None,
        scoring: Any = None,
        refit: bool = True,
        penalty: str = "l2",
        l1_ratios: Any = None if RELEASE < (1, 10) else (0.0,),
        fit_intercept: bool = True,
        class_weight: Any = None,
        multi_class: str = "auto",
        use_legacy_attributes: bool = RELEASE < (1, 10),
        verbose: int = 0,
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 100,
        dual: bool = False,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        check_flag("refit", self.refit)
        check_choice("penalty", self.penalty, ("l2", "l1", "elasticnet"))
        self._refuse_l1("l1_ratios", self.l1_ratios)
        by_alpha = self._read_grid()
        X, codes, job = self._read_classes(X, y, sample_weight)
        if self.class_weight is not None and RELEASE >= (1, 10):
            sample_weight = job.dataset.sample_weight  # Class weights count in the scores too.
        elif sample_weight is not None:
            sample_weight = read_sample_weight(sample_weight, len(codes))
        paths = self._search(job, X, codes, self.alphas_, sample_weight, params)

        if self.refit:
            best = first_best(paths.scores.sum(0))
            self._adopt(paths.theta[-1, best])
        else:
            best = first_best(paths.scores.T)
            self._adopt(paths.theta[np.arange(len(best)), best].mean(0))
        chosen = (self.alphas_ if by_alpha else self.Cs_)[best].mean()
        alpha, C = (chosen, _inverse(chosen)) if by_alpha else (_inverse(chosen), chosen)
        self._report(paths, alpha, C)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """By `scoring`."""
        _, keywords = self._route("score", sample_weight, params)
        return self._scorer()(self, X, y, **keywords)

    def _read_grid(self) -> bool:
        """Set `alphas_` and `Cs_`, and say whether `alphas` gave them."""
        grids = {"Cs": self.Cs, "alphas": self.alphas}
        given = [name for name, grid in grids.items() if np.ndim(grid) or grid != _GRID]
        if len(given) > 1:
            raise ValueError("set either Cs or alphas, not both")
        by_alpha = given == ["alphas"] or (not given and RELEASE >= (1, 10))
        grid = grids[name := "alphas" if by_alpha else "Cs"]
        if isinstance(grid, numbers.Integral):
            if grid < 1:
                raise ValueError(f"{name} must be at least 1, or the values to try; got {grid}")
            self.alphas_, self.Cs_ = np.logspace(4, -4, int(grid)), np.logspace(-4, 4, int(grid))
        elif by_alpha:
            self.alphas_ = read_lams(grid, name)
            self.Cs_ = _inverse(self.alphas_)
        else:
            self.Cs_ = np.array(grid, np.float64, ndmin=1)
            if not (self.Cs_ > 0).all():
                raise ValueError(f"Cs must be positive, or inf for no penalty; got {grid!r}")
            self.alphas_ = read_lams(1 / self.Cs_, name)
        return by_alpha

    def _at(self, lam: float, theta: np.ndarray) -> LogisticRegression:
        estimator = LogisticRegression(C=_inverse(lam), multi_class=self.multi_class)
        estimator.classes_ = np.arange(len(self.classes_))
        estimator._adopt(theta)
        return estimator

    def _report(self, paths: Paths, alpha: float, C: float) -> None:
        """scikit-learn's layouts, which put the intercept last and have an axis for `l1_ratios`."""
        theta = self._shown(paths.theta[:-1])
        coefs = np.roll(theta, -1, -1) if self.fit_intercept else theta[..., 1:]
        scores, iterations = paths.scores, paths.iterations[:-1]
        self.l1_ratios_ = np.zeros(1)
        values: dict[str, Any] = {"alpha_": float(alpha), "C_": float(C), "l1_ratio_": 0.0}
        if self.use_legacy_attributes:
            labels = self.classes_[-theta.shape[-2] :]
            values = {name: np.full(len(labels), value) for name, value in values.items()}
            coefs = np.moveaxis(coefs, -2, 0)
            if self.l1_ratios is not None:
                coefs = coefs[..., None, :]
                scores, iterations = scores[..., None], iterations[..., None]
            values["coefs_paths_"] = dict(zip(labels, coefs, strict=True))
            values.update(scores_=dict.fromkeys(labels, scores), n_iter_=iterations[None])
        else:
            values["coefs_paths_"] = coefs[:, None]
            values.update(scores_=scores[:, None], n_iter_=iterations[:, None])
        self.__dict__.update(values)


def _inverse(values: Any) -> Any:
    with np.errstate(divide="ignore"):
        return np.divide(1.0, values)
