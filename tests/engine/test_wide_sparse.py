"""The accuracy promise with more columns than rows, and with SciPy sparse input."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import Ridge

import jaxreg
from jaxreg.engine.estimates import CPU, Shape, row_space_pays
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
)

WIDE = {"rows": 40, "columns": 350}
each_family = pytest.mark.parametrize("kind", ["linear", "binary", "softmax"])
one_output = pytest.mark.parametrize("kind", ["linear", "binary"])


@each_family
def test_wide(kind, dtype):
    checked_sweep(kind, *problem(kind, dtype, **WIDE), POSITIVE_LAMS)


@one_output
@pytest.mark.parametrize("name", ["huge", "scales", "shifted", "duplicate rows", "low rank"])
def test_wide_and_hard(name, kind, dtype):
    X, y = problem(kind, **WIDE)
    X = {
        "huge": np.column_stack([1.7e9 + 1e7 * X[:, :2], X[:, 2:]]),
        "scales": X * np.logspace(-6, 3, X.shape[1]),
        "shifted": X + 1e4,
        "duplicate rows": X[np.arange(len(X)) % 30],
        "low rank": np.round(4 * X[:, :5]) @ np.sign(X[:5]),
    }[name]
    checked_sweep(kind, X.astype(dtype), y, POSITIVE_LAMS)


@one_output
@pytest.mark.parametrize(
    "name", ["sample_weight", "offset", "penalty_factor", "fit_intercept", "standardize"]
)
def test_wide_with_an_option(name, kind, dtype):
    X, y = problem(kind, dtype, **WIDE)
    rng = np.random.default_rng(1)
    value = {
        "sample_weight": rng.integers(0, 4, len(X)),
        "offset": rng.normal(size=len(X)),
        "penalty_factor": np.r_[0, 0, 10 ** rng.uniform(-2, 2, X.shape[1] - 2)],
        "fit_intercept": False,
        "standardize": True,
    }[name]
    checked_sweep(kind, X, y, POSITIVE_LAMS, **{name: value})


@pytest.mark.parametrize("free", [7, 8, 9, 12])
@pytest.mark.parametrize("intercept", [True, False])
def test_wide_keeps_every_unpenalised_column(intercept, free):
    X, y = problem("linear", **WIDE)
    factors = np.r_[np.zeros(free), np.ones(X.shape[1] - free)]
    checked_sweep("linear", X, y, [100, 1], penalty_factor=factors, fit_intercept=intercept)


@pytest.mark.parametrize("kind", ["linear", "binary"])
def test_wide_with_an_unpenalised_column_for_each_batch(kind, dtype):
    """Those add up to the intercept's, and must share its slope and not cancel huge ones."""
    X, y = problem(kind, dtype, **WIDE)
    X[:, :3] = np.arange(len(X))[:, None] % 3 == np.arange(3)
    factors = np.r_[np.zeros(3), np.ones(X.shape[1] - 3)]
    path = checked_sweep(kind, X, y, POSITIVE_LAMS[1:], penalty_factor=factors)
    best = reference.optimum(X, y, path.lam[2], FAMILY[kind], penalty_factor=factors)
    assert_near(path.theta[2], best, 1e-4)


@pytest.mark.parametrize("kind", ["binary", "softmax"])
def test_wide_with_a_batch_that_lacks_a_class_has_no_optimum(kind, dtype):
    X, y = problem(kind, dtype, **WIDE)
    batch = np.where(y == 0, np.arange(len(X)) % 2, np.arange(len(X)) % 3)
    X[:, :3] = batch[:, None] == np.arange(3)
    factors = np.r_[np.zeros(3), np.ones(X.shape[1] - 3)]
    with pytest.warns(jaxreg.ConvergenceWarning, match="no optimum"):
        path = jaxreg.sweep(X, y, POSITIVE_LAMS[1:], family=FAMILY[kind], penalty_factor=factors)
    assert (path.status == jaxreg.Status.NO_OPTIMUM).all()


def test_wide_with_a_huge_column_twice(dtype):
    X, y = problem("linear", dtype, **WIDE)
    X[:, :4] = 2.0**40 * X[:, [0, 0, 1, 1]]
    slopes = checked_sweep("linear", X, y, [100, 1]).coef
    assert_near(slopes[:, [0, 2]], slopes[:, [1, 3]], 1e-6)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("distinct", [40, 30])
