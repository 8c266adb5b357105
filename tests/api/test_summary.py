"""Standard errors against statsmodels at λ = 0, and against the inverted Hessian otherwise."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse, special

import jaxreg

rng = np.random.default_rng(0)
X = rng.normal(size=(80, 3)) * [1, 10, 0.1] + [0, 50, 0]
A = sm.add_constant(X)
Y = X[:, 0] + rng.normal(size=80)
CLASSES = np.digitize(Y, [-0.6, 0.6])
WEIGHTS = rng.integers(0, 4, 80)
OFFSET = rng.normal(size=80) / 3


def summary(X, y, lam, family, rows=None, **keywords):
    rows = rows or {}
    return jaxreg.fit(X, y, lam, family=family, **rows, **keywords).summary(X, y, **rows)


def assert_agrees(table, other):
    np.testing.assert_allclose(table.stderr, other.bse, rtol=1e-4)
    np.testing.assert_allclose(np.c_[table.lower, table.upper], other.conf_int(), rtol=1e-3)


def test_linear():
    table = summary(X, Y, 0, "linear", {"sample_weight": WEIGHTS})
    assert_agrees(table, sm.OLS(Y.repeat(WEIGHTS), A.repeat(WEIGHTS, 0)).fit())
    assert table.odds_ratio is None
    assert "cost" not in str(table)


def test_logistic():
    table = summary(X, Y > 0, 0, "logistic", {"sample_weight": WEIGHTS, "offset": OFFSET})
    other = sm.GLM(Y > 0, A, sm.families.Binomial(), offset=OFFSET, freq_weights=WEIGHTS).fit()
    assert_agrees(table, other)
    np.testing.assert_allclose(table.odds_ratio, np.exp(other.params), rtol=1e-3)
    assert "cost" not in str(table)


def test_without_an_intercept():
    table = summary(X, Y, 0, "linear", fit_intercept=False)
    np.testing.assert_allclose(table.stderr, [0, *sm.OLS(Y, X).fit().bse])


def test_softmax():
    # statsmodels fixes the first class at 0; subtracting the mean over classes gives ours.
    covariance = sm.MNLogit(CLASSES, A).fit(disp=False).cov_params()
    centring = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(4))
    expected = np.sqrt(np.diag(centring @ covariance @ centring.T))
    table = summary(X, CLASSES, 0, "softmax")
    np.testing.assert_allclose(table.stderr.ravel(), expected, rtol=1e-4)
    assert "cost" not in str(table)


def test_penalised_one_vs_all():
    keywords = {"penalty_factor": [0, 1, 2], "standardize": True, "class_weight": {0: 2}}
    model = jaxreg.fit(X, CLASSES, 3.0, family="logistic", **keywords)
    w = np.where(CLASSES == 0, 2, 1)
    penalty = 3 * np.diag([0, 0, 1, 2]) * np.cov(A.T, aweights=w, ddof=0)
    table = model.summary(sparse.csr_array(X), CLASSES)
    for theta, stderr in zip(model.theta, table.stderr, strict=True):
        h = special.expit(A @ theta)
        hessian = A.T * (w * h * (1 - h)) @ A + penalty
        np.testing.assert_allclose(stderr, np.sqrt(np.diag(np.linalg.inv(hessian))))
    assert "cost" not in str(table)


def test_ridge_with_a_lambda_per_target():
    y, lams = np.c_[Y, OFFSET], [0.5, 20]
    table = summary(X, y, lams, "linear")
    for k, lam in enumerate(lams):
        inverse = np.linalg.inv(A.T @ A + lam * np.diag([0, 1, 1, 1]))
        hat = A @ inverse @ A.T
        noise = np.sum((y[:, k] - hat @ y[:, k]) ** 2) / (80 - hat.trace())
        np.testing.assert_allclose(table.stderr[k], np.sqrt(noise * np.diag(inverse)))


def test_timestamps_and_dependent_columns():
    clean = sm.OLS(Y, A[:, :3]).fit().bse
    table = summary(np.c_[X[:, 0] + 1.7e9, X[:, 1], 3 * X[:, 1]], Y, 0, "linear")
    assert table.stderr[1] == pytest.approx(clean[1], rel=1e-5)
    assert np.isinf(table.stderr).tolist() == [False, False, True, True]
    assert "dependent" in str(table)


def test_the_table():
    frame, y = pd.DataFrame(X, columns=["dose", "age", "size"]), np.where(Y > 0, "ill", "well")
    model = jaxreg.fit(frame, y, 1.0, family="logistic")
    lines = str(model.summary(frame, y, level=0.9)).splitlines()
    assert lines[0] == "logistic, class 'well' against 'ill', λ = 1, 80 rows"
    assert lines[1].split() == ["coef", "std", "err", "5%", "95%", "odds", "ratio"]
    assert lines[3].split()[:2] == ["dose", f"{model.coef[0]:.5g}"]
    assert "conditional on λ" in lines[7]
    assert "do not give the model's cost" in str(model.summary(frame[:40], y[:40]))
    with pytest.raises(ValueError, match="level"):
        model.summary(frame, y, level=95)


def test_a_standardized_constant_column_changes_no_other_error():
    tables = [summary(Z, Y, 1.0, "linear", standardize=True) for Z in (X, np.c_[X, 0 * Y + 2])]
    np.testing.assert_allclose(tables[1].stderr[1:-1], tables[0].stderr[1:], rtol=1e-9)
    assert np.isfinite(tables[1].stderr).all()


def test_titles_name_the_targets():
    table = summary(X, pd.DataFrame({"höhe": Y, "age": -Y}), 1.0, "linear")
    assert [title.split(", ")[1] for title in table.titles] == ["target 'höhe'", "target 'age'"]
