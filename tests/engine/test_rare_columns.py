"""Rare levels that separate the classes: their curvature falls with λ, unseen by old Hessians."""

import jax
import numpy as np
import pytest
from scipy.special import expit

import jaxreg
from jaxreg.engine import iterative
from jaxreg.engine.path import Limits
from tests import reference


def rare_levels(seed, rows):
    rng = np.random.default_rng(seed)
    numbers, shares = rng.normal(size=(rows, 8)), np.arange(1, 25) ** -2.2
    level = rng.choice(24, rows, p=shares / shares.sum())
    y = rng.random(rows) < expit(numbers @ rng.normal(size=8) / 2 + rng.normal(size=24)[level])
    y[(level > 12) & (level % 3 == 0)] = False
    X = np.c_[numbers, np.eye(24)[level]]
    return X[:, X.any(0)], y.astype(float)


@pytest.fixture
def unpolished(monkeypatch):
    """As on data large enough that no step is free."""
    monkeypatch.setattr(iterative, "limits_for", lambda _, tol, *__: Limits(tol, tol, 2000))


@pytest.mark.parametrize("seed", [3, 7])
def test_the_last_step_does_not_undo_a_fit(seed, unpolished):
    X, y = rare_levels(seed, 4000)
    X = ((X - X.mean(0)) / X.std(0)).astype(np.float32)
    lams = np.geomspace(100, 1e-5, 40)
    path = jaxreg.sweep(X, y, lams, family="logistic")
    for theta, lam in zip(path.theta[24:36], lams[24:36], strict=True):
        assert reference.gap(theta, X, y, lam, "logistic") <= 1e-6


@pytest.mark.parametrize("seed", [2, 4])
def test_a_fine_grid_keeps_the_promise(seed, unpolished):
    X, y = rare_levels(seed, 4000)
    lams = np.geomspace(100, 1e-5, 60)
    path = jaxreg.sweep(X, y, lams, family="logistic")
    for theta, lam in zip(path.theta[30:], lams[30:], strict=True):
        assert reference.gap(theta, X, y, lam, "logistic") <= 1e-10


def test_a_slope_far_past_its_optimum_comes_back():
    X, y = rare_levels(1, 30_000)
    X[:, 8:] *= 100
    start = np.array(jaxreg.fit(X, y, 1e-6, family="logistic").theta)
    start[1 + 8 + 21] = -10
    with jax.enable_x64(True):
        found = jaxreg.solve(X, y, 1e-6, family="logistic", theta0=start)
    assert found.converged
    assert reference.gap(np.asarray(found.theta), X, y, 1e-6, "logistic") <= 1e-10
