import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit, log_softmax, softmax

from jaxreg import linear_cost, logistic_cost, softmax_cost

RNG = np.random.default_rng(0)
X, THETA, Y = RNG.normal(size=(6, 2)), RNG.normal(size=(3, 3)), np.eye(3)[[0, 1, 2, 2, 1, 0]]
FORMULAS = {
    linear_cost: (lambda z, y: (z - y) ** 2 / 2, lambda z: z),
    logistic_cost: (lambda z, y: -y * log_expit(z) - (1 - y) * log_expit(-z), expit),
    softmax_cost: (lambda z, y: -y * log_softmax(z, axis=1), lambda z: softmax(z, axis=1)),
}


@pytest.mark.parametrize("cost", FORMULAS, ids=lambda cost: cost.__name__)
def test_cost_and_gradient_follow_the_formulas(cost, dtype):
    loss, mean = FORMULAS[cost]
    A = np.c_[np.ones(6), X]
    # Zero is where a naive stable loss has the wrong gradient; 1000 is where a naive one overflows.
    for theta in (THETA, 0 * THETA, 1000 * THETA):
        value, gradient = jax.value_and_grad(cost)(theta, X, Y, 2.0)
        z, slopes, tol = A @ theta.T, theta * [0, 1, 1], 50 * np.finfo(dtype).eps
        assert value.dtype == dtype
        assert_allclose(value, (loss(z, Y).sum() + (slopes**2).sum()) / 6, rtol=tol)
        assert_allclose(gradient, ((mean(z) - Y).T @ A + 2 * slopes) / 6, rtol=tol, atol=tol)


def test_a_column_y_does_not_broadcast():
    expected = np.mean((THETA[0, 0] + X @ THETA[0, 1:] - Y[:, 0]) ** 2) / 2
    assert_allclose(linear_cost(THETA[0], X, Y[:, :1]), expected, rtol=1e-6)


def test_integers_and_booleans_keep_a_fractional_lambda():
    assert linear_cost(np.array([0, 2]), np.array([[1]]), np.array([True]), 0.25) == 1.0


@pytest.mark.parametrize("narrow", [jnp.float16, jnp.bfloat16, jnp.float32])
def test_narrow_floats_compute_in_float32(narrow):
    with jax.enable_x64(True):
        theta, X = np.array([0, 256], narrow), np.array([[256]], narrow)
        cost = linear_cost(theta, X, np.array([0]), np.float64(0))
    assert (cost.dtype, float(cost)) == (np.float32, 2.0**31)


def test_products_ask_for_full_precision():
    program = jax.jit(jax.grad(logistic_cost)).lower(THETA, X, Y).as_text()
    assert program.count("HIGHEST, HIGHEST") == program.count("dot_general") == 2


@pytest.mark.parametrize(
    ("cost", "y", "lam"),
    [(linear_cost, Y, -1.0), (logistic_cost, 2 * Y - 1, 1.0), (softmax_cost, 1 - Y, 1.0)],
)
def test_bad_values_give_nan(cost, y, lam):
    value, gradient = jax.value_and_grad(cost)(THETA, X, y, lam)
    assert np.isnan(value)
    assert np.isnan(gradient).all()


@pytest.mark.parametrize(
    ("cost", "args", "message"),
    [
        (logistic_cost, (THETA[0], np.c_[np.ones(6), X], Y[:, 0]), "column of ones"),
        (linear_cost, (THETA[:, :1], X, Y[:, 0]), "ravel"),
        (linear_cost, (THETA[0], X[:, 0], Y[:, 0]), "X must be m × n"),
        (linear_cost, (THETA[0], X, Y[:1, 0]), "m = 6 rows"),
        (linear_cost, (THETA[0], X[:0], Y[:0, 0]), "no rows"),
        (linear_cost, (THETA[0], X, Y), "one row per column of y"),
        (linear_cost, (THETA, X, Y[:, 0]), "one row per column of y"),
        (linear_cost, (THETA, X, Y, np.ones(3)), "lam must be one number"),
        (softmax_cost, (THETA, X, Y.argmax(1)), "one-hot"),
    ],
)
def test_bad_shapes_are_named(cost, args, message):
    with pytest.raises(ValueError, match=message):
        cost(*args)
