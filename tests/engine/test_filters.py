"""Fold scores from compressed filters equal those of plain refits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxreg
from jaxreg.engine import filters
from jaxreg.engine.spectrum import Spectrum
from jaxreg.selection import scoring

ROWS, COLUMNS, TARGETS = 1600, 500, 47
LAMS = np.geomspace(1e5, 1, 100)
FOLD = np.arange(ROWS) % 2


def refit_scores(X, Y, factor, intercept):
    X, Y, scores = X.astype(float), Y.astype(float), []
    for test in (FOLD == 0, FOLD == 1):
        A, B = (a - intercept * a[~test].mean(0) for a in (X / np.sqrt(factor), Y))
        left, values, right = np.linalg.svd(A[~test], full_matrices=False)
        rotated, projected = A[test] @ right.T, left.T @ B[~test]
        margins = (rotated * (values / (values**2 + lam)) @ projected for lam in LAMS)
        scores.append([((z - B[test]) ** 2).mean(0) for z in margins])
    return scores


@pytest.fixture
def found(monkeypatch):
    """Compresses at a size that is quick to refit. Gives what each attempt found."""
    monkeypatch.setattr(filters, "_SVD", 0)
    found, compress = [], scoring.compress
    monkeypatch.setattr(scoring, "compress", lambda *a: found.append(compress(*a)) or found[-1])
    return found


def data(rows, dtype, decay=0.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, COLUMNS)) + 0.1 * rng.normal(size=(rows, 1))
    X *= (np.arange(1, COLUMNS + 1) / 20) ** -decay
    X[:, 7] = 0
    Y = X @ rng.normal(size=(COLUMNS, TARGETS)) / 20 + rng.normal(size=(rows, TARGETS))
    return X.astype(dtype), Y.astype(dtype), rng.uniform(0.5, 2, COLUMNS)


@pytest.mark.filterwarnings("ignore:the best λ")
@pytest.mark.parametrize("intercept", [True, False])
def test_many_targets_on_a_long_grid(dtype, intercept, found):
    X, Y, factor = data(ROWS, dtype)
    options = {"per_target": True, "penalty_factor": factor, "fit_intercept": intercept}
    cv = jaxreg.cross_validate(X, Y, LAMS, family="linear", cv=FOLD, **options)
    assert [terms is not None for terms in found] == [True, True]
    tol = 1e-4 if dtype == np.float32 else 1e-11
    assert_allclose(cv.fold_scores, refit_scores(X, Y, factor, intercept), rtol=tol)


@pytest.mark.filterwarnings("ignore:the best λ")
@pytest.mark.parametrize("per_target", [True, False])
def test_leave_one_out(dtype, per_target, found):
    X, Y, _ = data(2100, dtype, 1)
    weights, lams = 1.0 + np.arange(len(X)) % 3, LAMS[::2]
    options = {"per_target": per_target, "sample_weight": weights}
    cv = jaxreg.cross_validate(X, Y, lams, family="linear", cv="loo", **options)
    assert [terms is not None for terms in found] == [True]
    expected = []
    for row in (0, 1001, 2099):
        w = np.where(np.arange(len(X)) == row, 0, weights)
        A, B = (a - w @ a / w.sum() for a in (X.astype(float), Y.astype(float)))
        left, values, right = np.linalg.svd(np.sqrt(w)[:, None] * A, full_matrices=False)
        shrunk = right @ A[row] * values / (values**2 + lams[:, None])
        expected.append(shrunk @ (left.T * np.sqrt(w)) @ B - B[row])
    squares = np.square(expected) if per_target else np.square(expected).mean(-1)
    tol = 1e-4 if dtype == np.float32 else 1e-11
    assert_allclose(cv.fold_scores[[0, 1001, 2099]], squares, rtol=tol, atol=tol)


def test_a_wide_spectrum_takes_more_slots(dtype):
    values = np.geomspace(1e6, 0.1, 1024)
    data, penalty = (a.astype(dtype) for a in (values / (values + 300), 1 / (values + 300)))
    spectrum = Spectrum(None, data[None, None], penalty[None, None], None, None, None)
    lams = np.geomspace(1e5, 0.01, 100)
    terms = filters.compress(spectrum, lams, 10**9, filters.CPU)
    assert len(terms.shapes) > 8 + 6
    found = np.zeros((len(lams), 1024))
    for directions, shapes, mix in zip(*terms[:2], terms.mix.swapaxes(0, 1), strict=True):
        np.add.at(found.T, directions, (mix.astype(float) @ shapes).T)
    expected = 1 / (data + lams[:, None] * penalty)
    assert_allclose(found, expected, rtol=1000 * np.finfo(dtype).eps)
