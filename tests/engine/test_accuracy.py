"""The accuracy promise on ordinary data, for every kind of y, option and method."""

import jax
import numpy as np
import pytest

import jaxreg
from tests import reference
from tests.promise import (
    CLASSES,
    COLUMNS,
    FAMILY,
    LAMS,
    ROWS,
    assert_near,
    assert_promise,
    checked_sweep,
    problem,
)

each_family = pytest.mark.parametrize("kind", ["linear", "binary", "softmax"])


@pytest.mark.parametrize("kind", FAMILY)
def test_a_path_and_its_axes(kind, dtype):
    X, y = problem(kind, dtype)
    path = checked_sweep(kind, X, y)
    outputs = () if kind in ("linear", "binary") else (CLASSES,)
    assert np.array_equal(path.lam, LAMS)
    assert path.theta.shape == (len(LAMS), *outputs, COLUMNS + 1)
    assert path.decision_function(X).shape == (len(LAMS), ROWS, *outputs)
    assert path.predict(X).shape == (len(LAMS), *y.shape)
    for per_fit in (path.cost, path.status, path.converged, path.iterations):
        assert per_fit.shape == (len(LAMS), *(() if kind == "softmax" else outputs))


@each_family
def test_a_single_fit_has_no_lam_axis(kind, dtype):
    X, y = problem(kind, dtype)
    model = jaxreg.fit(X, y, 2.5, family=FAMILY[kind])
    assert_promise(model, X, y)
    assert model.theta.shape == (CLASSES,) * (kind == "softmax") + (COLUMNS + 1,)
    assert np.shape(model.cost) == np.shape(model.status) == ()


def test_one_column_of_targets_keeps_its_axis_but_one_of_labels_does_not():
    X, y = problem("binary")
    assert jaxreg.fit(X, y[:, None], 1, family="linear").theta.shape == (1, COLUMNS + 1)
    assert jaxreg.fit(X, y[:, None], 1, family="logistic").theta.shape == (COLUMNS + 1,)


@pytest.mark.parametrize("kind", ["targets", "multilabel"])
def test_a_lam_per_target(kind):
    X, y = problem(kind)
    model = jaxreg.fit(X, y, [3, 1e12, 0], family=FAMILY[kind])
    assert np.array_equal(model.lam, [3, 1e12, 0])
    assert_promise(model, X, y)


@each_family
def test_lams_in_any_order_and_repeated(kind):
    lams = LAMS[[3, 6, 0, 3, 5, 1, 2, 4, 6]]
    assert np.array_equal(checked_sweep(kind, *problem(kind), lams).lam, lams)


@pytest.mark.parametrize("kind", ["linear", "binary"])
def test_the_default_grid_runs_from_no_slopes_to_no_penalty(kind, dtype):
    X, y = problem(kind, dtype)
    path = checked_sweep(kind, X, y, None)
    free = reference.optimum(X, y, 0, FAMILY[kind])
    assert (np.diff(path.lam) < 0).all()
    assert np.abs(path.coef[0]).max() < 0.01 * np.abs(free[1:]).max()
    assert_near(path.theta[-1], free, 0.01)


@pytest.mark.parametrize("kind", ["targets", "one-vs-all", "softmax"])
@pytest.mark.parametrize(
    "name", ["sample_weight", "offset", "penalty_factor", "fit_intercept", "standardize", "all"]
)
def test_options(name, kind, dtype):
    X, y = problem(kind, dtype)
    rng = np.random.default_rng(1)
    options = {
        "sample_weight": rng.choice([0, 0.3, 1, 5], ROWS),
        "offset": rng.normal(size=(ROWS, CLASSES)),
        "penalty_factor": np.r_[0, np.logspace(-3, 3, COLUMNS - 1)],
        "fit_intercept": False,
        "standardize": True,
    }
    options = options if name == "all" else {name: options[name]}
    path = checked_sweep(kind, 3 * X + 2, y, **options)
    if "fit_intercept" in options:
        assert not path.intercept.any()
    elif kind == "softmax":
        assert np.abs(path.intercept.sum(1)).max() < 100 * np.finfo(dtype).eps


@pytest.mark.parametrize("kind", ["binary", "one-vs-all", "softmax"])
@pytest.mark.parametrize("balanced", [True, False])
def test_class_weights_are_row_weights(balanced, kind):
    X, y = problem(kind)
    counts = np.bincount(y)
    weights = (ROWS / len(counts) / counts)[y] if balanced else np.where(y == 1, 7, 1)
    class_weight = "balanced" if balanced else {1: 7}
    path = jaxreg.sweep(X, y, LAMS, family=FAMILY[kind], class_weight=class_weight)
    assert_promise(path, X, y, sample_weight=weights)


@pytest.mark.parametrize(
    ("method", "kind", "dtype"),
    [
        ("lbfgs", "linear", np.float32),
        ("lbfgs", "binary", np.float64),
        ("bfgs", "binary", np.float32),
        ("bfgs", "softmax", np.float64),
    ],
)
def test_stock_methods_on_badly_scaled_columns(method, kind, dtype):
    X, y = problem(kind)
    X = ((X + 10) * np.logspace(-3, 3, COLUMNS)).astype(dtype)
    assert_promise(jaxreg.fit(X, y, 1e-3, family=FAMILY[kind], method=method), X, y)


@pytest.mark.parametrize("kind", ["targets", "softmax"])
def test_small_blocks(kind):
    checked_sweep(kind, *problem(kind), block_bytes=1 << 12)


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (2, 1), (3, 7)])
def test_a_handful_of_rows(rows, columns):
    X, y = problem("linear")
    checked_sweep("linear", X[:rows, :columns], y[:rows], [1e3, 10, 1, 0.1])


def test_float64_answers_need_no_global_setting():
    with jax.enable_x64(False):
        checked_sweep("binary", *problem("binary"))
        assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("kind", ["linear", "binary"])
def test_a_jax_array_with_shifted_columns(kind, dtype):
    X, y = problem(kind, dtype)
    checked_sweep(kind, jax.numpy.asarray(X + 1000), y)


@each_family
@pytest.mark.parametrize("order", ["C", "F"])
def test_the_callers_arrays_are_unchanged(order, kind):
    X, y = problem(kind)
    given = {
        "X": np.asarray(X + 5, order=order),
        "y": y,
        "lams": LAMS[::-1].copy(),
        "sample_weight": np.linspace(0, 8, ROWS),
        "penalty_factor": np.linspace(0, 2, COLUMNS),
    }
    before = {name: array.copy() for name, array in given.items()}
    jaxreg.sweep(**given, family=FAMILY[kind], standardize=True)
    for name, array in given.items():
        assert np.array_equal(array, before[name]), name
        assert array.flags.writeable, name


@each_family
def test_new_lams_and_data_compile_nothing(kind, caplog):
    lams = np.logspace(3, -3, len(LAMS))
    jaxreg.sweep(*problem(kind), lams, family=FAMILY[kind])
    with jax.log_compiles():
        jaxreg.sweep(*problem(kind, rows=ROWS - 9, seed=1), 1.7 * lams, family=FAMILY[kind])
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1.0)
        assert "Compiling" in caplog.text
