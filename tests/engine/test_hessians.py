"""Hessians that are large enough to be factorised in blocks, sampled, or rounded."""

import jax
import numpy as np
import pytest

import jaxreg
from jaxreg.engine import iterative
from jaxreg.engine.cholesky import inverse_cholesky
from tests import reference
from tests.promise import assert_near, assert_promise, problem, response


@pytest.mark.parametrize("size", [193, 300])
def test_the_inverse_factor_is_that_of_lapack(size, dtype):
    a = np.cov(np.random.default_rng(0).normal(size=(size, 2 * size)))
    expected = np.linalg.inv(np.linalg.cholesky(a))
    assert_near(jax.jit(inverse_cholesky)(a.astype(dtype)), expected, 200 * np.finfo(dtype).eps)


@pytest.mark.parametrize("gap", [1e-1, 1e-2, 1e-3])
def test_a_rounded_hessian_does_not_hide_a_flat_direction(gap):
    """The classes depend on the difference of two columns, which bfloat16 blurs."""
    rng = np.random.default_rng(0)
    X, difference = rng.normal(size=(6000, 200)), rng.normal(size=(6000, 1))
    X[:, 1:2] = X[:, :1] + gap * difference
    X, y = X.astype(np.float32), response("binary", np.hstack([difference, X[:, 2:4]]), rng)
    model = jaxreg.fit(X, y, 1e-4, family="logistic")
    assert model.converged
    assert reference.gap(model.theta, X, y, 1e-4, "logistic") <= 1e-6


def test_full_hessians_go_on_from_a_diagonal_that_was_too_weak(monkeypatch):
    plan_for, cares = iterative.plan_for, []

    def diagonal_first(*job, care):
        cares.append(care)
        plan = plan_for(*job, care=care)
        return plan if care else plan._replace(dense=False, patience=3)

    monkeypatch.setattr(iterative, "plan_for", diagonal_first)
    X, y = problem("one-vs-all")
    assert_promise(jaxreg.fit(X, y, 0.1, family="logistic"), X, y)
    assert cares == [0, 1]
