import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from jaxreg import Status, linear_cost, logistic_cost, minimize

each_method = pytest.mark.parametrize("method", ["lbfgs", "bfgs", "cg"])


def rosenbrock(x):
    return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2


# Each cost with its start. One `switch` over them all compiles once per method and dtype.
CASES = {
    "rosenbrock": (rosenbrock, [-1.2, 1]),
    "tiny units": (lambda x: 1e-12 * rosenbrock(x), [-1.2, 1]),
    "huge units": (lambda x: 1e12 * rosenbrock(x), [-1.2, 1]),
    "large constant": (lambda x: 1e4 + rosenbrock(x), [-1.2, 1]),
    "nan past a barrier": (lambda x: (1000 * x - jnp.log(1000 * x - 999)).sum(), [1.5, 3]),
    "at the optimum": (rosenbrock, [1, 1]),
    "unbounded": (lambda x: x.sum(), [0, 0]),
    "concave": (lambda x: -(x**2).sum(), [1, 2]),
    "nan at the start": (lambda x: jnp.log(x).sum(), [-1, 1]),
    "wrong gradient": (lambda x: (2 * jax.lax.stop_gradient(x**2) - x**2).sum(), [1, 2]),
}


def any_case(x, index):
    return jax.lax.switch(index, [cost for cost, _ in CASES.values()], x)


def solve_case(name, method, max_iter=1000):
    start, index = np.array(CASES[name][1], float), list(CASES).index(name)
    return minimize(any_case, start, (index,), method=method, max_iter=max_iter)


@each_method
@pytest.mark.parametrize("name", list(CASES)[:6])
def test_finds_the_minimum(name, method, dtype):
    solution = solve_case(name, method)
    assert solution.converged
    assert solution.theta.dtype == solution.cost.dtype == dtype
    assert_allclose(solution.theta, 1, atol=1e-3 if dtype == np.float32 else 1e-6)


@each_method
@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("unbounded", Status.DIVERGED),
        ("concave", Status.DIVERGED),
        ("nan at the start", Status.BAD_INPUT),
        ("wrong gradient", Status.STALLED),
    ],
)
def test_says_why_it_failed(name, status, method, dtype):
    solution = solve_case(name, method)
    assert solution.status == status
    assert np.isfinite(solution.theta).all()


@each_method
def test_max_iter_bounds_the_steps_and_cost_belongs_to_theta(method, dtype):
    for steps in range(15):
        solution = solve_case("rosenbrock", method, steps)
        assert (solution.status, solution.iterations) == (Status.MAX_ITER, steps)
        assert_allclose(solution.cost, rosenbrock(np.asarray(solution.theta, float)), rtol=1e-4)
    assert solve_case("rosenbrock", method, -1).status == Status.BAD_INPUT


def newton(X, y, lam):
    A, theta = np.c_[np.ones(len(X)), X], np.zeros(X.shape[1] + 1)
    penalty = lam * np.diag(np.arange(len(theta)) > 0)
    for _ in range(20):
        h = expit(A @ theta)
        hessian = (A.T * h * (1 - h)) @ A + penalty
        theta -= np.linalg.solve(hessian, A.T @ (h - y) + penalty @ theta)
    return theta


