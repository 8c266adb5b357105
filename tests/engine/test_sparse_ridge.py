"""Ridge on a sparse X is iterated on only while that beats the closed form."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from sklearn.linear_model import Ridge

import jaxreg
from jaxreg.engine import driver, iterative
from tests.promise import assert_promise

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


@pytest.fixture
def factorised(monkeypatch):
    """The attempts that the closed form gets."""
    closed_form, calls = driver.solve_closed_form, []

    def watched(attempt, *others):
        calls.append(attempt)
        return closed_form(attempt, *others)

    monkeypatch.setattr(driver, "solve_closed_form", watched)
    with jax.default_device("cpu"):  # the choice depends on the device
        yield calls


def scattered(rows, columns):
    rng = np.random.default_rng(0)
    X = sparse.random_array((rows, columns), density=0.02, rng=rng, format="csr")
    return X, 3 + X @ rng.normal(size=columns) + rng.normal(size=rows)


@pytest.mark.parametrize("shape", [(3000, 900), (700, 1500)])
@pytest.mark.parametrize("lam", [10, 0.3])
def test_an_iterated_fit_has_the_digits_of_least_squares(shape, lam, factorised):
    X, y = scattered(*shape)
    theta = jaxreg.fit(X, y, lam, family="linear").theta
    assert not factorised
    ridge = np.sqrt(lam) * np.eye(shape[1] + 1)[1:]
    A = np.vstack([np.column_stack([np.ones(len(y)), X.toarray()]), ridge])
    expected = linalg.lstsq(A, np.pad(y, (0, shape[1])), lapack_driver="gelsy")[0]
    assert linalg.norm(theta - expected) < 1e-13 * linalg.norm(expected)


@pytest.mark.parametrize(("lam", "factor"), [(0, 1), (1, 0), (1e-9, 1)])
def test_a_repeated_column_shares_its_slope_evenly(lam, factor, factorised):
    X, y = scattered(3000, 899)
    X = sparse.hstack([2 * X[:, [0]], X]).tocsr()
    factors = np.r_[factor, factor, np.ones(898)]
    slopes = jaxreg.fit(X, y, lam, family="linear", penalty_factor=factors).coef
    assert_allclose(slopes[0], 2 * slopes[1], rtol=1e-6)
    assert factorised


@pytest.mark.parametrize(("columns", "reduced"), [(900, True), (395, False)])
def test_wide_x_falls_back_on_its_row_space_if_smaller(
    columns, reduced, dtype, factorised, monkeypatch
):
    monkeypatch.setattr(iterative, "steps_before_closed_form", lambda *_: 0)
    monkeypatch.setattr(driver, "LARGEST_EXACT", 100)
    monkeypatch.setattr(driver, "row_space_pays", lambda *_: False)
    X, y = scattered(300, columns)
    X, y = X[np.r_[:300, :10]].astype(dtype), y[np.r_[:300, 10:20]].astype(dtype)
    path = jaxreg.sweep(X, y, [*LAMS, 1e-9], family="linear")
    assert factorised[0].view.design.sparse != reduced
    assert_promise(path, X.toarray(), y)


@pytest.mark.parametrize(("agreement", "falls_back"), [(0, False), (0.95, True)])
def test_scores_are_those_of_refits_either_way(agreement, falls_back, dtype, factorised):
    X, y, weights = two_factors(agreement, dtype)
    cv = jaxreg.cross_validate(X, y, LAMS, family="linear", cv=FOLD, sample_weight=weights)
    assert any(attempt.tasks[0].fold is not None for attempt in factorised) == falls_back

    data = X.toarray().astype(float), y.astype(float), weights
    expected = [[refit_error(*data, lam, fold == FOLD) for lam in LAMS] for fold in (0, 1)]
    assert_allclose(cv.fold_scores, expected, rtol=1e-3 if dtype == np.float32 else 1e-6)
    best = Ridge(cv.best_lam, solver="cholesky").fit(*data)
    assert_allclose(cv.best.theta[1:], best.coef_, atol=1e-2 if dtype == np.float32 else 1e-9)
