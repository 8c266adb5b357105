"""`solve` and `one_vs_all` against the reference. Most tests share one compiled shape."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from jax.experimental.sparse import BCOO, BCSR
from sklearn.datasets import load_breast_cancer

from jaxreg import Status, one_vs_all, solve
from tests import reference

CANCER, BENIGN = load_breast_cancer(return_X_y=True)
M, N = CANCER.shape
LAMS = np.array([1.0, 100.0, 0.0, 1.0, 0.01])
TOL = {np.float32: 1e-6, np.float64: 1e-10}
FAMILIES = ["linear", "logistic", "softmax"]


def draw(family, m=M, n=N, outputs=3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(m, n))
    z = X[:, :5] @ rng.normal(size=(5, outputs)) / 2 + rng.logistic(size=(m, outputs))
    one_hot = np.eye(outputs)[z.argmax(1)]
    return X, {"linear": z, "logistic": 1.0 * (z > 0), "softmax": one_hot}[family]


def fit(family, dtype, X, y, lams=LAMS, max_iter=2000, **given):
    """The solution, and its problem as rounded to the dtype. Passes every array, for one shape."""
    options = {"sample_weight": np.ones(M), "offset": 0 * y, "penalty_factor": np.ones(N)} | given
    X, y, lams, options = jax.tree.map(lambda a: a.astype(dtype), (X, y, lams, options))
    return solve(X, y, lams, family=family, max_iter=max_iter, **options), (X, y, lams, options)


def assert_optimal(solution, problem, family, where=None):
    """The chosen fits (λ, outputs) are converged, within the tolerance, and state their cost."""
    X, y, lams, options = problem
    theta, cost = np.asarray(solution.theta), np.asarray(solution.cost)
    tol = TOL[theta.dtype.type]
    for at in np.argwhere(np.ones(cost.shape) if where is None else where):
        at, own, target = tuple(at), dict(options), y
        if len(at) == 2:
            target = y[:, at[1]]
            if np.ndim(own.get("offset")) == 2:
                own["offset"] = own["offset"][:, at[1]]
        args = X, target, lams[at[0]], family
        optimum = reference.optimum(*args, **own)
        best, rounded, found = (
            reference.cost(t, *args, **own)
            for t in (optimum, optimum.astype(theta.dtype), theta[at])
        )
        assert solution.status[at] == Status.CONVERGED, at
        assert found - best <= tol * best + 10 * abs(rounded - best), at
        assert cost[at] == pytest.approx(best, rel=10 * tol), at


@pytest.mark.parametrize("family", FAMILIES)
def test_a_weighted_path_in_any_order(family, dtype):
    X, y = draw(family)
    rng = np.random.default_rng(1)
    solution, problem = fit(
        family,
        dtype,
        X,
        y,
        sample_weight=rng.integers(0, 4, M),
        offset=rng.normal(size=y.shape),
        penalty_factor=rng.integers(0, 3, N),
    )
    assert solution.theta.shape == (5, 3, N + 1)
    assert solution.theta.dtype == solution.cost.dtype == dtype
    assert solution.status.shape == ((5,) if family == "softmax" else (5, 3))
    assert_optimal(solution, problem, family)


@pytest.mark.parametrize("family", FAMILIES)
def test_huge_weights_and_shifted_columns_of_unlike_scales(family, dtype):
    X, y = draw(family)
    X = (X + 100) * np.logspace(-6, 6, N)
    X[:, 7] = 3.3
    y = y + 1e4 * (family == "linear")
    weights = np.linspace(1e11, 3e11, M)
    solution, problem = fit(family, dtype, X, y, LAMS * 1e11, sample_weight=weights)
    assert_optimal(solution, problem, family)
    assert not solution.theta[..., 8].any()


def test_statuses_are_true_on_raw_breast_cancer(dtype):
    y, lams = np.c_[BENIGN, 1 - BENIGN, np.zeros(M)], np.array([1e4, 1, 1e-2, 1e-4, 0])
    solution, problem = fit("logistic", dtype, CANCER, y, lams)
    assert_optimal(solution, problem, "logistic", solution.converged)
    assert solution.converged[:3, :2].all()
    assert not solution.converged[4].any()  # these classes are separable
    assert (solution.status[:, 2] == Status.NO_OPTIMUM).all()
    assert np.isfinite(solution.theta).all()


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_columns_whose_squares_are_out_of_range_are_not_called_converged(scale):
    X, y = draw("linear")
    solution, problem = fit("linear", np.float32, X * scale, y)
    assert (solution.status[2] == Status.STALLED).all()
    assert np.isfinite(solution.theta).all()
    assert_optimal(solution, problem, "linear", solution.converged)


def test_running_out_of_steps():
    solution, _ = fit("logistic", np.float32, CANCER, np.c_[BENIGN, BENIGN, BENIGN], max_iter=1)
    assert (solution.status == Status.MAX_ITER).all()
    assert (solution.iterations == 1).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_bad_lambda_or_target_spoils_no_other_fit(family):
    X, y = draw(family)
    lams, bad = np.array([-1, 1, np.nan, 0.1, np.inf]), np.array([1, 0, 1, 0, 1], bool)
    if family != "softmax":
        y[3, 1] = np.nan if family == "linear" else 2
        bad = bad[:, None] | np.array([0, 1, 0], bool)
    solution, problem = fit(family, np.float32, X, y, lams)
    assert (solution.status[bad] == Status.BAD_INPUT).all()
    assert not solution.theta[bad].any()
    assert np.isfinite(solution.cost).all()
    assert_optimal(solution, problem, family, ~bad)


@pytest.mark.parametrize(
    ("name", "at", "value"),
    [
        ("X", (3, 2), np.nan),
        ("X", (slice(None), 2), np.inf),
        ("y", 3, 0),
        ("sample_weight", 3, -1),
        ("sample_weight", slice(None), 0),
        ("offset", (3, 0), np.inf),
        ("penalty_factor", 3, -1),
    ],
)
def test_bad_data_marks_every_fit(name, at, value):
    X, y = draw("softmax")
    given = dict(X=X, y=y, sample_weight=np.ones(M), offset=0 * y, penalty_factor=np.ones(N))
    given[name][at] = value
    solution, _ = fit("softmax", np.float32, **given)
    assert (solution.status == Status.BAD_INPUT).all()
    assert np.isfinite(solution.theta).all()
    assert np.isfinite(solution.cost).all()


def test_wide_data_with_free_and_huge_columns(dtype):
    X, y = draw("linear", 30, 400, 1)
    X[:, 10] *= 1e6
    factor = np.r_[0, 0, np.ones(398)]
    X, y, lams, factor = (a.astype(dtype) for a in (X + 5, y[:, 0], LAMS + 0.01, factor))
    solution = solve(X, y, lams, family="linear", penalty_factor=factor)
    assert_optimal(solution, (X, y, lams, {"penalty_factor": factor}), "linear")

    # Equal rows with unequal targets and a tiny λ are too much for the row space in float32.
    X[1], lams = X[0], lams * dtype(1e-3)
    solution = solve(X, y, lams, family="linear", penalty_factor=factor)
    assert_optimal(solution, (X, y, lams, {"penalty_factor": factor}), "linear", solution.converged)
    assert np.isfinite(solution.theta).all()


def test_sparse_with_repeated_entries_padding_and_a_shifted_column():
    X, y = draw("logistic", 60, 8, 1)
    X[:, 1:] *= abs(X[:, 1:]) > 0.8
    X[:, 0] += 1e3
    X, y, lams = X.astype(np.float32), y[:, 0], np.float32([1, 0.1])
    halves = BCOO.fromdense(X / 2, nse=np.count_nonzero(X) + 5)
    twice = BCOO((jnp.tile(halves.data, 2), jnp.tile(halves.indices, (2, 1))), shape=X.shape)
    solution = solve(twice, y, lams, family="logistic", standardize=True)
    assert_optimal(solution, (X, y, lams, {"standardize": True}), "logistic")


def test_integer_bcsr_without_an_intercept():
    X, y = draw("softmax", 60, 8)
    X, lams = X.astype(np.int8), np.float32([0.5])
    matrix = BCSR.from_scipy_sparse(scipy.sparse.csr_array(X))
    solution = solve(
        matrix, y > 0, lams, family="softmax", fit_intercept=False, class_weight={2: 3.0}
    )
    options = {"fit_intercept": False, "sample_weight": 1 + 2 * y[:, 2]}
    assert_optimal(solution, (X, y, lams, options), "softmax")
    assert not solution.theta[..., 0].any()


def test_one_vs_all_in_blocks_balanced_and_warm_started():
    X, y = draw("softmax", 60, 8, 5)
    X, labels, lams = (X + 3).astype(np.float32), y.argmax(1), np.float32([0.1, 10])
    run = functools.partial(
        one_vs_all, X, lams=lams, num_classes=5, class_weight="balanced", block_bytes=4096
    )
    zero = np.zeros((2, 5, 9), np.float32)
    cold = run(labels, theta0=zero)
    weights = (60 / 5 / y.sum(0))[labels]
    assert_optimal(cold, (X, y, lams, {"sample_weight": weights}), "logistic")
    warm = run(labels, theta0=np.asarray(cold.theta))
    assert warm.converged.all()
    assert warm.iterations.sum() < cold.iterations.sum()
    np.testing.assert_allclose(warm.theta, cold.theta, atol=1e-3)
    far = run(labels, theta0=zero + 1e3)
    np.testing.assert_allclose(far.theta, cold.theta, atol=1e-3)
    for label in (-1, 5):
        assert (run(np.r_[label, labels[1:]], theta0=zero).status == Status.BAD_INPUT).all()


@pytest.mark.parametrize("method", ["lbfgs", "bfgs"])
def test_other_methods(method):
    X, y = draw("logistic", 60, 8, 1)
    X, y, lams = X.astype(np.float32), y[:, 0], np.float32([1])
    assert_optimal(
        solve(X, y, lams, family="logistic", method=method), (X, y, lams, {}), "logistic"
    )


def test_vmap_over_lambda_weights_and_y():
    X, y = draw("logistic", 60, 8)
    X, lams = X.astype(np.float32), np.float32([[0.1], [-1], [10]])
    weights = np.arange(60) % 3 != np.arange(3)[:, None]
    batch = jax.vmap(lambda y, lam, w: solve(X, y, lam, family="logistic", sample_weight=w))
    solutions = batch(y.T, lams, weights)
    assert solutions.status[1] == Status.BAD_INPUT
    for i in (0, 2):
        one = jax.tree.map(lambda a, i=i: a[i], solutions)
        assert_optimal(one, (X, y[:, i], lams[i], {"sample_weight": weights[i]}), "logistic")


def test_vmap_over_weights_shares_one_copy_of_x():
    def fit_fold(weights):
        return solve(CANCER, BENIGN, 1.0, family="logistic", sample_weight=weights)

    program = str(jax.make_jaxpr(jax.vmap(fit_fold))(np.ones((7, M))))
    assert f"[{M},{N}]" in program
    assert f"[7,{M},{N}]" not in program


@pytest.mark.parametrize(
    ("call", "types", "y_shape", "shape", "result"),
    [
        (functools.partial(solve, family="linear"), (jnp.bfloat16, int), (8, 1), (1, 3), "float32"),
        (functools.partial(solve, family="logistic"), (bool, bool), (8, 1), (3,), "float64"),
        (functools.partial(one_vs_all, num_classes=2), (np.float32, int), (8,), (3,), "float32"),
    ],
)
def test_axes_and_dtypes_with_x64(call, types, y_shape, shape, result):
    with jax.enable_x64(True):
        solution = jax.eval_shape(call, np.ones((8, 2), types[0]), np.ones(y_shape, types[1]), 1.0)
    assert (solution.theta.shape, solution.cost.shape) == (shape, shape[:-1])
    assert solution.theta.dtype == solution.cost.dtype == result


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"X": np.ones(4)}, ValueError, "X must be m × n"),
        ({"X": np.ones((0, 2))}, ValueError, "no rows"),
        ({"X": scipy.sparse.eye_array(4)}, TypeError, "from_scipy_sparse"),
        ({"y": np.ones(3)}, ValueError, "m = 4 rows"),
        ({"y": list("abab")}, TypeError, "y must hold numbers"),
        ({"family": "softmax"}, ValueError, "one-hot"),
        ({"family": "poisson"}, ValueError, "family must be one of"),
        ({"lams": np.ones((2, 2))}, ValueError, "lams must be"),
        ({"lams": []}, ValueError, "not empty"),
        ({"sample_weight": np.ones(3)}, ValueError, r"sample_weight must have shape \(4,\)"),
        ({"offset": np.ones((4, 2))}, ValueError, "offset must have shape"),
        ({"penalty_factor": np.ones(3)}, ValueError, r"penalty_factor must have shape \(2,\)"),
        ({"theta0": np.ones(2)}, ValueError, r"theta0 must have shape \(3,\)"),
        ({"class_weight": {2: 1}}, ValueError, "classes are 0 to 1"),
        ({"class_weight": "equal"}, ValueError, "balanced"),
        ({"class_weight": "balanced", "family": "linear"}, ValueError, "one class per row"),
        ({"method": "newton"}, ValueError, "method must be one of"),
        ({"standardize": 1}, ValueError, "True or False"),
        ({"block_bytes": 0}, ValueError, "block_bytes"),
    ],
)
def test_errors_name_the_argument(change, error, message):
    good = {"X": np.ones((4, 2)), "y": np.ones(4), "lams": 1.0, "family": "logistic"}
    with pytest.raises(error, match=message):
        solve(**good | change)
