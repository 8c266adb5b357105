import pathlib
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der, rosen_hess

from jaxreg import fminunc, linear_cost, optimset

START = [-1.2, 1]


def numpy_cost(x):
    return rosen(np.asarray(x))


def numpy_pair(x):
    return numpy_cost(x), rosen_der(x)


def jax_cost(x):
    return 100 * jnp.square(x[1] - x[0] ** 2) + (1 - x[0]) ** 2


def bowl(x):
    return np.sum((np.asarray(x) - 5) ** 2), 2 * (x - 5)


@pytest.mark.parametrize(
    ("fun", "gradient"),
    [
        (numpy_pair, "on"),
        (numpy_pair, "off"),
        (jax_cost, "off"),
        (jax.value_and_grad(jax_cost), "on"),
    ],
    ids=["numpy", "differences", "autodiff", "jax"],
)
def test_rosenbrock_in_float64_from_any_kind_of_function(fun, gradient):
    with jax.enable_x64(False):
        found = fminunc(fun, np.float32(START), GradObj=gradient)
        assert not jax.config.jax_enable_x64
        assert_allclose(found.hessian, rosen_hess(found.x), rtol=1e-6)
    x, fval, exitflag = found
    assert (type(x), x.dtype, exitflag) == (np.ndarray, np.float64, 1)
    assert_allclose(x, 1, atol=1e-6)
    assert_allclose(fval, rosen(x), atol=1e-20)
    assert_allclose(found.grad, rosen_der(x), atol=1e-7)
    assert found.output.firstorderopt == abs(found.grad).max() <= 1e-6
    assert 10 < found.output.iterations < found.output["funcCount"]


@pytest.mark.parametrize(
    ("fun", "x0", "options", "octave_flag"),
    [
        (bowl, [0, 0], {"MaxIter": "100"}, 1),
        (numpy_pair, START, {"TolX": 1e-2, "TolFun": 0}, 2),
        (numpy_pair, START, {"MaxIter": 3}, 0),
        (numpy_pair, START, {"MaxFunEvals": 5}, 0),
        (numpy_pair, START, {"OutputFcn": lambda x, values, state: values.iter >= 3}, -1),
        (lambda x: (bowl(x)[0], -bowl(x)[1]), [1, 1], {}, -3),
    ],
    ids=["minimum", "TolX", "MaxIter", "MaxFunEvals", "OutputFcn", "wrong gradient"],
)
def test_exit_flags_are_those_of_octave_7(fun, x0, options, octave_flag):
    assert fminunc(fun, x0, options, GradObj="on").exitflag == octave_flag


@pytest.mark.parametrize(
    "fun", [lambda x: -(np.linalg.norm(x) ** 2), lambda x: np.asarray(x).sum()]
)
def test_an_unbounded_cost_is_a_failure(fun):
    found = fminunc(fun, [1, 1])
    assert found.exitflag == -3
    assert "unbounded" in found.output.message


@pytest.mark.parametrize("scale", [1e-12, 1e14])
def test_the_units_of_the_cost_do_not_decide_success(scale):
    x, _, exitflag = fminunc(lambda x: scale * (1 + numpy_cost(x)), START)
    assert exitflag > 0
    assert_allclose(x, 1, atol=1e-3)


@pytest.mark.parametrize("shape", [(), (2,), (2, 1), (1, 2), (2, 2)])
def test_x_keeps_the_shape_of_x0(shape):
    def fun(x):
        assert x.shape == shape
        return bowl(x)

    found = fminunc(fun, np.zeros(shape, int), GradObj="on")
    assert found.x.shape == found.grad.shape == shape
    assert_allclose(found.x, 5)
    assert_allclose(found.hessian, 2 * np.eye(found.x.size), atol=1e-6)


