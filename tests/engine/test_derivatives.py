"""The derivatives of `solve`, against finite differences of the reference."""

import functools
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.experimental.sparse import BCOO
from jax.extend.core import subjaxprs

from jaxreg import solve
from tests import reference


def draw(family, m, n, form="dense"):
    """Every differentiable input, and a direction to move each in."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(m, n))
    X = X * (abs(X) > 0.5) if form == "sparse" else (X + 2) * np.logspace(-3, 3, n) ** (n < m)
    y = rng.dirichlet(np.ones(3), m)
    inputs = {
        "X": X,
        "y": y,
        "lams": np.array([0.3, 5.0, 1.0]),
        "sample_weight": rng.uniform(1, 9, m),
        "offset": rng.normal(size=(m, 3)),
        "penalty_factor": rng.uniform(0.5, 2, n),
    }
    directions = {name: value * rng.normal(size=value.shape) for name, value in inputs.items()}
    if family == "softmax":
        directions["y"] -= y * directions["y"].sum(1, keepdims=True)
    return inputs, directions


def exact(inputs, family, **flags):
    """theta (λ, outputs, n + 1) and the cost of every fit, from the reference."""
    X, y, lams, offset = (inputs[name] for name in ("X", "y", "lams", "offset"))
    flags |= {name: inputs[name] for name in ("sample_weight", "penalty_factor")}
    thetas, costs = [], []
    for lam in lams:
        for k in [slice(None)] if family == "softmax" else range(3):
            problem, options = (X, y[:, k], lam, family), flags | {"offset": offset[:, k]}
            thetas.append(reference.optimum(*problem, **options))
            costs.append(reference.cost(thetas[-1], *problem, **options))
    return np.reshape(thetas, (len(lams), 3, -1)), np.array(costs)


def difference(function, inputs, direction, step=1e-5):
    ahead, behind = (
        function(inputs | {name: inputs[name] + h * d for name, d in direction.items()})
        for h in (step, -step)
    )
    return jax.tree.map(lambda a, b: (a - b) / (2 * step), ahead, behind)


def fitted(inputs, family, indices=None, **flags):
    if indices is not None:
        X = BCOO((inputs["X"][*indices.T], indices), shape=inputs["X"].shape)
        inputs = inputs | {"X": X}
    solution = solve(**inputs, family=family, **flags)
    return solution.theta, solution.cost.ravel()


def check_reverse(family, form, dtype, flags, block_bytes=None):
    inputs, directions = draw(family, *((12, 60) if form == "wide" else (40, 5)), form)
    inputs = jax.tree.map(lambda a: a.astype(dtype).astype(float), inputs)
    indices = np.argwhere(inputs["X"]) if form == "sparse" else None
    truth = functools.partial(exact, family=family, **flags)
    rng = np.random.default_rng(1)
    probes = [rng.normal(size=a.shape) / (np.abs(a).mean(0) + 1e-9) for a in truth(inputs)]

    def probed(results):
        return sum((probe * a).sum() for probe, a in zip(probes, results, strict=True))

    with jax.enable_x64(dtype == np.float64):
        gradient = jax.jit(
            jax.grad(lambda a: probed(fitted(a, family, indices, block_bytes=block_bytes, **flags)))
        )(inputs)
    for name, direction in directions.items():
        terms = np.asarray(gradient[name]) * direction
        expected = probed(difference(truth, inputs, {name: direction}))
        error = (1e-3 if dtype == np.float32 else 1e-6) * np.linalg.norm(terms)
        assert terms.sum() == pytest.approx(expected, abs=error), name


@pytest.mark.parametrize(
    ("family", "form", "precision", "flags", "block_bytes"),
    [
        ("linear", "dense", np.float64, {"standardize": True}, 2500),
        ("logistic", "wide", np.float32, {}, None),
        ("softmax", "sparse", np.float64, {"standardize": True}, None),
    ],
)
def test_reverse_mode_in_every_input(family, form, precision, flags, block_bytes):
    check_reverse(family, form, precision, flags, block_bytes)


def test_forward_mode_under_vmap_whatever_the_start():
    inputs, directions = draw("logistic", 40, 5)
    truth = functools.partial(exact, family="logistic")
    optimum, expected = truth(inputs)[0], difference(truth, inputs, directions)

    def change(theta0):
        function = functools.partial(fitted, family="logistic", theta0=theta0)
        return jax.jvp(function, (inputs,), (directions,))[1]

    for found, wanted in zip(
        jax.jit(jax.vmap(change))(np.stack([optimum, 0 * optimum])), expected, strict=True
    ):
        assert (abs(found - wanted) <= 1e-3 * abs(wanted).max(0)).all()


def test_second_derivative():
    inputs, _ = draw("logistic", 40, 5)
    X, y = inputs["X"], inputs["y"][:, 0]
    with jax.enable_x64(True):
        found = jax.jit(jax.hessian(lambda lam: solve(X, y, lam, family="logistic").theta))(2.0)
    low, middle, high = (reference.optimum(X, y, lam, "logistic") for lam in (1.999, 2, 2.001))
    np.testing.assert_allclose(found, (low - 2 * middle + high) / 1e-6, rtol=1e-4, atol=1e-9)


def test_a_failed_fit_gives_nan_only_when_used():
    X = np.arange(8.0)[:, None]
    y, lams = X[:, 0] > 3, np.array([1.0, 0.0, -1.0])  # fine, separated, and bad

    @jax.jit
    def derivatives(used):
        def total(lams, X):
            return solve(X, y, lams, family="logistic").theta[:, 1] @ used

        return jax.grad(total, (0, 1))(lams, X)

    by_lam, by_X = derivatives(np.array([1.0, 0, 0]))
    low, high = (reference.optimum(X, y, lam, "logistic")[1] for lam in (0.999, 1.001))
    np.testing.assert_allclose(by_lam, [(high - low) / 0.002, 0, 0], rtol=1e-3)
    assert np.isfinite(by_X).all()
    for failed in (1, 2):
        by_lam, by_X = derivatives(np.eye(3)[[0, failed]].sum(0))
        assert np.isnan(by_lam).tolist() == [False, failed == 1, failed == 2]
        assert np.isnan(by_X).all()


def test_a_penalty_per_feature_beats_the_best_single_lambda():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 30))
    y = X[:, :3].sum(1) + rng.normal(size=2000)
    train, validate, test = slice(50), slice(50, 500), slice(500, None)

    def error(theta, rows):
        return ((theta[0] + X[rows] @ theta[1:] - y[rows]) ** 2).mean()

    def loss(log_factor):
        factor = jnp.exp(log_factor)
        theta = solve(X[train], y[train], 1.0, family="linear", penalty_factor=factor).theta
        return error(theta, validate), theta

    optimizer = optax.adam(0.3)

    @jax.jit
    def step(log_factor, state):
        gradient, theta = jax.grad(loss, has_aux=True)(log_factor)
        updates, state = optimizer.update(gradient, state)
        return optax.apply_updates(log_factor, updates), state, theta

    log_factor = jnp.zeros(30)
    state = optimizer.init(log_factor)
    for _ in range(100):
        log_factor, state, theta = step(log_factor, state)
    singles = (
        reference.optimum(X[train], y[train], lam, "linear") for lam in np.logspace(-2, 3, 30)
    )
    assert error(theta, test) < 0.8 * min(error(single, test) for single in singles)


@pytest.mark.parametrize("sparse", [False, True])
def test_the_gradient_needs_neither_all_margins_nor_a_dense_copy(sparse):
    m, n, count = (100_000, 50_000, 16) if sparse else (100_000, 7, 400)

    def total(values, indices, y, lams):
        X = BCOO((values, indices), shape=(m, n), unique_indices=True) if sparse else values
        return solve(X, y, lams, family="logistic", block_bytes=1 << 24).theta.sum()

    shapes = [((m,) if sparse else (m, n), "f4"), ((m, 2), "i4"), ((m,), "f4"), ((count,), "f4")]
    lowered = jax.jit(jax.grad(total, (0, 3))).lower(*(jax.ShapeDtypeStruct(*s) for s in shapes))
    assert lowered.compile().memory_analysis().temp_size_in_bytes < 80e6  # 400 margins take 160e6


def equations(jaxpr):
    yield from jaxpr.eqns
    for inner in subjaxprs(jaxpr):
        yield from equations(inner)
    for equation in jaxpr.eqns:
        if equation.primitive.name == "custom_linear_solve":
            for inner in filter(None, equation.params["jaxprs"]):
                yield from equations(inner.jaxpr)


@pytest.mark.parametrize(("family", "shape"), [("softmax", (5000, 5)), ("linear", (12, 60))])
def test_every_product_has_the_highest_precision(family, shape):
    def total(inputs):
        return sum(a.sum() for a in fitted(inputs, family, standardize=True))

    program = jax.make_jaxpr(jax.grad(total))(draw(family, *shape)[0])
    products = [e for e in equations(program.jaxpr) if e.primitive.name == "dot_general"]
    assert len(products) > 20
    presets = jax.lax.DotAlgorithmPreset
    own = {"float32": presets.F32_F32_F32, "float64": presets.F64_F64_F64}
    others = [e for e in products if e.params["precision"] != own[e.invars[0].aval.dtype.name]]
    assert {e.params["precision"] for e in others} == {(jax.lax.Precision.HIGHEST,) * 2}


def test_rows_on_four_devices():
    command = [sys.executable, "-W", "error", "-m", "tests.engine.sharded_solve"]
    root = Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