@each_method
def test_every_class_and_lambda_has_its_own_status(method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4)).astype(np.float32)
    Y = np.eye(3, dtype=np.float32)[(X[:, :3] + rng.gumbel(size=(60, 3))).argmax(1)].T

    def fit(y, lam, gtol, max_iter):
        start, args = np.zeros(5, np.float32), (X, y, lam)
        return minimize(logistic_cost, start, args, method=method, gtol=gtol, max_iter=max_iter)

    lanes = [
        (0.1, 1e-6, 500, Status.CONVERGED),
        (10.0, 1e-6, 500, Status.CONVERGED),
        (-1.0, 1e-6, 500, Status.BAD_INPUT),
        (1.0, 1e-6, 2, Status.MAX_ITER),
        (1.0, 1e-20, 500, Status.STALLED),
    ]
    lams, gtols, limits, statuses = map(np.array, zip(*lanes, strict=True))
    over_classes = jax.vmap(fit, (0, None, None, None))
    with jax.enable_x64(True):  # float32 data must stay float32 even so.
        solution = jax.jit(jax.vmap(over_classes, (None, 0, 0, 0)))(Y, lams, gtols, limits)
    assert solution.theta.dtype == np.float32
    assert_array_equal(np.asarray(solution.status), np.tile(statuses[:, None], 3))
    for lane in (0, 1, 4):
        expected = [newton(X, y, lams[lane]) for y in Y]
        assert_allclose(np.asarray(solution.theta)[lane], expected, atol=5e-5)


LABELLED = optax.partition({"a": optax.sgd(0.2), "b": optax.adam(0.1)}, {"w": "a", "b": "b"})


@pytest.mark.parametrize(
    "method", ["cg", LABELLED, optax.lbfgs()], ids=["cg", "labelled", "search"]
)
def test_pytrees_of_integers_keep_their_structure(method):
    def cost(theta, target):
        return ((theta["w"] - target) ** 2).sum() + (theta["b"] + 1) ** 2

    target = np.arange(6).reshape(2, 3)
    solution = minimize(cost, {"w": 0 * target, "b": 0}, (target,), method=method, gtol=1e-4)
    assert solution.converged
    assert_allclose(solution.theta["w"], target, atol=1e-4)
    assert_allclose(solution.theta["b"], -1, atol=1e-4)


def test_an_optimizer_has_a_status_per_fit(dtype):
    def fit(curvature):
        return minimize(
            lambda x: curvature * (x - 1) ** 2, 0.0, method=optax.sgd(0.1), max_iter=200
        )

    solution = jax.vmap(fit)(np.array([2, 0.01, 10.1, 1e4]))
    expected = [Status.CONVERGED, Status.MAX_ITER, Status.DIVERGED, Status.DIVERGED]
    assert_array_equal(solution.status, expected)
    assert np.isfinite(solution.cost).all()


def test_new_data_does_not_trace_the_cost_again():
    traces = []

    def cost(x, target):
        traces.append(x)
        return (x - target) ** 2

    found = [minimize(cost, 0.0, (target,), method="cg").theta for target in (1.0, 2.0)]
    assert_allclose(found, [1, 2], rtol=1e-5)
    assert len(traces) == 1


@pytest.mark.parametrize("jacobian", [jax.jacfwd, jax.jacrev])
def test_derivatives_are_those_of_the_minimum_even_from_a_start_there(jacobian):
    X, y = np.array([[-1], [1]]), np.array([0, 4])  # The slope is 4 / (2 + λ).

    def slopes(lam):
        def fit(start, max_iter):
            cost = functools.partial(linear_cost, lam=lam)
            return minimize(cost, start, (X, y), method="cg", max_iter=max_iter).theta[1]

        return jax.vmap(fit)(np.array([[0.0, 0], [2, 1], [0, 0]]), np.array([50, 50, 0]))

    assert_allclose(jax.jit(jacobian(slopes))(2.0), [-0.25, -0.25, np.nan], rtol=1e-5)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"method": "newton"}, ValueError, "method must be"),
        ({"method": optax.adam}, ValueError, "method must be"),
        ({"args": np.ones(2)}, TypeError, "args must be a tuple"),
        ({"cost": lambda x: x}, ValueError, "one number"),
        ({"cost": lambda x: (x.sum(), x)}, ValueError, "one number"),
        ({"theta0": {}}, ValueError, "no numbers"),
        ({"gtol": np.ones(2)}, ValueError, "gtol must be one number"),
    ],
)
def test_bad_input_is_named(change, error, message):
    with pytest.raises(error, match=message):
        minimize(**{"cost": rosenbrock, "theta0": np.zeros(2), **change})
