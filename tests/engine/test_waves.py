"""The order of a path, and the starts that are predicted along it."""

import numpy as np
import pytest

import jaxreg
from jaxreg.engine import iterative
from jaxreg.engine.waves import predict_starts, schedule
from tests.promise import problem

SOLVED = np.geomspace(0.5, 500, 8)
NEXT = np.array([0.2, 0.07])


def predicted(path, lams=NEXT, solved=SOLVED):
    fits = path(solved[:, None])[None, :, None]
    return predict_starts(lams, solved, fits, np.ones(fits.shape[-1]), 1e-10)[0, :, 0]


@pytest.mark.parametrize("stride", [1, 2, 3, 4])
@pytest.mark.parametrize(("count", "width"), [(1, 1), (7, 1), (5, 2), (50, 5), (33, 8)])
def test_every_lam_is_solved_and_predicted_from_earlier_ones(count, width, stride):
    members, neighbours = schedule(count, width, stride)
    assert members.shape == (-(-count // width), width)
    assert set(members.ravel()) == set(range(count))
    assert width == 1 or 0 in members[0]
    for wave in range(1, len(members)):
        assert set(neighbours[wave]) <= set(members[:wave].ravel())


@pytest.mark.parametrize("lams", [NEXT, np.zeros(1)])
def test_a_path_that_has_levelled_off_is_not_overshot(lams):
    def ridge(lam):
        eigenvalues = np.array([40.0, 100, 900])
        return eigenvalues / (eigenvalues + lam)

    left = np.abs(ridge(lams[:, None]) - ridge(SOLVED[0])).max()
    assert np.abs(predicted(ridge, lams) - ridge(lams[:, None])).max() < 0.01 * left


def test_a_path_that_goes_on_in_log_lam_is_followed():
    moved = predicted(np.log)[:, 0] - np.log(SOLVED[0])
    np.testing.assert_allclose(moved, np.log(NEXT / SOLVED[0]), rtol=0.15)


def test_a_path_that_stands_still_stays_there():
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(predicted(np.ones_like), 1)


def test_the_extension_of_a_grid_goes_on_with_the_same_plan(monkeypatch):
    waves, solve_wave = [], iterative.solve_wave

    def spy(*arguments, plan):
        waves.append((plan, arguments[4].min(), np.abs(arguments[5][..., 1:]).max()))
        return solve_wave(*arguments, plan=plan)

    monkeypatch.setattr(iterative, "solve_wave", spy)
    X, y = problem("binary")
    X[:, 0] = 3e-3 * (y + 0.4 * X[:, 0])
    cv = jaxreg.cross_validate(X, y, family="logistic", cv=3)
    plans, lams, slopes = zip(*waves, strict=True)
    assert len(cv.lams) > 32
    assert min(lams) == cv.lams[-1]
    assert len(set(plans)) == 1
    assert min(slopes[1:]) > 0 == slopes[0]
