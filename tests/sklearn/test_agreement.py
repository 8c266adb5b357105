"""The same arguments give the same numbers as scikit-learn's estimators, run to convergence."""

import warnings

import numpy as np
import pytest
import scipy.sparse
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import ShuffleSplit
from sklearn.multiclass import OneVsRestClassifier

from jaxreg.sklearn import LogisticRegression, LogisticRegressionCV, Ridge, RidgeCV

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 4)) + np.arange(4)
Y = (X - X.mean(0)) @ rng.normal(size=(4, 3)) + rng.normal(size=(150, 3)) * [1, 2, 4]
WEIGHTS = rng.uniform(0.2, 3, 150)
TARGETS = {"flat": Y[:, 0], "column": Y[:, :1], "three": Y}
LABELS = {"two": np.where(Y[:, 0] > 0.5, "yes", "no"), "three": 10 * Y.argmax(1)}
TIGHT = {"solver": "newton-cholesky", "tol": 1e-12}
ALPHAS = [10.0, 0.1, 300.0, 1.0]


def compare(kind, options, y, weights, attributes, X=X, atol=1e-6):
    ours = kind(**options).fit(X, y, sample_weight=weights)
    classifies = hasattr(ours, "classes_")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Its deprecations differ from release to release.
        theirs = getattr(linear_model, kind.__name__)(**options, **(TIGHT if classifies else {}))
        theirs.fit(X, y, sample_weight=weights)
        pairs = {name: (getattr(ours, name), getattr(theirs, name)) for name in attributes}
    pairs |= {
        name: (getattr(ours, name), getattr(theirs, name)) for name in ("coef_", "intercept_")
    }
    methods = ("decision_function", "predict_proba", "predict_log_proba")
    for name in methods if classifies else ("predict",):
        pairs[name] = getattr(ours, name)(X), getattr(theirs, name)(X)
    pairs["score"] = ours.score(X, y), theirs.score(X, y)
    for name, (got, expected) in pairs.items():
        if isinstance(expected, dict):
            assert list(got) == list(expected)
            got, expected = list(got.values()), list(expected.values())
        assert np.shape(got) == np.shape(expected), name
        np.testing.assert_allclose(got, expected, rtol=atol, atol=atol, err_msg=name)
    if classifies:
        np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    return ours, theirs


def negative_worst_error(estimator, X, y, sample_weight=None):
    return -abs(estimator.predict(X) - y).max()


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("options", [{}, {"alpha": 0}, {"alpha": [7.0], "fit_intercept": False}])
def test_ridge(options, target, weights):
    compare(Ridge, options, TARGETS[target], weights, [], atol=1e-10)


def test_ridge_with_an_alpha_per_target():
    compare(Ridge, {"alpha": np.array([0.0, 5.0, 500.0])}, Y, WEIGHTS, [], atol=1e-10)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("target", ["flat", "three"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alphas": ALPHAS, "store_cv_results": True},
        {"alphas": ALPHAS, "store_cv_results": True, "scoring": "neg_mean_absolute_error"},
        {"alphas": ALPHAS, "scoring": "explained_variance", "fit_intercept": False},
        {"alphas": ALPHAS, "alpha_per_target": True},
        {"alphas": ALPHAS, "cv": 5},
        {"alphas": ALPHAS, "cv": 5, "scoring": "neg_mean_squared_error"},
        {"alphas": ALPHAS, "cv": ShuffleSplit(5, train_size=0.5, test_size=9, random_state=0)},
        {"alphas": ALPHAS, "cv": 5, "scoring": negative_worst_error},
    ],
)
def test_ridge_cv(options, target, weights):
    stored = ["cv_results_"] if "store_cv_results" in options else []
    attributes = ["alpha_", "best_score_", *stored]
    compare(RidgeCV, options, TARGETS[target], weights, attributes, atol=1e-9)


def test_ridge_cv_scores_each_target_with_any_scorer():
    options = {"alphas": ALPHAS, "alpha_per_target": True, "scoring": "r2"}
    ours, _ = compare(RidgeCV, options, Y, WEIGHTS, ["alpha_", "best_score_"], atol=1e-9)
    assert len(set(ours.alpha_)) > 1


