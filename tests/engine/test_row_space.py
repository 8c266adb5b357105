"""Classes on wide data of so many rows that its row space is decorrelated, and may be float32."""

import numpy as np
import pytest

from jaxreg.engine import iterative
from jaxreg.engine.views import FEW_ROWS
from tests.api.test_cross_validation import checked
from tests.promise import checked_sweep, problem

ROWS, COLUMNS = FEW_ROWS + 14, 350
LAMS = np.array([1e3, 10, 0.1])


@pytest.fixture
def precisions(monkeypatch):
    """Those of the waves that run, which must all be in the row space."""
    seen, solve_wave = set(), iterative.solve_wave

    def watched(design, *arguments, plan):
        assert design.width < COLUMNS
        seen.add(design.dtype.type)
        return solve_wave(design, *arguments, plan=plan)

    monkeypatch.setattr(iterative, "solve_wave", watched)
    return seen


@pytest.mark.parametrize("kind", ["binary", "softmax"])
def test_the_row_space_is_iterated_on_in_the_precision_of_the_data(kind, dtype, precisions):
    X, y = problem(kind, dtype, ROWS, COLUMNS)
    checked_sweep(kind, X + dtype(50), y, LAMS)
    assert precisions == {dtype}


@pytest.mark.parametrize("standardize", [False, True])
def test_mixed_scales_repeated_rows_weights_and_an_offset(standardize):
    X, y = problem("binary", np.float32, ROWS, COLUMNS)
    X *= np.geomspace(1e-2, 1e2, COLUMNS, dtype=np.float32)
    X[10:20] = X[:10]
    options = {"sample_weight": np.arange(ROWS) % 4, "offset": np.linspace(-1, 1, ROWS)}
    checked_sweep("binary", X, y, LAMS, standardize=standardize, **options)


@pytest.mark.parametrize(("scale", "factor"), [(1e-11, 1e12), (1e13, 1e-12)])
def test_a_row_space_that_float32_cannot_hold(scale, factor):
    X, y = problem("binary", np.float32, ROWS, COLUMNS)
    lams, factors = LAMS * scale**2 / factor, np.full(COLUMNS, factor)
    checked_sweep("binary", X * np.float32(scale), y, lams, penalty_factor=factors)


@pytest.mark.filterwarnings("ignore:the best λ")
def test_folds_are_scored_in_float32(precisions):
    checked("binary", *problem("binary", np.float32, ROWS, COLUMNS), LAMS, cv=np.arange(ROWS) % 2)
    assert precisions == {np.float32}
