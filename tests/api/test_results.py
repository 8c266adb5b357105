"""`CrossValidation` fits only what is asked for, once."""

import pickle

import numpy as np
import pytest

from jaxreg.api.results import CrossValidation
from jaxreg.selection.metrics import METRICS
from tests.api.models import known_model


def make_result():
    path, calls = known_model("linear", path=True), []
    result = CrossValidation(
        lams=path.lam,
        fold_scores=np.array([[9, 2.0, 0, 4], [9, 1.0, 2, 4]]),
        fold_weights=None,
        metric=METRICS["mse"],
        fit_at=lambda lam: calls.append(lam) or path[int(4 - lam)],
        fit_path=lambda: calls.append("path") or path,
    )
    return result, calls


def test_models_are_fitted_on_first_use():
    result, calls = make_result()
    assert (result.best_lam, result.lam_1se, calls) == (2, 3, [2])
    for _ in range(2):
        assert (result.best.lam, result.best_1se.lam, len(result.path)) == (2, 3, 4)
    assert calls == [2, 3, "path"]
    assert repr(result) == "CrossValidation('linear', 2 folds × 4 λ, best λ=2, mse=1)"


def test_pickling_keeps_the_models():
    copy = pickle.loads(pickle.dumps(make_result()[0]))
    assert (copy.best.lam, copy.best_1se.lam, len(copy.path)) == (2, 3, 4)


def test_immutable():
    result, _ = make_result()
    with pytest.raises(AttributeError):
        result.best_lam = 1
    with pytest.raises(ValueError, match="read-only"):
        result.scores[0] = 0
