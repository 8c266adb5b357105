"""float64 fits that are preconditioned by float32 Hessians, and what takes over when those fail."""

import numpy as np
import pytest

import jaxreg
from jaxreg.engine import iterative, plan
from tests import reference
from tests.promise import assert_near, checked_sweep, problem

LAMS = np.array([1e3, 30, 1, 1e-2, 1e-4, 1e-6, 1e-8])


@pytest.fixture
def coarse(monkeypatch):
    """Whether each wave had float32 Hessians, which these narrow problems get too."""
    waves, solve_wave = [], iterative.solve_wave

    def spy(design, rows, preconditioner, *others, plan):
        waves.append(preconditioner.spectrum.basis.dtype < design.dtype)
        return solve_wave(design, rows, preconditioner, *others, plan=plan)

    monkeypatch.setattr(plan, "_COARSE_WIDTH", 0)
    monkeypatch.setattr(iterative, "solve_wave", spy)
    return waves


@pytest.mark.parametrize("kind", ["binary", "softmax"])
def test_float32_hessians_reach_the_tolerance_of_float64(kind, coarse):
    X, y = problem(kind)
    checked_sweep(kind, X * np.geomspace(1e-4, 1e4, X.shape[1]) + 1, y, LAMS)
    assert set(coarse) == {True}


def test_float64_takes_over_for_the_lams_that_leave_a_flat_direction(coarse):
    X, y = problem("binary")
    X[:, 0] = X[:, 1] + 1e-5 * X[:, 0]
    checked_sweep("binary", X, y, LAMS)
    assert coarse[:2] == [True, True]
    assert coarse == sorted(coarse, reverse=True)
    assert not coarse[-1]


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_columns_whose_squares_float32_cannot_hold(scale, coarse):
    X, y = problem("binary")
    X[:, 0] *= scale
    checked_sweep("binary", X, y, LAMS, standardize=True)
    assert coarse[:2] == [True, False]


def test_no_optimum_is_found_in_float64(coarse):
    X, _ = problem("binary")
    with pytest.warns(jaxreg.ConvergenceWarning):
        path = jaxreg.sweep(X, X[:, 0] > 0, np.append(LAMS[:6] + 1, 0), family="logistic")
    assert path.status.tolist() == [0] * 6 + [jaxreg.Status.NO_OPTIMUM]
    assert not coarse[-1]


def test_softmax_without_a_class_still_fits_the_others(coarse):
    X, y = problem("softmax")
    X[:, 0] = X[:, 1] + 1e-5 * X[:, 0]
    with pytest.warns(jaxreg.ConvergenceWarning):
        model = jaxreg.fit(X, y, 1e-6, family="softmax", class_weight={2: 0})
    assert not any(coarse)
    # Two classes share each slope's penalty.
    expected = reference.optimum(X[y < 2], y[y < 2], 1e-6 / 2, "logistic")
    assert_near(model.theta[1] - model.theta[0], expected, 1e-3)
