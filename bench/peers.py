"""The Python peers on the CPU. Each takes a job and its settings, and returns a `Contender`."""

import importlib
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from bench import optima
from bench.job import ALL_ROWS, Contender, Fit, Job


def logistic(job: Job, **settings: Any) -> Contender:
    """A warm-started loop over scikit-learn's `LogisticRegression`."""
    return _paths(job, "sklearn.linear_model", _logistic_path, **settings)


def glum(job: Job, **settings: Any) -> Contender:
    """glum's own path over λ. Its CV class is not used: it keeps λ/m, not λ, across folds."""
    return _paths(job, "glum", _glum_path, **settings)


def logistic_cv(job: Job, **settings: Any) -> Contender:
    from sklearn.linear_model import LogisticRegressionCV

    _start_workers(settings.get("n_jobs", 1), "sklearn.linear_model")
    make = partial(LogisticRegressionCV, alphas=job.lams, cv=job.splits(), scoring="neg_log_loss")

    def fits(model: Any) -> Iterator[Fit]:
        yield Fit(model.alpha_, coefficients(model))
        for fold, path in enumerate(model.coefs_paths_[:, 0]):
            yield from (
                Fit(*pair, fold) for pair in zip(job.lams, np.roll(path, 1, -1), strict=True)
            )

    return Contender(lambda: make(**settings).fit(job.X, job.y), fits)


def ridge_cv(job: Job, **settings: Any) -> Contender:
    """scikit-learn's leave-one-out `RidgeCV`, which shows only its final fit."""
    from sklearn.linear_model import RidgeCV

    return Contender(
        lambda: RidgeCV(job.lams, **settings).fit(job.X, job.y),
        lambda model: [Fit(model.alpha_, coefficients(model))],
    )


def himalaya(job: Job, **settings: Any) -> Contender:
    """himalaya's `RidgeCV`, with a λ per target; it shows only its final fit."""
    from himalaya.ridge import RidgeCV

    make = partial(RidgeCV, job.lams, fit_intercept=True, cv=job.splits(), solver_params=settings)
    return Contender(
        lambda: make().fit(job.X, job.y),
        lambda model: [Fit(model.best_alphas_, np.vstack([model.intercept_, model.coef_]).T)],
    )


def coefficients(model: Any) -> np.ndarray:
    """An estimator's intercepts and slopes, K × (n+1)."""
    return np.column_stack([np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)])


def _logistic_path(X: Any, y: np.ndarray, lams: np.ndarray, **settings: Any) -> list:
    from sklearn.linear_model import LogisticRegression

    model, thetas = LogisticRegression(warm_start=True, **settings), []
    for lam in lams:
        model.alpha = lam
        thetas.append(coefficients(model.fit(X, y)))
    return thetas


def _glum_path(X: Any, y: np.ndarray, lams: np.ndarray, **settings: Any) -> np.ndarray:
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family="binomial", alpha=(lams / len(y)).tolist(), alpha_search=True, **settings
    ).fit(X, y)
    return np.column_stack([model.intercept_path_, model.coef_path_])[:, None]


def _paths(
    job: Job,
    module: str,
    path: Callable,
    n_jobs: int = 1,
    pieces: int = 1,
    dtype: str | None = None,
    **settings: Any,
) -> Contender:
    """One path per fold and class, shared among processes, then the scores and the refit.

    `pieces` cuts a path into interleaved parts, so that a lone path can use every process.
    """
    _start_workers(n_jobs, module)
    path, folds = partial(path, **settings), job.fold_ids[:-1] or [ALL_ROWS]
    parts = [job.lams[i::pieces] for i in range(pieces)]

    def run() -> list[Fit]:
        X, Y = job.X.astype(dtype or job.X.dtype, copy=False), job.targets()
        ys = [job.y] if job.family == "softmax" else Y.T.astype(int)
        tasks = [(fold, lams) for fold in folds for lams in parts]
        thetas = iter(
            Parallel(n_jobs)(
                delayed(_quietly)(path, X, y, lams, job.training(fold))
                for fold, lams in tasks
                for y in ys
            )
        )
        fits = [
            Fit(lam, theta, fold)
            for fold, lams in tasks
            for lam, theta in zip(lams, np.hstack([next(thetas) for _ in ys]), strict=True)
        ]
        if job.validates:
            held = {fold: (X[job.held_out(fold)], Y[job.held_out(fold)]) for fold in folds}
            losses = dict.fromkeys(job.lams, 0.0)
            for lam, theta, fold in fits:
                X_out, Y_out = held[fold]
                losses[lam] += optima.log_loss(optima.margins(theta, X_out), Y_out, job.family)
            best = np.array([min(losses, key=losses.__getitem__)])
            fits.append(Fit(best, np.hstack([_quietly(path, X, y, best) for y in ys])[0]))
        return fits

    return Contender(run, list)


def _quietly(
    path: Callable, X: Any, y: np.ndarray, lams: np.ndarray, rows: Any = slice(None)
) -> Any:
    with warnings.catch_warnings(action="ignore"):  # the gap says whether it converged
        return path(X if isinstance(rows, slice) else X[rows], y[rows], lams)


def _start_workers(count: int, module: str) -> None:
    """Starting processes and importing are not the peer's work, so do them before the clock."""
    _load(module)
    Parallel(count)(delayed(_load)(module) for _ in range(4 * count))


def _load(module: str) -> None:
    importlib.import_module(module)
