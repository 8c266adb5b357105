"""Identities that hold for any data: two routes to a fit reach the same optimal cost."""

from typing import NamedTuple

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import sparse

import jaxreg
from tests.promise import COLUMNS, FAMILY, LAMS, assert_near, assert_promise, checked_sweep, problem

seeded = settings(
    max_examples=12, derandomize=True, database=None, deadline=None, phases=[Phase.generate]
)


class Case(NamedTuple):
    kind: str
    X: np.ndarray
    y: np.ndarray
    lams: np.ndarray
    scales: np.ndarray
    rng: np.random.Generator

    def sweep(self, X=None, y=None, **options):
        X, y = self.X if X is None else X, self.y if y is None else y
        return jaxreg.sweep(X, y, self.lams, family=FAMILY[self.kind], **options)

    def assert_same(self, first, second):
        """Equal coefficients, in units of the columns' scales."""
        units = np.r_[1, self.scales]
        assert_near(first * units, second * units, 1e-2 if self.X.dtype == np.float32 else 1e-4)


@st.composite
def cases(draw, kinds=("linear", "binary", "softmax")):
    """Shapes vary within one padded size. Entries have few bits, so that shifts are exact."""
    kind = draw(st.sampled_from(kinds))
    dtype = draw(st.sampled_from([np.float32, np.float64]))
    rows, columns = draw(st.integers(200, 250)), draw(st.integers(1, COLUMNS))
    seed, spread = draw(st.integers(0, 2**16)), draw(st.integers(0, 20))
    X, y = problem(kind, rows=rows, columns=columns, seed=seed)
    rng = np.random.default_rng(seed + 1)
    scales = 2.0 ** rng.integers(-spread, spread + 1, columns)
    lams = 10 ** rng.uniform(-8, 8, len(LAMS))
    return Case(kind, (np.round(64 * X) / 64 * scales).astype(dtype), y, lams, scales, rng)


@seeded
@given(cases())
def test_weights_equal_repeated_rows(case):
    repeats = case.rng.integers(0, len(case.y), len(case.y))
    weights = np.bincount(repeats, minlength=len(case.y))
    weighted = case.sweep(sample_weight=weights)
    repeated = case.sweep(case.X[repeats], case.y[repeats])
    assert_promise(weighted, case.X[repeats], case.y[repeats])
    assert_promise(repeated, case.X, case.y, sample_weight=weights)
    case.assert_same(weighted.theta, repeated.theta)


@seeded
@given(cases())
def test_row_order_changes_nothing(case):
    order = np.lexsort((case.X[:, 0], case.y))
    ordered = checked_sweep(case.kind, case.X[order], case.y[order], case.lams)
    case.assert_same(ordered.theta, case.sweep().theta)


@seeded
@given(cases(kinds=("linear", "binary")))
def test_sparse_equals_dense(case):
    X = np.where(np.abs(case.X) > case.scales, case.X, 0)
    stored = checked_sweep(case.kind, sparse.csc_array(X), case.y, case.lams)
    case.assert_same(stored.theta, case.sweep(X).theta)


@seeded
@given(cases(), st.integers(-30_000, 30_000))
def test_shifting_a_column_moves_only_the_intercept(case, steps):
    X, shift = case.X.copy(), steps * case.scales[0]
    X[:, 0] += shift
    moved = checked_sweep(case.kind, X, case.y, case.lams).theta.astype(float)
    moved[..., 0] += shift * moved[..., 1]
    case.assert_same(moved, case.sweep().theta)


@seeded
@given(cases(), st.integers(-11, 11))
def test_a_path_equals_its_single_fits(case, power):
    options = {"sample_weight": 10.0**power * case.rng.uniform(0.1, 1, len(case.y))}
    path = checked_sweep(case.kind, case.X, case.y, case.lams, **options)
    singles = [
        jaxreg.fit(case.X, case.y, lam, family=FAMILY[case.kind], **options) for lam in case.lams
    ]
    for single in singles[:2]:
        assert_promise(single, case.X, case.y, **options)
    case.assert_same(path.theta, np.stack([single.theta for single in singles]))
