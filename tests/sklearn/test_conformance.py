"""The estimators behave as scikit-learn expects of any estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import exceptions, linear_model
from sklearn.base import is_classifier
from sklearn.datasets import load_iris
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import jaxreg
from jaxreg.sklearn import LogisticRegression, LogisticRegressionCV, Ridge, RidgeCV

ESTIMATORS = [Ridge, RidgeCV, LogisticRegression, LogisticRegressionCV]
X, y = load_iris(return_X_y=True)


# The checks' data is tiny: some classes have three rows, and some folds lack a class.
@pytest.mark.filterwarnings("ignore::jaxreg.ConvergenceWarning", "ignore:The least populated")
@parametrize_with_checks([Ridge(), RidgeCV(), LogisticRegression(), LogisticRegressionCV(cv=3)])
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_pickle_keeps_predictions_and_no_data(kind):
    fitted = kind().fit(X, y)
    saved = pickle.dumps(fitted)
    np.testing.assert_array_equal(pickle.loads(saved).predict(X), fitted.predict(X))
    assert X[:5].tobytes() not in saved


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_takes_every_argument_of_its_namesake(kind):
    theirs = getattr(linear_model, kind.__name__)()
    assert set(theirs.get_params()) <= set(kind().get_params())


@pytest.mark.parametrize(("kind", "name"), [(Ridge, "alpha"), (LogisticRegression, "C")])
def test_grid_search_over_a_pipeline(kind, name):
    pipeline = make_pipeline(StandardScaler(), kind())
    grid = {f"{kind.__name__.lower()}__{name}": [0.01, 1.0, 100.0]}
    search = GridSearchCV(pipeline, grid, cv=3).fit(X, y)
    direct = kind(**{name: next(iter(search.best_params_.values()))})
    direct.fit(StandardScaler().fit_transform(X), y)
    np.testing.assert_allclose(search.best_estimator_[-1].coef_, direct.coef_, atol=1e-5)
    assert is_classifier(search) == (kind is LogisticRegression)


@pytest.mark.parametrize("kind", [RidgeCV, LogisticRegressionCV])
def test_groups_are_routed_to_the_splitter(kind):
    groups = np.arange(len(y)) % 10
    listed = kind(cv=list(GroupKFold().split(X, y, groups))).fit(X, y)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        kind(cv=GroupKFold()).fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(kind(cv=GroupKFold())).fit(X, y, groups=groups)[-1]
    scores = "scores_" if is_classifier(routed) else "best_score_"
    np.testing.assert_equal(getattr(routed, scores), getattr(listed, scores))


def test_routing_refuses_weights_that_the_scorer_would_drop():
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = get_scorer("accuracy").set_score_request(sample_weight=False)
        fitted = LogisticRegressionCV(scoring=scorer).fit(X, y)
        with pytest.raises(TypeError, match="not routed"):
            fitted.score(X, y, sample_weight=np.ones(len(y)))


def test_frames_keep_their_names():
    frame = pd.DataFrame(X, columns=list("abcd"))
    fitted = LogisticRegressionCV(scoring="f1_macro").fit(frame, y)
    assert list(fitted.feature_names_in_) == list("abcd")
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(frame[list("dcba")])


def test_predictions_follow_edited_and_sparse_coefficients():
    fitted = LogisticRegression().fit(X, y)
    fitted.coef_[:, 0] = 0
    expected = X @ fitted.coef_.T + fitted.intercept_
    np.testing.assert_allclose(fitted.sparsify().decision_function(X), expected)
    np.testing.assert_allclose(fitted.densify().decision_function(X), expected)


def test_either_library_s_filter_catches_the_convergence_warning():
    with pytest.warns(exceptions.ConvergenceWarning, match="no optimum") as caught:
        LogisticRegression(penalty=None).fit(X, y == 0)
    assert issubclass(caught[0].category, jaxreg.ConvergenceWarning)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (LogisticRegression(penalty="l1"), "no L1 penalty"),
        (LogisticRegression(l1_ratio=0.5), "no L1 penalty, which l1_ratio=0.5"),
        (LogisticRegressionCV(l1_ratios=[0, 1]), "no L1 penalty"),
        (LogisticRegression(penalty="ridge"), "penalty must be one of"),
        (LogisticRegression(C=0), "C must be a positive"),
        (LogisticRegression(alpha=-1), "alpha must not be negative"),
        (LogisticRegression(C=2, alpha=2), "either C or alpha"),
        (LogisticRegression(multi_class="ova"), "multi_class must be one of"),
        (LogisticRegression(class_weight={0: -1}), "class_weight must not be negative"),
        (LogisticRegressionCV(Cs=[1, 0]), "Cs must be positive"),
        (LogisticRegressionCV(Cs=0), "Cs must be at least 1"),
        (LogisticRegressionCV(Cs=3, alphas=[1]), "either Cs or alphas"),
        (LogisticRegressionCV(scoring="best"), "not a valid scoring"),
        (Ridge(positive=True), "positive=True"),
        (Ridge([1, 2]), "one for each of the 1 targets"),
        (RidgeCV([1, -1]), "alphas must not be negative"),
        (RidgeCV(cv=3, alpha_per_target=True), "alpha_per_target=True needs leave-one-out"),
    ],
)
def test_bad_arguments_are_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, y)
