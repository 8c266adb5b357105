"""Scores against scikit-learn's."""

import jax
import numpy as np
import pytest
from scipy import special
from sklearn import metrics

from jaxreg.objective.families import LINEAR, LOGISTIC, SOFTMAX
from jaxreg.selection.metrics import METRICS, indicators, metric_named, score

rng = np.random.default_rng(0)
Z = rng.integers(-2, 3, (2, 3, 60)).astype(float)  # full of ties
CODES = rng.integers(3, size=60)
WEIGHTS = rng.integers(0, 4, 60).astype(float)


def scores(name, family, z, y, multilabel=False):
    return score(METRICS[name], family, z, y, WEIGHTS, multilabel)


@pytest.mark.parametrize(
    ("name", "other"), [("mse", metrics.mean_squared_error), ("r2", metrics.r2_score)]
)
def test_linear(name, other):
    y = Z[0] + rng.normal(size=(3, 60))
    expected = [other(y.T, z.T, sample_weight=WEIGHTS, multioutput="raw_values") for z in Z]
    np.testing.assert_allclose(scores(name, LINEAR, Z + 1e6, y + 1e6), expected)


def test_r2_of_a_constant_target():
    y = np.stack([Z[0, 0], np.full(60, 0.1), np.full(60, 0.1)])
    assert scores("r2", LINEAR, y + np.array([[0], [1e-17], [1]]), y).tolist() == [1, 1, 0]
    assert np.isnan(scores("r2", LINEAR, Z[0, :1], y[1:2])).all()


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("log_loss", metrics.log_loss),
        ("auc", metrics.roc_auc_score),
        ("accuracy", lambda y, h, **weights: metrics.accuracy_score(y, h >= 0.5, **weights)),
    ],
)
def test_binary_and_multilabel(name, other):
    y = indicators(CODES, 3)
    expected = np.array(
        [[other(y[k], special.expit(z[k]), sample_weight=WEIGHTS) for k in range(3)] for z in Z]
    )
    np.testing.assert_allclose(scores(name, LOGISTIC, Z, y, multilabel=True), expected)
    binary = scores(name, LOGISTIC, Z[:, 2:], indicators(CODES // 2, 1))
    np.testing.assert_allclose(binary, expected[:, 2:])


@pytest.mark.parametrize(("family", "mean"), [(LOGISTIC, special.expit), (SOFTMAX, np.exp)])
def test_several_classes(family, mean):
    z = rng.normal(size=(3, 60))
    h = (mean(z) / mean(z).sum(0)).T
    for name, expected in {
        "log_loss": metrics.log_loss(CODES, h, sample_weight=WEIGHTS),
        "accuracy": metrics.accuracy_score(CODES, h.argmax(1), sample_weight=WEIGHTS),
        "auc": metrics.roc_auc_score(CODES, h, sample_weight=WEIGHTS, multi_class="ovr"),
    }.items():
        np.testing.assert_allclose(scores(name, family, z, indicators(CODES, 3)), [expected])


def test_auc_is_nan_only_where_undefined():
    y = indicators(CODES % 2, 3)
    assert np.isnan(scores("auc", LOGISTIC, Z[0], y, True)).tolist() == [False, False, True]
    assert np.isfinite(scores("auc", SOFTMAX, Z, y)).all()


@pytest.mark.parametrize("outputs", [1, 3])
def test_log_loss_is_clipped(outputs):
    y = indicators(CODES % 2, outputs)
    np.testing.assert_allclose(scores("log_loss", LOGISTIC, 1e4 * (0.5 - y), y), -np.log(1e-15))


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("name", ["mse", "log_loss", "accuracy"])
def test_row_values_trace(name, outputs):
    arguments = LOGISTIC, np.float32(Z[:, :outputs]), np.float32(indicators(CODES, outputs)), False
    traced = jax.jit(METRICS[name].row_values, static_argnums=(0, 3))(*arguments)
    np.testing.assert_allclose(traced, METRICS[name].row_values(*arguments), atol=1e-5)


def test_names():
    assert [metric_named(None, family).name for family in (LINEAR, SOFTMAX)] == ["mse", "log_loss"]
    with pytest.raises(ValueError, match="one of 'log_loss', 'accuracy', 'auc' for family="):
        metric_named("r2", LOGISTIC)
