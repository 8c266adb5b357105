"""The accuracy promise on data that defeats default settings elsewhere."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

import jaxreg
from tests import reference
from tests.promise import (
    COLUMNS,
    FAMILY,
    LAMS,
    POSITIVE_LAMS,
    ROWS,
    TOL,
    assert_near,
    assert_promise,
    checked_sweep,
    problem,
    response,
    targets,
)

each_family = pytest.mark.parametrize("kind", ["linear", "binary", "softmax"])


def with_columns(X, *columns):
    return np.column_stack([*columns, X[:, len(columns) :]])


def year_and_its_square(X):
    year = np.round(2010 + 4 * X[:, 0])
    return with_columns(X, year, year**2)


def one_hot(X):
    level = np.digitize(X[:, 0], [-0.7, 0, 0.7])
    return with_columns(X, *(level == np.arange(4)[:, None]))


def outlier(X):
    X = X.copy()
    X[5, 2] = 1e7
    return X


HARD_COLUMNS = {
    "timestamps": lambda X: with_columns(X, np.round(1.7e9 + 1e6 * X[:, 0])),
    "timestamps of one hour": lambda X: with_columns(X, np.round(1.7e9 + 1e3 * X[:, 0])),
    "year and its square": year_and_its_square,
    "scales": lambda X: X * np.logspace(-6, 6, COLUMNS),
    "scales and shifts": lambda X: (X + 100) * np.logspace(6, -6, COLUMNS),
    "all tiny": lambda X: X * 1e-25,
    "all huge": lambda X: X * 1e20,
    "duplicates": lambda X: with_columns(X, X[:, 3], X[:, 3], 1024 * X[:, 4]),
    "near duplicates": lambda X: with_columns(X, X[:, 3] + 1e-5 * X[:, 0]),
    "constants": lambda X: with_columns(X, np.full(ROWS, 3.3), np.zeros(ROWS)),
    "one-hot": one_hot,
    "polynomial": lambda X: (5 + X[:, :1]) ** np.arange(1, COLUMNS + 1),
    "outlier": outlier,
}


@each_family
@pytest.mark.parametrize("name", HARD_COLUMNS)
def test_hard_columns(name, kind, dtype):
    X, y = problem(kind)
    checked_sweep(kind, HARD_COLUMNS[name](X).astype(dtype), y)


@each_family
@pytest.mark.parametrize("name", ["timestamps", "scales and shifts", "duplicates"])
def test_hard_columns_without_an_intercept(name, kind, dtype):
    X, y = problem(kind)
    checked_sweep(kind, HARD_COLUMNS[name](X).astype(dtype), y, fit_intercept=False)


@each_family
@pytest.mark.parametrize("name", ["year and its square", "scales and shifts", "constants"])
def test_hard_columns_standardized(name, kind, dtype):
    X, y = problem(kind)
    checked_sweep(kind, HARD_COLUMNS[name](X).astype(dtype), y, standardize=True)


@each_family
def test_a_constant_column_gets_slope_zero(kind, dtype):
    X, y = problem(kind)
    X = (X + 100) * np.logspace(-6, 6, COLUMNS)
    X[:, 2], X[10:, 4] = 3.3, 0.1
    weights = np.arange(ROWS) >= 10
    path = checked_sweep(kind, X.astype(dtype), y, sample_weight=weights)
    assert not path.coef[..., [2, 4]].any()


@each_family
@pytest.mark.parametrize("name", ["duplicates", "one-hot"])
def test_dependent_columns_get_the_least_slopes(name, kind, dtype):
    X, y = problem(kind)
    X, family = HARD_COLUMNS[name](X).astype(dtype), FAMILY[kind]
    best = reference.optimum(X, targets(y, family)[0], 0, family)
    tol = 1e-2 if dtype == np.float32 else 1e-4
    assert_near(jaxreg.sweep(X, y, LAMS, family=family).theta[-1], best, tol)
    assert_near(jaxreg.fit(X, y, 0, family=family).theta, best, tol)


@each_family
@pytest.mark.parametrize("storage", [np.uint8, np.int64, bool, np.float16])
def test_narrow_and_whole_number_columns(storage, kind):
    X, y = problem(kind)
    X = X > 0 if storage is bool else np.clip(150 + 60 * X, 0, 255).astype(storage)
    checked_sweep(kind, X, y)


@each_family
@pytest.mark.parametrize(("low", "high"), [(10.5, 11.5), (-12, -11), (0, 11)])
def test_extreme_weights(low, high, kind, dtype):
    X, y = problem(kind, dtype)
    weights = 10 ** np.random.default_rng(1).uniform(low, high, ROWS)
    checked_sweep(kind, X, y, sample_weight=weights)


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e15), (0, 1e-25)])
def test_extreme_targets(shift, scale, dtype):
    X, y = problem("linear", dtype)
    checked_sweep("linear", X, shift + scale * y)


@pytest.mark.parametrize("noise", [1e-2, 1e-4, 1e-7])
def test_a_nearly_exact_fit(noise, dtype):
    X, y = problem("linear", dtype)
    checked_sweep("linear", X, X @ np.arange(1.0, COLUMNS + 1) + noise * y)


@pytest.mark.parametrize("kind", ["binary", "softmax"])
def test_separable_classes_under_a_weak_penalty(kind, dtype):
    X, _ = problem(kind, dtype)
    y = X[:, : 2 if kind == "binary" else 3].argmax(1)
    checked_sweep(kind, X, y, [1e3, 1, 1e-2, 1e-4, 1e-6, 1e-9, 1e-12])


@pytest.mark.parametrize("spread", [1, 30])
def test_an_offset_that_saturates_the_margins(spread, dtype):
    X, y = problem("binary", dtype)
    offset = spread * np.random.default_rng(1).normal(size=ROWS)
    centred = checked_sweep("binary", X, y, offset=offset)
    shifted = jaxreg.sweep(X, y, LAMS, family="logistic", offset=offset + 200)
    np.testing.assert_allclose(shifted.cost, centred.cost, rtol=10 * TOL[X.dtype])
    assert_near(shifted.coef, centred.coef, 10 * TOL[X.dtype] ** 0.5)


def test_one_positive_in_ten_thousand(dtype):
    X, _ = problem("binary", dtype, rows=10_000)
    y = np.arange(len(X)) == 4321
    checked_sweep("binary", X, y, POSITIVE_LAMS)


def test_many_classes_of_one_row():
    """Their Hessians go stale sooner than the coefficients show."""
    X, _ = problem("binary", np.float32, rows=10_000)
    y = np.zeros(len(X), int)
    y[np.random.default_rng(1).choice(len(X), 200, replace=False)] = np.arange(1, 201)
    path = jaxreg.sweep(X, y, np.geomspace(1e-2, 1e-6, 12), family="logistic")
    for label in range(170, 190):
        assert reference.gap(path.theta[0, label], X, y == label, 1e-2, "logistic") <= 1e-6


def test_rare_indicators_in_tall_data(dtype):
    """A Hessian from a sample of the rows is likely to miss these columns."""
    rng = np.random.default_rng(0)
    X, y = problem("binary", dtype, rows=10_000)
    X[:, 3:] = 0
    for column, (positives, negatives) in enumerate([(1, 1), (3, 0), (0, 2), (1, 5)], 3):
        X[rng.choice(np.flatnonzero(y == 1), positives), column] = 1
        X[rng.choice(np.flatnonzero(y == 0), negatives), column] = 1
    checked_sweep("binary", X, y, [1e3, 1, 1e-2, 1e-4, 1e-6, 1e-8, 1e-10])


def test_heavy_tailed_columns_in_tall_data(dtype):
    rng = np.random.default_rng(0)
    X = np.exp(3 * rng.normal(size=(10_000, COLUMNS)))
    checked_sweep("binary", X.astype(dtype), response("binary", np.log(X), rng))


def test_raw_breast_cancer(dtype):
    X, y = load_breast_cancer(return_X_y=True)
    checked_sweep("binary", X.astype(dtype), y, POSITIVE_LAMS)


def read_table(path, target):
    frame = pd.read_csv(path)
    y = frame.pop(target or frame.columns[-1]).to_numpy()
    return pd.get_dummies(frame).fillna(0).to_numpy(float), y


@pytest.mark.parametrize(
    ("file", "target", "family", "lam"),
    [
        ("covertype/covertype_10pct.csv", None, "logistic", 1e-2),
        ("covertype/covertype_10pct.csv", "Elevation", "linear", 0),
        ("adult/adult.csv", "class", "logistic", 1),
        ("california/housing.csv", "median_house_value", "linear", 0),
    ],
)
def test_raw_real_data(file, target, family, lam, data_dir, dtype):
    X, y = read_table(data_dir / file, target)
    X, y = X.astype(dtype), y == 2 if target is None else y
    assert_promise(jaxreg.fit(X, y, lam, family=family), X, y)


def one_strong_factor():
    """Like raw embeddings: float32 columns that are nearly one, and a y in what sets them apart."""
    rng = np.random.default_rng(0)
    X = 0.0065 * rng.normal(size=(3000, 300)) + 0.5 * rng.normal(size=(3000, 1))
    slopes = rng.normal(size=300)
    z = X @ (slopes - slopes.mean())
    return X.astype(np.float32), (z + 0.03 * z.std() * rng.normal(size=3000)).astype(np.float32)


def test_float32_ridge_beside_one_strong_factor():
    checked_sweep("linear", *one_strong_factor(), np.array([1, 1e-3]))


@pytest.mark.parametrize("cv", ["hold-out", "loo"])
def test_float32_ridge_scores_beside_one_strong_factor(cv):
    (X, y), lams = one_strong_factor(), [1, 1e-3, 1e-4]
    tested = np.arange(len(y)) % 3 == 0 if cv == "hold-out" else np.zeros(len(y), bool)
    with pytest.warns(UserWarning, match="end of the grid"):
        result = jaxreg.cross_validate(
            X, y, lams, family="linear", cv=tested if tested.any() else cv
        )
    A = np.column_stack([np.ones(len(y)), X])
    for lam, score in zip(lams, result.fold_scores.mean(0), strict=True):
        hessian = A[~tested].T @ A[~tested] + lam * np.diag(np.arange(301) > 0)
        mixing = np.linalg.solve(hessian, A[~tested].T)
        errors = y - A @ (mixing @ y[~tested])
        errors = errors[tested] if tested.any() else errors / (1 - (A * mixing.T).sum(1))
        assert score == pytest.approx(np.mean(errors**2), rel=5e-4)


@pytest.mark.parametrize("kind", ["linear", "binary", "softmax"])
@pytest.mark.parametrize(
    ("scale", "factor"),
    [(1e10, 1), (1e15, 1), (1, 1e-23), (1, 1e-38), (1, 1e38), (1e13, 1e-12), (1e15, 1e12)],
)
def test_a_penalty_that_matters_near_the_top_of_float32(scale, factor, kind):
    X, y = problem(kind, np.float32)
    X *= np.float32(scale)
    lams, factors = np.geomspace(1e4, 1e-2, 7) * scale**2 / factor, np.full(X.shape[1], factor)
    checked_sweep(kind, X, y, lams, penalty_factor=factors)


def test_solve_says_when_float32_caps_a_penalty_that_matters():
    X, y = problem("linear", np.float32)
    assert (
        jaxreg.solve(X * np.float32(1e15), y, 1e33, family="linear").status == jaxreg.Status.STALLED
    )
    assert jaxreg.solve(X, y, 1e33, family="linear").converged


@pytest.mark.parametrize("cv", [3, "loo"])
def test_ridge_on_large_float32_columns_scores_as_on_small_ones(cv):
    X, y = problem("linear", np.float32)
    small, large = (
        jaxreg.cross_validate(X * np.float32(scale), y, family="linear", cv=cv)
        for scale in (1, 2.0**33)
    )
    np.testing.assert_allclose(large.scores, small.scores, rtol=1e-3)


@pytest.mark.parametrize("scale", [1e-12, 1e-25])
def test_a_tiny_unpenalised_column_beside_dependent_ones_in_wide_data(scale):
    X, y = problem("linear", rows=60, columns=150)
    X[:, 0] *= scale
    X[:, 1] = 2 * X[:, 2]
    checked_sweep("linear", X, y, [10.0], penalty_factor=np.arange(150) > 2)
