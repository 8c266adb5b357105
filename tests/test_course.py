"""The values published with Andrew Ng's Machine Learning exercises, and R's on heart disease."""

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_allclose

import jaxreg
from jaxreg import linear_cost, logistic_cost

ADMISSION = [-25.1613336, 0.2062317, 0.2014716]
MICROCHIPS = [1.2727395, 0.6252718, 1.1810887, -2.0199609, -0.9174237]


def assert_prints_as(values, published):
    """Agreement to the published digits, or to a few ulps where float32 has fewer than those."""
    values = np.atleast_1d(values)
    for value, text in zip(values, published.split(), strict=True):
        half_digit = 0.5 * 10.0 ** -len(text.partition(".")[2])
        assert abs(float(value) - float(text)) <= half_digit + 16 * abs(np.spacing(value))


def assert_cost(cost, theta, args, published_cost, published_gradient):
    value, gradient = jax.device_get(jax.value_and_grad(cost)(np.array(theta, float), *args))
    assert_prints_as(value, published_cost)
    assert_prints_as(gradient[: len(published_gradient.split())], published_gradient)


def accuracy(theta, X, y):
    return 100 * np.mean(np.asarray(jaxreg.predict(theta, X, family="logistic")) == y)


@pytest.fixture
def load(data_dir):
    def load(name):
        data = np.loadtxt(data_dir / "course" / f"{name}.txt", delimiter=",")
        return data[:, :-1], data[:, -1]

    return load


def test_food_truck_profit(load, dtype):
    X, y = load("ex1data1")
    assert_prints_as(linear_cost(np.array([0, 0]), X, y), "32.07")
    assert_prints_as(linear_cost(np.array([-1, 2]), X, y), "54.24")
    descent = jaxreg.gradient_descent(linear_cost, np.zeros(2), (X, y))
    assert_prints_as(descent.theta, "-3.6303 1.1664")
    assert_prints_as(jaxreg.normal_equation(X, y), "-3.8957809 1.1930336")


def test_house_prices(load, dtype):
    theta = jaxreg.normal_equation(*load("ex1data2"))
    assert_prints_as(theta, "89597.909543 139.210674 -8738.019112")


def test_admission_cost(load, dtype):
    data = load("ex2data1")
    assert_cost(logistic_cost, [0, 0, 0], data, "0.693", "-0.1000 -12.0092 -11.2628")
    assert_cost(logistic_cost, [-24, 0.2, 0.2], data, "0.218", "0.043 2.566 2.647")


@pytest.mark.parametrize("method", ["lbfgs", "bfgs", "cg"])
def test_admission_on_unscaled_scores(method, load, dtype):
    X, y = load("ex2data1")
    solution = jaxreg.minimize(logistic_cost, np.zeros(3), (X, y), method=method)
    assert solution.converged
    assert_prints_as(solution.cost, "0.20349770158944")
    assert_allclose(solution.theta, ADMISSION, rtol=3e-4 if dtype == np.float32 else 3e-7)
    assert accuracy(solution.theta, X, y) == 89


@pytest.mark.parametrize("method", ["lbfgs", "bfgs", "cg"])
def test_admission_converges_however_the_rows_round(method, load):
    X, y = (a.astype(np.float32) for a in load("ex2data1"))
    for seed in range(100):
        order = np.random.default_rng(seed).permutation(len(y))
        solution = jaxreg.minimize(logistic_cost, np.zeros(3), (X[order], y[order]), method=method)
        assert solution.converged, f"in order {seed}"


def test_admission_by_fminunc(load):
    X, y = load("ex2data1")
    theta, cost, flag = jaxreg.fminunc(lambda theta: logistic_cost(theta, X, y), np.zeros(3))
    assert flag == 1
    assert_prints_as([cost, *theta], "0.203 -25.161 0.206 0.201")
    assert_prints_as(jaxreg.sigmoid(theta @ [1, 45, 85]), "0.776")
    assert accuracy(theta, X, y) == 89


