import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from jaxreg import Status, gradient_descent, linear_cost, logistic_cost

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(20, 2)), RNG.integers(2, size=20)


def test_each_step_is_the_textbook_update(dtype):
    alpha, lam, theta, history = 0.3, 4.0, np.ones(3), []
    solution = gradient_descent(logistic_cost, theta, (X, Y, lam), alpha=alpha, steps=10)
    theta = theta.copy()  # JAX may not have read the first yet
    for step in range(11):
        h = expit(theta[0] + X @ theta[1:])
        history.append(-np.log(np.where(Y, h, 1 - h)).mean() + lam / 40 * theta[1:] @ theta[1:])
        if step < 10:
            theta[0] -= alpha * np.mean(h - Y)
            theta[1:] = theta[1:] * (1 - alpha * lam / 20) - alpha * (h - Y) @ X / 20
    assert_allclose(solution.history, history, rtol=20 * np.finfo(dtype).eps)
    assert_allclose(solution.theta, theta, atol=20 * np.finfo(dtype).eps)
    assert (solution.iterations, solution.cost) == (10, solution.history[-1])


def test_status_follows_the_step_size(dtype):
    A = np.c_[np.ones(20), X]
    edge = 2 / np.linalg.eigvalsh(A.T @ A / 20).max()
    # Just past the edge the cost falls at first and then creeps up; at 100 times it overflows.
    shares = np.array([1e-3, 0.5, 1.0002, 100, -0.1])
    solution = jax.vmap(
        lambda alpha: gradient_descent(linear_cost, np.ones(3), (X, Y), alpha=alpha, steps=200)
    )(shares * edge)
    assert_array_equal(solution.status, [Status.MAX_ITER, Status.CONVERGED] + 3 * [Status.DIVERGED])
    assert_array_equal(solution.converged, shares == 0.5)
    assert solution.history[2, -1] < solution.history[2, 0]
    assert np.isfinite(solution.theta).all()


def test_a_logistic_cost_that_oscillates_without_overflow_has_diverged():
    solution = gradient_descent(logistic_cost, np.zeros(3), (X, Y), alpha=50.0)
    assert (solution.status, solution.iterations) == (Status.DIVERGED, 1500)


def test_the_steps_can_be_differentiated():
    def end(alpha):  # (1 − α)³
        return gradient_descent(lambda x: x**2 / 2, 1.0, alpha=alpha, steps=3).theta

    assert_allclose(jax.grad(end)(0.5), -0.75)


@pytest.mark.parametrize("change", [{"steps": -1}, {"steps": 1.5}, {"alpha": np.ones(3)}])
def test_bad_input_is_named(change):
    with pytest.raises(ValueError, match=f"{next(iter(change))} must be"):
        gradient_descent(linear_cost, np.zeros(3), (X, Y), **change)