def test_ridge_cv_takes_scorers_of_a_ranking():
    options = {"alphas": ALPHAS, "scoring": "roc_auc"}
    compare(RidgeCV, options, 1.0 * (Y[:, 0] > np.median(Y[:, 0])), None, ["alpha_", "best_score_"])


def test_leave_one_out_predictions_where_the_fit_interpolates():
    wide, y = 1e4 * np.random.default_rng(1).normal(size=(10, 30)), Y[:10, 0]
    fitted = RidgeCV([1e-9], scoring="r2", store_cv_results=True).fit(wide, y)
    for row, others in enumerate(~np.eye(10, dtype=bool)):
        refit = linear_model.Ridge(1e-9, solver="svd").fit(wide[others], y[others])
        np.testing.assert_allclose(fitted.cv_results_[row], refit.predict(wide[[row]]), rtol=1e-4)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize(
    "options",
    [{}, {"C": 0.02, "class_weight": "balanced"}, {"C": np.inf}, {"fit_intercept": False}],
)
def test_logistic(options, labels, weights):
    ours = LogisticRegression(**options).fit(X, LABELS[labels], weights)
    if labels == "three" and options.get("C") == np.inf:  # Only differences are determined.
        with warnings.catch_warnings(action="ignore"):
            theirs = linear_model.LogisticRegression(**options, **TIGHT)
            theirs.fit(X, LABELS[labels], weights)
        np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    else:
        compare(LogisticRegression, options, LABELS[labels], weights, [])
    assert ours.n_iter_.shape == (1,)


@pytest.mark.parametrize(
    ("options", "same"),
    [
        ({"alpha": 4.0}, {"C": 0.25}),
        ({"penalty": None}, {"C": np.inf}),
        ({"penalty": "elasticnet", "l1_ratio": 0}, {}),
        ({"tol": 0.1, "max_iter": 1, "solver": "saga", "n_jobs": -1, "random_state": 1}, {}),
    ],
)
def test_other_spellings_of_one_logistic_model(options, same):
    first, second = (LogisticRegression(**each).fit(X, LABELS["two"]) for each in (options, same))
    np.testing.assert_array_equal(first.coef_, second.coef_)


def test_default_tolerances_reach_the_optimum_on_unscaled_data():
    raw, y = load_breast_cancer(return_X_y=True)
    compare(LogisticRegression, {"max_iter": 100}, y, None, [], X=raw[:, :4], atol=1e-4)


def test_one_vs_all():
    ours = LogisticRegression(multi_class="ovr").fit(X, LABELS["three"])
    theirs = OneVsRestClassifier(linear_model.LogisticRegression(**TIGHT)).fit(X, LABELS["three"])
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


def test_two_class_softmax_shows_half_the_margin_of_a_logistic_fit_at_twice_the_c():
    softmax = LogisticRegression(C=0.1, multi_class="multinomial").fit(X, LABELS["two"])
    logistic = LogisticRegression(C=0.2).fit(X, LABELS["two"])
    np.testing.assert_allclose(2 * softmax.coef_, logistic.coef_, atol=1e-6)
    np.testing.assert_allclose(softmax.predict_proba(X), logistic.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, None),
        ({"scoring": "neg_log_loss", "use_legacy_attributes": True}, WEIGHTS),
        ({"scoring": "balanced_accuracy", "use_legacy_attributes": False}, WEIGHTS),
        ({"scoring": "roc_auc_ovr", "class_weight": "balanced"}, None),
        ({"scoring": "neg_log_loss", "class_weight": "balanced", "refit": False}, WEIGHTS),
        ({"Cs": np.geomspace(30, 0.01, 10), "fit_intercept": False}, WEIGHTS),
    ],
)
def test_logistic_cv(options, weights, labels):
    attributes = ["C_", "Cs_", "scores_", "coefs_paths_"]
    ours, theirs = compare(
        LogisticRegressionCV, options, LABELS[labels], weights, attributes, atol=1e-5
    )
    assert ours.n_iter_.shape == theirs.n_iter_.shape


def test_sparse_input_gives_the_dense_answer():
    dense, sparse = (RidgeCV(cv=5).fit(data, Y) for data in (X, scipy.sparse.csc_matrix(X)))
    np.testing.assert_allclose(sparse.coef_, dense.coef_, rtol=1e-8)
    np.testing.assert_allclose(sparse.best_score_, dense.best_score_, rtol=1e-8)
