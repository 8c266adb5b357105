from fractions import Fraction

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxreg import normal_equation, polynomial_features


def exact(X, y, lam):
    """The normal equation in rational arithmetic. A vanishing λ gives the slopes of least norm."""
    A = np.array(
        [[Fraction(float(value)) for value in row] for row in np.c_[np.ones(len(X)), X, y]]
    )
    system = A[:, :-1].T @ A
    for j in range(1, len(system)):
        system[j, j] += Fraction(lam) or Fraction(1, 2**200)
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot)
        system[j] = pivot
    return system[:, -1].astype(float)


SCALES = 2.0 ** np.array([20, -20, 0, 7, -13, 13])
DESIGNS = {
    "plain": lambda X: X,
    "scaled": lambda X: X * SCALES,
    "shifted": lambda X: X + 1e5,
    "repeated": lambda X: (X * SCALES)[:, [0, 1, 2, 0, 1, 5]] * [1, 1, 1, 2, 1, 1],
    "summed": lambda X: np.c_[X[:, :5], X[:, 0] + X[:, 1]],
    "constant": lambda X: np.c_[X[:, :5], np.full(len(X), 0.1)],
}


@pytest.mark.parametrize("rows", [30, 5])
@pytest.mark.parametrize("design", DESIGNS)
def test_matches_exact_arithmetic(design, rows, dtype):
    rng = np.random.default_rng(0)
    X = DESIGNS[design](rng.integers(-50, 50, (rows, 6))).astype(dtype)
    y, tol = rng.normal(size=rows).astype(dtype), 100 * np.finfo(dtype).eps
    for lam in (0.0, 1.0, 2.0**40):
        theta, expected = np.asarray(normal_equation(X, y, lam)), exact(X, y, lam)
        assert theta.dtype == dtype
        # Both as given, where small columns dominate, and by effect, where all count alike.
        for weight in (1, np.append(0, X.std(0, dtype=float))):
            assert abs(weight * (theta - expected)).max() <= tol * abs(weight * expected).max()


def test_a_rare_level_does_not_hide_that_indicators_sum_to_one(dtype):
    rng = np.random.default_rng(0)
    X = np.eye(40)[np.append(rng.integers(39, size=20_000), 39)]
    y = rng.normal(size=len(X))
    means = y @ X / X.sum(0)
    expected = np.append(means.mean(), means - means.mean())
    assert_allclose(normal_equation(X, y), expected, atol=len(X) * np.finfo(dtype).eps)


def test_wide_data_never_builds_a_square_of_the_columns():
    X, y = np.zeros((5, 20_000), np.float32), np.zeros(5, np.float32)
    memory = normal_equation.lower(X, y).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 20 * X.nbytes


def test_targets_and_lambdas_are_separate_problems():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(9, 3)), rng.normal(size=(9, 2))
    thetas = jax.vmap(normal_equation, (None, None, 0))(X, Y, np.array([0.5, -1]))
    assert_allclose(thetas[0], [exact(X, y, 0.5) for y in Y.T], atol=1e-6)
    assert np.isnan(thetas[1]).all()


def test_one_row_gives_an_intercept():
    assert_allclose(normal_equation(np.array([[1, 2]]), np.array([3])), [3, 0, 0])


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_data_that_is_not_finite_gives_nan(value):
    X = np.eye(5, 6, dtype=np.float32)
    X[0, 0] = value
    assert np.isnan(normal_equation(X, np.ones(5, np.float32), 1.0)).all()


@pytest.mark.parametrize(("rows", "lam"), [(8, 0.5), (3, 0.0)])
def test_gradient_matches_exact_differences(rows, lam):
    rng = np.random.default_rng(0)
    X, dX, (y, dy), h = *rng.normal(size=(2, rows, 4)), rng.normal(size=(2, rows)), 1e-7
    X[:, 0] = X[:, 1]
    expected = (exact(X + h * dX, y + h * dy, lam + h) - exact(X, y, lam)).sum() / h
    with jax.enable_x64(True):
        gradient = jax.jit(jax.grad(lambda *args: normal_equation(*args).sum(), (0, 1, 2)))
        by_X, by_y, by_lam = jax.device_get(gradient(X, y, lam))
    assert_allclose((by_X * dX).sum() + by_y @ dy + by_lam, expected, rtol=1e-4)


@pytest.mark.parametrize(("name", "degree", "rtol"), [("Longley", 1, 1e-11), ("Filip", 10, 1e-6)])
def test_certified_values_from_nist(name, degree, rtol, data_dir):
    lines = (data_dir / "nist" / f"{name}.dat").read_text().splitlines()
    data = np.loadtxt(lines[60:])
    with jax.enable_x64(True):
        theta = np.asarray(normal_equation(polynomial_features(data[:, 1:], degree), data[:, 0]))
    assert_allclose(theta, np.loadtxt(lines[30 : 30 + len(theta)], usecols=1), rtol=rtol)
