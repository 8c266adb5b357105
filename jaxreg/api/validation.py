"""`cross_validate`."""

import dataclasses
import functools
from typing import Any

import numpy as np

from jaxreg.api import exchange
from jaxreg.api.inputs import check_aligned
from jaxreg.api.job import Job, settle, warn
from jaxreg.api.options import read_lams
from jaxreg.api.results import CrossValidation
from jaxreg.api.search import Search
from jaxreg.engine.options import check_flag
from jaxreg.selection.categories import to_numpy
from jaxreg.selection.folds import Folds, make_folds
from jaxreg.selection.metrics import metric_named


def cross_validate(
    X: Any,
    y: Any,
    lams: Any = None,
    *,
    family: str,
    cv: Any = 5,
    groups: Any = None,
    metric: str | None = None,
    per_target: bool = False,
    refit: bool = True,
    seed: int | None = 0,
    sample_weight: Any = None,
    class_weight: Any = None,
    offset: Any = None,
    penalty_factor: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    method: str = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    progress: bool | None = None,
    mesh: Any = None,
    block_bytes: int | None = None,
) -> CrossValidation:
    """Score each λ on held-out rows, and fit the best. The other keywords are those of `fit`.

    Args:
        lams: Values of λ in any order. Left out, a grid is taken from the data, and extended
            while the best λ lies at an end and the score still improves.
        cv: A number of shuffled folds (stratified for classes), "loo", a fold id per row (−1
            always trains), a mask of validation rows, a splitter, or (train, test) index pairs.
        groups: A label per row. Rows of one group are never split between training and testing.
        metric: "mse" (the default) or "r2"; for classes "log_loss" (the default), "accuracy"
            or "auc".
        per_target: Choose a λ for each column of a 2-D y.
        refit: With one hold-out, False keeps the models of its training rows.
        seed: For shuffling the folds.

    >>> X = np.random.default_rng(0).normal(size=(50, 3))
    >>> y = X[:, 0] + np.random.default_rng(1).normal(size=50)
    >>> cross_validate(X, y, [1e-3, 3.0, 1e3], family="linear", cv="loo").best_lam
    3.0
    """
    arguments = settle(dict(locals()))
    check_flag("per_target", per_target)
    check_flag("refit", refit)
    grid = None if lams is None else read_lams(lams, "lams")
    check_aligned(arguments["X"], cv=cv, groups=groups)
    job = Job.read(arguments)
    folds = _read_folds(job, arguments)
    search = Search(job, folds, metric_named(metric, job.dataset.family), per_target, refit)
    with job.progress.stage(0):
        result = search.run(grid)
    if grid is not None:
        _warn_at_an_end(grid, result.best_lam)
    return result


def _read_folds(job: Job, arguments: dict[str, Any]) -> Folds:
    """The folds of the caller's rows, numbered as the job holds those rows."""
    data, X = job.dataset, arguments["X"]
    weights = data.sample_weight[job.places]
    make = functools.partial(
        make_folds,
        rows=len(weights),
        labels=data.y[job.places] if data.y.ndim == 1 else None,
        sample_weight=weights,
        seed=arguments["seed"],
    )
    given = {name: arguments[name] for name in ("cv", "groups", "y")}
    if job.in_cluster:
        given = {k: to_numpy(v, k) if exchange.is_global(v) else v for k, v in given.items()}
        # A splitter is the caller's own code, and may fail or shuffle in its own way.
        with exchange.together():
            folds = make(**given)
        name = "the folds that cv makes"
        parts = {"tested": folds.tested, "bounds": folds.bounds, "trained": folds.trained}
        exchange.agree({name: parts}, {name: "give the splitter a fixed random_state"})
    else:
        folds = make(X=X, **given)
    if len(weights) == len(data.y):
        return folds
    places = np.arange(len(data.y))[job.places]
    trained = {fold: places[rows] for fold, rows in folds.trained.items()}
    return dataclasses.replace(
        folds, rows=len(data.y), tested=places[folds.tested], trained=trained
    )


def _warn_at_an_end(lams: np.ndarray, best: Any) -> None:
    for end, side in ((lams.min(), "smaller"), (lams.max(), "larger")):
        count = np.count_nonzero(best == end)
        if count and end > 0 and lams.min() < lams.max():
            whose = f" for {count} of {np.size(best)} targets" if np.ndim(best) else ""
            warn(
                f"the best λ{whose} is {end:g}, at the end of the grid; try {side} values, or "
                "leave out lams for a grid that extends itself",
                UserWarning,
            )
