"""The survey's calls. Each returns jaxreg's and scikit-learn's way of doing the same thing.

Each takes the job, X as it came, and scikit-learn's tuned settings.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from sklearn import compose, linear_model, model_selection, pipeline, preprocessing

import jaxreg
from bench import peers
from bench.job import Job, deal

Both = tuple[Callable[[], Any], Callable[[], Any]]

SCORERS = {
    "mse": "neg_mean_squared_error",
    "r2": "r2",
    "log_loss": "neg_log_loss",
    "accuracy": "accuracy",
    "auc": "roc_auc",
}


def fit(job: Job, given: Any, tuned: dict) -> Both:
    """`fit` for one λ, `sweep` for more."""
    if job.family != "linear":
        return job.call, peers.logistic(job, **tuned).run
    # A copy of y per λ lets Ridge form XᵀX only once.
    model = linear_model.Ridge(job.lams)
    return job.call, lambda: model.fit(job.X, np.tile(job.y[:, None], len(job.lams)))


def validate(
    job: Job,
    given: Any,
    tuned: dict,
    cv: str = "count",
    metric: str | None = None,
    weights: bool = False,
    standardize: bool = False,
) -> Both:
    linear, rows = job.family == "linear", np.arange(len(job.y))
    metric = metric or ("mse" if linear else "log_loss")
    ids, groups = deal(job.y), rows // 20
    pairs = replace(job, folds=ids).splits()
    splitter = model_selection.ShuffleSplit(5, random_state=0)
    our_cv, their_cv = {
        "count": (5, 5),
        "groups": (5, replace(job, folds=groups % 5).splits()),
        "ids": (ids, pairs),
        "mask": (ids == 0, pairs[:1]),
        "pairs": (pairs, pairs),
        "splitter": (splitter, splitter),
        "loo": ("loo", None if linear else model_selection.LeaveOneOut()),
    }[cv]
    w = 1.0 + rows % 3 if weights else None
    options = dict(cv=our_cv, metric=metric, sample_weight=w, standardize=standardize)
    options.update(family=job.family, groups=groups if cv == "groups" else None)
    make = linear_model.RidgeCV if linear else linear_model.LogisticRegressionCV
    model = make(alphas=job.lams, cv=their_cv, scoring=their_cv and SCORERS[metric], **tuned)
    # The peer scales once, not fold by fold: less work than jaxreg does.
    scale = preprocessing.scale if standardize else np.asarray
    return (
        lambda: jaxreg.cross_validate(job.X, job.y, job.lams, **options).best,
        lambda: model.fit(scale(job.X), job.y, sample_weight=w),
    )


def solve(job: Job, given: Any, tuned: dict) -> Both:
    y = job.y.astype(job.X.dtype)
    return (
        lambda: np.asarray(jaxreg.solve(job.X, y, job.lams, family=job.family).theta),
        fit(job, given, tuned)[1],
    )


def gradient(job: Job, given: Any, tuned: dict) -> Both:
    """The derivative of a loss in λ. The peer pays for a finite difference: two fits."""
    jax.config.update("jax_enable_x64", True)

    def loss(lam: jax.Array, X: jax.Array, y: jax.Array) -> jax.Array:
        return jaxreg.logistic_cost(jaxreg.solve(X, y, lam, family=job.family).theta, X, y, 0.0)

    slope, y = jax.jit(jax.grad(loss)), job.y.astype(float)
    two_fits = fit(replace(job, lams=job.lams * [1.01, 0.99]), given, tuned)[1]
    return lambda: float(slope(job.lams[0], job.X, y)), two_fits


def predict(job: Job, given: Any, tuned: dict, rows: int) -> Both:
    X = np.resize(job.X, (rows, job.X.shape[1]))
    theirs = _estimator(job, tuned).fit(job.X, job.y)
    return partial(job.call().predict, X), partial(theirs.predict, X)


def frame(job: Job, given: Any, tuned: dict) -> Both:
    text = compose.make_column_selector(dtype_exclude="number")
    encode = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(sparse_output=False), text), remainder="passthrough"
    )
    theirs = pipeline.make_pipeline(encode, _estimator(job, tuned))
    return replace(job, X=given).call, partial(theirs.fit, given, job.y)


def estimator(job: Job, given: Any, tuned: dict) -> Both:
    from jaxreg import sklearn as ours

    if len(job.lams) == 1:  # λ = 1 is every estimator's default
        theirs = _estimator(job, tuned)
        models = getattr(ours, type(theirs).__name__)(), theirs
    elif job.family == "linear":
        models = ours.RidgeCV(job.lams), linear_model.RidgeCV(job.lams)
    else:
        models = (
            ours.LogisticRegressionCV(Cs=1 / job.lams, scoring="accuracy"),
            linear_model.LogisticRegressionCV(alphas=job.lams, scoring="accuracy", **tuned),
        )
    return partial(models[0].fit, job.X, job.y), partial(models[1].fit, job.X, job.y)


def _estimator(job: Job, tuned: dict) -> Any:
    make = linear_model.Ridge if job.family == "linear" else linear_model.LogisticRegression
    return make(alpha=job.lams[0], **tuned)