def test_microchips(load, dtype):
    X, y = load("ex2data2")
    X = jaxreg.polynomial_features(X, 6)
    zeros, ones = np.zeros(28), np.ones(28)
    assert_cost(logistic_cost, zeros, (X, y, 1), "0.693", "0.0085 0.0188 0.0001 0.0503 0.0115")
    assert_cost(logistic_cost, ones, (X, y, 10), "3.16", "0.3460 0.1614 0.1948 0.2269 0.0922")
    solution = jaxreg.minimize(logistic_cost, zeros, (X, y, 1))
    assert_prints_as(solution.cost, "0.5290027297126")
    assert_allclose(solution.theta[:5], MICROCHIPS, atol=2e-4 if dtype == np.float32 else 2e-7)
    assert_prints_as(accuracy(solution.theta, X, y), "83.1")


def cost_function_reg(theta, X, y, lam):
    """The exercise's function, line by line: column vectors, a ones column and a bare log."""
    m = len(y)
    h = 1 / (1 + np.exp(-X @ theta))
    theta[0] = 0
    J = (-y.T @ np.log(h) - (1 - y).T @ np.log(1 - h)) / m + lam / (2 * m) * theta.T @ theta
    grad = (X.T @ (h - y) + lam * theta) / m
    return J, grad


@pytest.mark.parametrize(
    ("name", "degree", "lam", "octave_cost", "expected"),
    [
        ("ex2data1", 1, 0, 0.20349770167747, ADMISSION),
        ("ex2data2", 6, 1, 0.52900362693508, MICROCHIPS),
    ],
)
def test_a_numpy_port_agrees_with_octave(name, degree, lam, octave_cost, expected, load):
    X, y = load(name)
    powers = [(i - j, j) for i in range(degree + 1) for j in range(i + 1)]
    X, costs = np.column_stack([X[:, 0] ** a * X[:, 1] ** b for a, b in powers]), []

    def fun(theta):
        J, grad = cost_function_reg(theta, X, y[:, None], lam)
        costs.append(J)
        return J, grad

    options = jaxreg.optimset("GradObj", "on", "MaxIter", "100")
    theta, J, flag = jaxreg.fminunc(fun, np.zeros((len(powers), 1)), options)
    assert (flag, theta.shape) == (1, (len(powers), 1))
    assert octave_cost - 1e-5 < J < octave_cost + 1e-10
    assert_allclose(theta[:5, 0], expected, atol=2e-4)
    # On raw exam scores the first trial step reaches log(0).
    assert np.isnan(costs).any() == (name == "ex2data1")


def test_regularized_cost_of_the_digit_exercise(dtype):
    args = np.arange(1, 16).reshape(3, 5).T / 10, np.array([1, 0, 1, 0, 1]), 3
    gradient = "0.146561 -0.548558 0.724722 1.398003"
    assert_cost(logistic_cost, [-2, -1, 1, 2], args, "2.534819", gradient)


def test_water_flow(data_dir, dtype):
    data = scipy.io.loadmat(data_dir / "course" / "ex5data1.mat")
    args = data["X"], data["y"], 1
    assert_cost(linear_cost, [1, 1], args, "303.993192", "-15.303016 598.250744")
    X, X_test = (np.asarray(jaxreg.polynomial_features(data[key], 8)) for key in ("X", "Xtest"))
    mean, std = X.mean(0), X.std(0, ddof=1)
    theta = jaxreg.normal_equation((X - mean) / std, data["y"], 3)
    assert_prints_as(linear_cost(theta, (X_test - mean) / std, data["ytest"]), "3.8599")


def test_heart_disease_matches_r(data_dir):
    frame = pd.read_csv(data_dir / "saheart" / "saheart.txt")
    frame["famhist"] = frame["famhist"] == "Present"
    X = frame[["sbp", "tobacco", "ldl", "famhist", "obesity", "alcohol", "age"]].to_numpy(float)
    with jax.enable_x64(True):
        args = X, frame["chd"].to_numpy()
        solution = jax.device_get(jaxreg.minimize(logistic_cost, np.zeros(8), args))
    glm = [-4.1295997, 0.0057607, 0.0795256, 0.1847793, 0.9391855, -0.0345434, 0.0006065, 0.0425412]
    assert_allclose(solution.theta, glm, rtol=0, atol=1e-6)
    assert_prints_as(2 * len(X) * solution.cost, "483.174")