def test_wide_least_squares_has_the_least_slopes(distinct, storage, dtype):
    X, y = problem("linear", dtype, **WIDE)
    X = X[np.arange(len(X)) % distinct]
    model = jaxreg.fit(storage(X), y, 0, family="linear")
    assert model.converged
    assert_near(model.theta, reference.optimum(X, y, 0, "linear"), 1e3 * np.finfo(dtype).eps)


def test_gene_expression(data_dir, dtype):
    frame = pd.read_csv(data_dir / "golub" / "golub.csv")
    y = frame.pop("y").to_numpy()
    checked_sweep("binary", frame.to_numpy(dtype), y, [1e9, 1e5, 1])


def thinned(kind, dtype):
    X, y = problem(kind, dtype)
    return np.where(np.abs(X) > 1, X, 0), y


@each_family
def test_sparse(kind, dtype):
    X, y = thinned(kind, dtype)
    checked_sweep(kind, sparse.csr_array(X), y)


@pytest.mark.parametrize("container", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_every_sparse_format(layout, container):
    X, y = thinned("linear", np.float64)
    stored = getattr(sparse, f"{layout}_{container}")(X)
    path = checked_sweep("linear", stored, y)
    assert_near(path.predict(stored), path.predict(X), 1e-12)


def test_repeated_unsorted_and_zero_entries_are_summed_in_a_copy():
    X, y = thinned("linear", np.float64)
    indices = np.tile(np.arange(COLUMNS)[::-1], 2 * ROWS)
    halves = np.hstack([X[:, ::-1], X[:, ::-1]]).ravel() / 2
    stored = sparse.csr_array((halves.copy(), indices.copy(), 2 * COLUMNS * np.arange(ROWS + 1)))
    assert_promise(jaxreg.sweep(stored, y, LAMS, family="linear"), X, y)
    assert np.array_equal(stored.data, halves)
    assert np.array_equal(stored.indices, indices)


@one_output
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"fit_intercept": False}], ids=str)
def test_sparse_and_hard(options, kind, dtype):
    X, y = thinned(kind, np.float64)
    X *= np.logspace(-6, 6, COLUMNS)
    X[:, 1], X[:, 2], X[:, 3], X[:, 4] = 1.7e9 + 1e11 * X[:, 0], 0, 3.3, X[:, 5]
    checked_sweep(kind, sparse.csr_array(X.astype(dtype)), y, **options)


@one_output
def test_sparse_and_wide(kind, dtype):
    X, y = problem(kind, dtype, **WIDE)
    X[np.abs(X) < 2] = 0
    checked_sweep(kind, sparse.csr_array(X), y, POSITIVE_LAMS)


def words(kind, rows, columns):
    """Counts of words whose frequencies follow Zipf's law."""
    rng = np.random.default_rng(0)
    places = np.repeat(np.arange(rows), 12), (columns ** rng.random(12 * rows)).astype(int) - 1
    X = sparse.csr_array((np.ones(12 * rows), places), (rows, columns))
    return X, response(kind, X, rng)


def certified_gap(theta, X, y, lam, family):
    """A bound on (J − J*)/J* from the dual problem, for X too large for the reference."""
    X, theta = X.astype(np.float64), theta.astype(np.float64)
    z = theta[0] + X @ theta[1:]
    if family == "linear":
        loss, dual = (z - y) ** 2 / 2, z - y - np.mean(z - y)
        conjugate = dual**2 / 2 + dual * y
    else:
        loss, h = np.logaddexp(0, (1 - 2 * y) * z), special.expit(z)
        dual = h - y - h * (1 - h) * np.sum(h - y) / np.sum(h * (1 - h))
        conjugate = -special.entr(y + dual) - special.entr(1 - y - dual)
    lower = -conjugate.sum() - np.sum((X.T @ dual) ** 2) / (2 * lam)
    return (loss.sum() + lam / 2 * theta[1:] @ theta[1:]) / lower - 1


def newton_optimum(theta, X, y, lam, family):
    """θ* by Newton steps with conjugate gradients from a nearby θ, and the cost function."""
    A = sparse.hstack([np.ones((len(y), 1)), X.astype(np.float64)], format="csr")
    ridge, theta = float(lam) * (np.arange(A.shape[1]) > 0), theta.astype(np.float64)

    def cost(theta):
        z = A @ theta
        loss = (z - y) ** 2 / 2 if family == "linear" else np.logaddexp(0, (1 - 2 * y) * z)
        return loss.sum() + ridge @ theta.astype(np.float64) ** 2 / 2

    for _ in range(3):
        h = A @ theta if family == "linear" else special.expit(A @ theta)
        curve = np.ones(len(y)) if family == "linear" else h * (1 - h)
        wrap = sparse.linalg.aslinearoperator
        H = wrap(A.T.multiply(curve)) @ wrap(A) + wrap(sparse.diags_array(ridge))
        M = sparse.diags_array(1 / (A.power(2).T @ curve + ridge))
        theta = theta - sparse.linalg.cg(H, A.T @ (h - y) + ridge * theta, rtol=1e-5, M=M)[0]
    return theta, cost


