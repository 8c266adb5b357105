"""Fold scores from compressed filters equal those of plain refits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxreg
from jaxreg.engine import filters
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


@pytest.mark.filterwarnings("ignore:the best λ")
@pytest.mark.parametrize("intercept", [True, False])
def test_many_targets_on_a_long_grid(dtype, intercept, monkeypatch):
    monkeypatch.setattr(filters, "_SVD", 0)  # to compress at a size that is quick to refit
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, COLUMNS)) + 0.1 * rng.normal(size=(ROWS, 1))
    X[:, 7] = 0
    Y = X @ rng.normal(size=(COLUMNS, TARGETS)) / 20 + rng.normal(size=(ROWS, TARGETS))
    X, Y, factor = X.astype(dtype), Y.astype(dtype), rng.uniform(0.5, 2, COLUMNS)
    found, compress = [], scoring.compress
    monkeypatch.setattr(scoring, "compress", lambda *a: found.append(compress(*a)) or found[-1])
    options = {"per_target": True, "penalty_factor": factor, "fit_intercept": intercept}
    cv = jaxreg.cross_validate(X, Y, LAMS, family="linear", cv=FOLD, **options)
    assert [terms is not None for terms in found] == [True, True]
    tol = 1e-4 if dtype == np.float32 else 1e-11
    assert_allclose(cv.fold_scores, refit_scores(X, Y, factor, intercept), rtol=tol)
