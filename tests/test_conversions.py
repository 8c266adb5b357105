"""The table of λ conversions in docs/objective.md, against each library's own fits."""

import numpy as np
import pytest
from sklearn import linear_model

import jaxreg

i = np.arange(1, 41)
X = np.column_stack([np.sin(i), 3 * np.cos(0.7 * i) + 1, i % 7 / 2])
signal = X @ [1, -0.5, 0.8] + 2 * np.sin(2.3 * i)
Y = {
    "linear": 3 * signal,
    "logistic": (signal > 0.5).astype(int),
    "softmax": np.digitize(signal, [0, 1.5]),
}
WEIGHTS = 1.0 + i % 3
M = WEIGHTS.sum()

# From R's glmnet 5.0: coef(glmnet(X, y, family, weights, alpha = 0, lambda = 0.3, thresh = 1e-20))
# with the `standardize` and `intercept` of each row.
GLMNET = [
    ("linear", False, True, [-0.33773812, 2.66252411, -1.41861553, 2.34965193]),
    ("linear", True, True, [-0.42583678, 2.76929882, -1.36816535, 2.37258299]),
    ("linear", False, False, [0, 2.66860806, -1.45026486, 2.20398674]),
    ("logistic", False, True, [0.13845550, 0.23299292, -0.28599344, 0.20401095]),
    ("logistic", True, True, [-0.03224738, 0.34248323, -0.15951494, 0.22614637]),
    (
        "softmax",
        False,
        True,
        [
            [0.34098818, -0.07226441, 0.25050262, -0.31350956],
            [-0.32212871, -0.06110024, 0.11981321, 0.10855951],
            [-0.01885947, 0.13336465, -0.37031583, 0.20495004],
        ],
    ),
]


def theta(family, lam, **options):
    return jaxreg.fit(X, Y[family], lam, family=family, sample_weight=WEIGHTS, **options).theta


def theta_of(estimator, family):
    estimator.fit(X, Y[family], sample_weight=WEIGHTS)
    return np.column_stack([estimator.intercept_, np.atleast_2d(estimator.coef_)]).squeeze()


def test_scikit_learn_alpha_is_lam():
    np.testing.assert_allclose(theta("linear", 5.0), theta_of(linear_model.Ridge(5.0), "linear"))


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
@pytest.mark.parametrize("family", ["logistic", "softmax"])
def test_scikit_learn_c_is_one_over_lam(family):
    theirs = linear_model.LogisticRegression(C=1 / 5, solver="newton-cg", tol=1e-10)
    np.testing.assert_allclose(theta(family, 5.0), theta_of(theirs, family), atol=1e-6)


@pytest.mark.parametrize(("family", "standardize", "intercept", "expected"), GLMNET)
def test_glmnet_lambda_is_lam_over_m_times_the_spread_of_a_gaussian_y(
    family, standardize, intercept, expected
):
    centred = Y[family] - intercept * np.average(Y[family], weights=WEIGHTS)
    spread = np.average(centred**2, weights=WEIGHTS) ** 0.5 if family == "linear" else 1
    ours = theta(family, M * 0.3 / spread, standardize=standardize, fit_intercept=intercept)
    np.testing.assert_allclose(ours, expected, atol=1e-6)


@pytest.mark.parametrize(("family", "name"), [("linear", "normal"), ("logistic", "binomial")])
def test_glum_alpha_is_lam_over_m(family, name):
    glum = pytest.importorskip("glum")
    theirs = glum.GeneralizedLinearRegressor(family=name, alpha=0.3, l1_ratio=0, gradient_tol=1e-9)
    np.testing.assert_allclose(theta(family, M * 0.3), theta_of(theirs, family), atol=1e-6)