def assert_large_promise(path, X, y):
    assert path.converged.all()
    for theta, lam in zip(path.theta, path.lam, strict=True):
        best, cost = newton_optimum(theta, X, y, lam, path.family)
        assert abs(certified_gap(best, X, y, lam, path.family)) < 1e-12
        assert cost(theta) / cost(best) - 1 <= TOL[theta.dtype], f"at λ={lam}"


@one_output
def test_sparse_and_too_large_to_factorise(kind, dtype):
    X, y = words(kind, 2500, 6000)
    X = X.astype(dtype)
    assert_large_promise(jaxreg.sweep(X, y, [100, 1, 1e-2], family=FAMILY[kind]), X, y)


def test_a_long_sweep_of_short_text_with_repeated_and_empty_rows():
    """Enough λ to repay the row space, which the repeated rows close to the smallest of them."""
    X, y = words("binary", 300, 60_000)
    X = sparse.diags_array(np.r_[0, np.ones(299)]) @ X[np.arange(300) % 290]
    assert row_space_pays(Shape(300, len(np.unique(X.indices)), X.nnz, True, 8, CPU), 64)
    path = jaxreg.sweep(X, y, np.geomspace(100, 1e-6, 64), family="logistic")
    assert path.converged.all()
    for theta, lam in zip(path.theta[::9], path.lam[::9], strict=True):
        best, cost = newton_optimum(theta, X, y, lam, "logistic")
        assert cost(theta) / cost(best) - 1 <= TOL[theta.dtype], f"at λ={lam}"


@pytest.mark.filterwarnings("ignore:the best λ")
@pytest.mark.parametrize(("columns", "as_dense"), [(40, True), (1200, False)])
def test_closed_form_folds_of_tall_text_with_uneven_rows(columns, as_dense, dtype, monkeypatch):
    monkeypatch.setattr("jaxreg.engine.iterative.steps_before_closed_form", lambda *_: 0)
    X, y = words("linear", 4096, columns)
    X = sparse.vstack([X[:-3], sparse.csr_array((2, columns)), np.ones((1, columns))], "csr")
    assert Shape(*X.shape, X.nnz, True, 8, CPU).dense_rows_pay(4096) == as_dense
    lams, fold = [30, 0.3], np.arange(4096) % 2
    cv = jaxreg.cross_validate(X.astype(dtype), y, lams, family="linear", cv=fold)
    X, odd = X.toarray(), fold == 1
    expected = [
        [
            np.mean((Ridge(lam).fit(X[~test], y[~test]).predict(X[test]) - y[test]) ** 2)
            for lam in lams
        ]
        for test in (~odd, odd)
    ]
    np.testing.assert_allclose(cv.fold_scores, expected, rtol=100 * TOL[np.dtype(dtype)])


def test_news_stories(data_dir, dtype):
    X, y = load_svmlight_file(data_dir / "rcv1" / "rcv1_train.svm", n_features=47236, dtype=dtype)
    X, y = sparse.csr_array(X), (y > 0).astype(int)
    assert_large_promise(jaxreg.sweep(X, y, [1, 1e-2, 1e-4], family="logistic"), X, y)


def test_sparse_input_is_never_made_dense():
    """Its dense form would take 80 GB."""
    X, y = words("binary", 10_000, 1_000_000)
    tracemalloc.start()
    try:
        model = jaxreg.fit(X, y, 1, family="logistic")
        model.predict_proba(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2e8
    best, cost = newton_optimum(model.theta, X, y, 1, "logistic")
    assert cost(model.theta) / cost(best) - 1 <= 1e-10


def test_a_sparse_matrix_of_mostly_empty_columns_is_as_tall_as_its_filled_ones():
    rng, rows = np.random.default_rng(0), 2000
    level = rng.integers(0, 5, rows)
    X = sparse.csr_array((np.ones(rows), (np.arange(rows), level)), (rows, 50_000))
    y = level + rng.normal(size=rows)
    means = np.bincount(level, y) / np.bincount(level)
    assert_near(jaxreg.fit(X, y, 0.0, family="linear").predict(X), means[level], 1e-10)