@pytest.mark.parametrize("gradient", ["on", "off"])
def test_evaluations_are_counted_and_capped(gradient):
    calls = []

    def fun(x):
        calls.append(np.asarray(x))
        return numpy_pair(x)

    found = fminunc(fun, START, GradObj=gradient, MaxFunEvals=17)
    assert 12 < found.output.funcCount == len(calls) <= 17


def test_output_function_sees_every_step():
    seen = []

    def watch(x, values, state):
        assert_allclose(values.fval, rosen(x))
        seen.append((state, values.iteration))

    fminunc(jax_cost, START, optimset("OutputFcn", watch, "MaxIter", 2))
    assert seen == [("init", 0), ("iter", 1), ("iter", 2), ("done", 2)]


@pytest.mark.parametrize(
    ("display", "max_iter", "lines"),
    [("off", 2, 0), ("notify", 400, 0), ("notify", 2, 1), ("final", 400, 1), ("iter", 2, 5)],
)
def test_display(display, max_iter, lines, capsys):
    fminunc(numpy_cost, START, Display=display, MaxIter=max_iter)
    assert len(capsys.readouterr().out.splitlines()) == lines


def test_the_hessian_of_a_function_that_has_since_changed_is_refused():
    weight = 1
    found = fminunc(lambda x: weight * (1 + bowl(x)[0]), [0, 0])
    weight = 2
    with pytest.raises(RuntimeError, match="changed since the fit"):
        _ = found.hessian


@pytest.mark.parametrize(
    ("fun", "x0", "options", "error", "message"),
    [
        (numpy_cost, START, {"GradObj": "on"}, ValueError, "must return a tuple"),
        (lambda x: (1.0, np.ones(3)), START, {"GradObj": "on"}, ValueError, "x0's shape"),
        (lambda x: x, START, {}, ValueError, "one number"),
        (lambda x: np.log(x[0]), START, {}, ValueError, "not finite at x0"),
        (numpy_cost, [np.nan, 1], {}, ValueError, "no NaN"),
        (numpy_cost, START, {"Tol": 1}, ValueError, "unknown option"),
        (lambda x: {}["the user's own"], START, {}, KeyError, "the user's own"),
    ],
)
def test_bad_input_is_named(fun, x0, options, error, message):
    with pytest.raises(error, match=message):
        fminunc(fun, x0, options)


def test_under_jit_it_points_to_minimize():
    with pytest.raises(TypeError, match="minimize"):
        jax.jit(lambda x0: fminunc(jax_cost, x0))(np.zeros(2))


@pytest.mark.parametrize(
    "cost",
    [
        lambda theta, X, y: np.var(X @ theta[1:] - y),
        lambda theta, X, y: linear_cost(theta.at[0].set(0), X, y),
        lambda theta, X, y: max(linear_cost(theta, X, y), -1.0),
    ],
    ids=["numpy", "jax", "jax that cannot be traced"],
)
def test_the_same_arrays_serve_a_float32_program_afterwards(cost):
    X, y = np.array([[0.1], [0.7]]), np.array([0.2, 1.4])
    with jax.enable_x64(False):
        found = fminunc(lambda theta: cost(theta, X, y), [0, 0], TolX=1e-12)
        assert linear_cost(np.zeros(2), X, y) == pytest.approx(0.5)
    assert found.x[1] == pytest.approx(2, abs=1e-4)


def test_arrays_that_a_float32_program_holds_can_be_used():
    # In a process of its own, because the remedy empties the caches that other tests enjoy.
    program = """
import jax, jaxreg, numpy as np
X, y = np.array([[0.1], [0.7]]), np.array([0.2, 1.4])
held = jax.jit(lambda theta: jaxreg.linear_cost(theta, X, y))
held(np.zeros(2))
print(jaxreg.fminunc(lambda theta: jaxreg.linear_cost(theta, X, y), [0, 0], TolX=1e-12).x[1])
"""
    root = pathlib.Path(__file__).parents[2]
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=root)
    assert float(printed) == pytest.approx(2, abs=1e-4)
