"""What a fit says about itself when it cannot succeed, and that it says nothing otherwise."""

import numpy as np
import pytest
from scipy import sparse

import jaxreg
from jaxreg import ConvergenceWarning, Status
from tests.promise import (
    COLUMNS,
    FAMILY,
    LAMS,
    ROWS,
    assert_near,
    assert_promise,
    checked_sweep,
    problem,
)

classifiers = pytest.mark.parametrize("kind", ["binary", "softmax"])


def separated(how, kind):
    X, y = problem(kind)
    if how == "completely":
        y = X[:, : y.max() + 1].argmax(1)
    elif how == "by an indicator":
        X[:, 0] = (y == 1) & (np.arange(ROWS) < 40)
    elif how == "by one row":
        X[:, 0] = np.arange(ROWS) == 7
    elif how == "by a shifted column":
        X[:, 0] = 2000 + ((y == 1) & (np.arange(ROWS) < 40))
    elif how == "by a difference":
        X[:, 1] = np.round(4 * X[:, 1])
        X[:, 0] = X[:, 1] + ((y == 1) & (np.arange(ROWS) < 40))
    elif how == "but for ties":
        X[:, 0] = np.where(np.arange(ROWS) < 100, 0, np.abs(X[:, 0]) * np.where(y == 1, 1, -1))
    return X, y


@classifiers
@pytest.mark.parametrize(
    "how",
    [
        "completely",
        "by an indicator",
        "by one row",
        "by a shifted column",
        "by a difference",
        "but for ties",
    ],
)
def test_separated_classes_have_no_optimum_without_a_penalty(how, kind, dtype):
    X, y = separated(how, kind)
    X = X.astype(dtype)
    with pytest.warns(ConvergenceWarning, match="no optimum"):
        path = jaxreg.sweep(X, y, LAMS, family=FAMILY[kind])
    assert path.status[-1] == Status.NO_OPTIMUM
    assert not path.converged[-1]
    assert np.isfinite(path.theta).all()
    assert_promise(path[:-1], X, y)
    with pytest.warns(ConvergenceWarning, match="no optimum"):
        assert jaxreg.fit(X, y, 0, family=FAMILY[kind]).status == Status.NO_OPTIMUM


def test_a_step_that_is_short_by_chance_does_not_hide_separation(dtype):
    rng = np.random.default_rng(0)
    for count in [1, 2, 3] * 20:
        X = rng.normal(size=(ROWS, COLUMNS)).astype(dtype)
        y = (X[:, :3] + rng.gumbel(size=(ROWS, 3))).argmax(1)
        X[:, 0] = (y == 1) & ((y == 1).cumsum() <= count)
        with pytest.warns(ConvergenceWarning, match="no optimum"):
            assert jaxreg.sweep(X, y, LAMS, family="softmax").status[-1] == Status.NO_OPTIMUM


@classifiers
def test_a_free_column_that_separates_leaves_no_optimum_at_any_lam(kind, dtype):
    X, y = separated("by an indicator", kind)
    with pytest.warns(ConvergenceWarning, match="no optimum"):
        path = jaxreg.sweep(
            X.astype(dtype), y, LAMS, family=FAMILY[kind], penalty_factor=np.sign(range(COLUMNS))
        )
    assert (path.status == Status.NO_OPTIMUM).all()


def test_a_free_column_that_separates_is_noticed_without_full_hessians():
    rng = np.random.default_rng(0)
    noise = sparse.random_array((1000, 2000), density=0.005, rng=rng)
    y = rng.integers(2, size=1000)
    X = sparse.hstack([(y * (y.cumsum() <= 3))[:, None], noise], dtype=np.float32)
    with pytest.warns(ConvergenceWarning, match="no optimum"):
        model = jaxreg.fit(X, y, 1.0, family="logistic", penalty_factor=np.sign(range(2001)))
    assert model.status == Status.NO_OPTIMUM


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_wide_classes_have_no_optimum_without_a_penalty(storage, dtype):
    X, y = problem("binary", dtype, rows=40, columns=350)
    with pytest.warns(ConvergenceWarning, match="no optimum"):
        model = jaxreg.fit(storage(X), y, 0, family="logistic")
    assert model.status == Status.NO_OPTIMUM
    assert np.array_equal(model.predict(X), y)


@pytest.mark.parametrize("size", [1e3, 1e6, 1e9, -1e3, -1e6, -1e9])
def test_an_outlier_is_not_taken_for_separation(size, dtype):
    X, y = problem("binary", dtype)
    X[3, 0] = size
    checked_sweep("binary", X, y)
    assert_promise(jaxreg.fit(X, y, 0, family="logistic"), X, y)


@pytest.mark.parametrize("overlap", [1e-1, 1e-4])
def test_classes_that_barely_overlap_have_an_optimum(overlap, dtype):
    X, _ = problem("binary", dtype)
    X[:, 1:], y = 0, X[:, 0] > 0
    X[:2, 0], y[:2] = [-overlap, overlap], [True, False]
    checked_sweep("binary", X, y)


def test_one_separated_class_does_not_spoil_the_others(dtype):
    X, y = problem("one-vs-all", dtype)
    y = np.where(X[:, 0] > 0.5, 2, y % 2)
    with pytest.warns(ConvergenceWarning, match="no optimum"):
        path = jaxreg.sweep(X, y, LAMS, family="logistic")
    expected = np.zeros(path.status.shape)
    expected[-1, 2] = Status.NO_OPTIMUM
    assert np.array_equal(path.status, expected)
    alone = checked_sweep("binary", X, y == 0)
    assert_near(path.theta[:, 0], alone.theta, 1e-2 if dtype == np.float32 else 1e-4)


def test_a_label_that_never_occurs_does_not_spoil_the_others(dtype):
    X, y = problem("multilabel", dtype)
    y[:, 1] = 0
    with pytest.warns(ConvergenceWarning, match="no optimum"):
        path = jaxreg.sweep(X, y, LAMS, family="logistic")
    assert (path.status == [Status.CONVERGED, Status.NO_OPTIMUM, Status.CONVERGED]).all()
    assert np.isfinite(path.theta).all()
    assert not path.predict(X)[..., 1].any()
    alone = checked_sweep("binary", X, y[:, 2])
    assert_near(path.theta[:, 2], alone.theta, 1e-2 if dtype == np.float32 else 1e-4)


def test_a_constant_target_does_not_spoil_the_others(dtype):
    X, y = problem("targets", dtype)
    y[:, 1] = 2.5
    path = checked_sweep("targets", X, y)
    assert (path.theta[:, 1] == [2.5] + [0] * COLUMNS).all()


@pytest.mark.parametrize(
    ("method", "kind"), [("auto", "binary"), ("auto", "softmax"), ("lbfgs", "binary")]
)
def test_running_out_of_steps_is_reported(method, kind):
    X, y = problem(kind)
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        model = jaxreg.fit(X, y, 1e-3, family=FAMILY[kind], method=method, max_iter=1)
    assert [warning.filename for warning in caught] == [__file__]
    assert model.status == Status.MAX_ITER
    assert not model.converged
    assert model.iterations <= 1
    assert np.isfinite(model.theta).all()


@pytest.mark.parametrize("tol", [1e-2, 1e-5, 1e-13])
def test_a_chosen_tolerance_is_met(tol, dtype):
    X, y = problem("binary", dtype)
    assert_promise(jaxreg.sweep(X, y, LAMS, family="logistic", tol=tol), X, y, tol)
