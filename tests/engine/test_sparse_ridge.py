"""Ridge folds of a sparse X are iterated on only while that beats the closed form."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Ridge

import jaxreg
from jaxreg.engine import iterative

pytestmark = pytest.mark.filterwarnings("ignore:the best λ")

ROWS, LEVELS = 6000, 250
LAMS = np.geomspace(10, 1e-3, 8)
FOLD = np.arange(ROWS) % 2


def two_factors(agreement, dtype):
    """One-hot. Where the factors nearly always agree, a diagonal preconditioner is of no use."""
    rng = np.random.default_rng(0)
    levels = rng.integers(LEVELS, size=(2, ROWS))
    levels[1] = np.where(rng.random(ROWS) < agreement, levels[0], levels[1])
    X = sparse.hstack([sparse.eye_array(LEVELS, format="csr")[codes] for codes in levels])
    y = X @ rng.normal(size=2 * LEVELS) + rng.normal(size=ROWS)
    return X.tocsr().astype(dtype), y.astype(dtype), rng.uniform(0.5, 2, ROWS)


def refit_error(X, y, weights, lam, test):
    model = Ridge(lam, solver="cholesky").fit(X[~test], y[~test], weights[~test])
    return np.average((model.predict(X[test]) - y[test]) ** 2, weights=weights[test])


@pytest.mark.parametrize(("agreement", "falls_back"), [(0, False), (0.95, True)])
def test_scores_are_those_of_refits_either_way(agreement, falls_back, dtype, monkeypatch):
    closed_form, calls = iterative.solve_closed_form, []
    monkeypatch.setattr(
        iterative, "solve_closed_form", lambda *args: calls.append(1) or closed_form(*args)
    )
    X, y, weights = two_factors(agreement, dtype)
    with jax.default_device("cpu"):  # the choice depends on the device
        cv = jaxreg.cross_validate(X, y, LAMS, family="linear", cv=FOLD, sample_weight=weights)
    assert bool(calls) == falls_back

    data = X.toarray().astype(float), y.astype(float), weights
    expected = [[refit_error(*data, lam, fold == FOLD) for lam in LAMS] for fold in (0, 1)]
    assert_allclose(cv.fold_scores, expected, rtol=1e-3 if dtype == np.float32 else 1e-6)
    best = Ridge(cv.best_lam, solver="cholesky").fit(*data)
    assert_allclose(cv.best.theta[1:], best.coef_, atol=1e-2 if dtype == np.float32 else 1e-9)
