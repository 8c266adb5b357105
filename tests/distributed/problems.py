"""Data of one shape, so that the tests share compiled code, and what "the same answer" means."""

import sys

import numpy as np
import pytest

ROWS, COLUMNS = 1000, 5
LAMS = [1e4, 3.0, 1e-3]

_rng = np.random.default_rng(0)
_signal = _rng.normal(size=(ROWS, COLUMNS))
X = _signal * [1, 10, 0.1, 1, 1] + [0, 50, 0, -3, 0]
TARGETS = _signal @ _rng.normal(size=(COLUMNS, 3)) + 3 * _rng.gumbel(size=(ROWS, 3))
LABELS = np.array(["ant", "bee", "cricket"])[TARGETS.argmax(1)]
WEIGHTS = _rng.integers(0, 4, ROWS).astype(float)
GROUPS = _rng.integers(0, 30, ROWS)
OFFSET = _rng.normal(size=ROWS) / 4

ignore_grid_ends = pytest.mark.filterwarnings("ignore:the best λ")


def assert_same_model(got, expected, rtol=1e-5):
    assert np.all(got.converged)
    np.testing.assert_array_equal(got.classes, expected.classes)
    np.testing.assert_allclose(got.theta, expected.theta, rtol, rtol, strict=True)
    np.testing.assert_allclose(got.cost, expected.cost, max(rtol**2, 1e-9), 1e-20)


def assert_same_search(got, expected):
    np.testing.assert_allclose(got.lams, expected.lams, 1e-9)
    np.testing.assert_allclose(got.fold_scores, expected.fold_scores, 1e-5, 1e-9, strict=True)
    np.testing.assert_allclose(got.scores, expected.scores, 1e-5)
    assert_same_model(got.best, expected.best)


def run_suite(path, options):
    sys.exit(pytest.main([path, "-q", "-p", "no:cacheprovider", "-o", "addopts=", *options]))
