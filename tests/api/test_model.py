"""Models built from known coefficients, against the formulas and scikit-learn's metrics."""

import dataclasses
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn import metrics

from jaxreg import Status
from tests.api.models import KINDS, LABELS, X, known_model


@pytest.mark.parametrize("path", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_axes_and_margins(kind, path, dtype):
    model = known_model(kind, path, X.astype(dtype))
    L, K = (4,) * path, () if kind in ("linear", "binary") else (3,)
    assert model.theta.shape == (*L, *K, 3)
    assert np.shape(model.lam) == L
    for field in (model.cost, model.status, model.converged, model.iterations):
        assert np.shape(field) == (L if kind == "softmax" else L + K)
    expected = model.coef.astype(float) @ X.T + np.expand_dims(model.intercept, -1)
    for convert in (np.asarray, sparse.coo_array, pd.DataFrame):
        z = model.decision_function(convert(X.astype(dtype)))
        assert z.dtype == model.theta.dtype == model.cost.dtype == dtype
        np.testing.assert_allclose(z, expected.swapaxes(-1, -2) if K else expected, atol=1e-5)
    assert model.predict(X[:0]).shape[path] == 0


@pytest.mark.parametrize("kind", ["binary", "ova", "softmax", "multilabel"])
def test_probabilities_and_labels(kind):
    model = known_model(kind, path=True)
    z = model.decision_function(X)
    h = np.exp(z) if kind == "softmax" else special.expit(z)
    if kind == "multilabel":
        labels = h >= 0.5
    else:
        h = np.stack([1 - h, h], -1) if kind == "binary" else h / h.sum(-1, keepdims=True)
        labels = model.classes[h.argmax(-1)]
    np.testing.assert_allclose(model.predict_proba(X), h, atol=1e-14)
    np.testing.assert_array_equal(model.predict(X), labels)


def test_scores():
    weights = np.arange(len(X)) % 3
    linear, y = known_model("targets"), KINDS["targets"][1]
    expected = metrics.r2_score(y, linear.predict(X), sample_weight=weights)
    assert linear.score(X, y, sample_weight=weights) == pytest.approx(expected)
    path = known_model("softmax", path=True)
    losses = [metrics.log_loss(LABELS, model.predict_proba(X)) for model in path]
    np.testing.assert_allclose(path.score(X, LABELS, metric="log_loss"), losses)
    rows = LABELS != "ant"  # The codes are the model's, whichever classes the new rows have.
    assert path[0].score(X[rows], LABELS[rows]) == pytest.approx(
        np.mean(path[0].predict(X[rows]) == LABELS[rows])
    )
    for one_hot in (pd.get_dummies(LABELS).iloc[:, ::-1], pd.get_dummies(LABELS).to_numpy()):
        np.testing.assert_array_equal(path.score(X, one_hot), path.score(X, LABELS))


@pytest.mark.parametrize("rows", [10, 50_000])
def test_shifted_float32_columns_keep_their_digits(rows):
    far = (np.random.default_rng(0).normal(size=(rows, 2)) + 1e5).astype(np.float32)
    model = known_model("linear", X=X.astype(np.float32))
    model = dataclasses.replace(model, theta=np.float32([-1e4, 0.7, -0.6]))
    exact = far.astype(float) @ model.coef.astype(float) - 1e4
    np.testing.assert_allclose(model.predict(far), exact, atol=1e-6)
    near = far - np.float32(1e5)
    np.testing.assert_allclose(model.predict(near), near @ model.coef - 1e4, rtol=1e-6)


def test_offset():
    model = known_model("ova", offset=np.ones(len(X)))
    shift = model.decision_function(X, offset=X[:, 0]) - model.decision_function(X, offset=0)
    np.testing.assert_allclose(shift, X[:, [0, 0, 0]])
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.predict(X)


def test_a_path_is_a_sequence():
    path = known_model("binary", path=True)
    assert (len(path), len(path[1:]), [model.lam for model in path]) == (4, 3, [4, 3, 2, 1])
    np.testing.assert_array_equal(path[-1].theta, path.theta[3])
    assert path[0].status is Status.CONVERGED
    assert repr(path[0]) == "Model('logistic', λ=4, 2 features, 2 classes)"
    with pytest.raises(TypeError, match="not a path"):
        path[0][0]


def test_models_are_immutable_and_leave_the_callers_arrays_writable():
    factors = np.ones(2)
    model = known_model("ova", penalty_factor=factors)
    assert factors.flags.writeable
    with pytest.raises(AttributeError):
        model.lam = 2
    for array in (model.coef, model.classes, model.cost):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = array[1]


@pytest.mark.parametrize(
    ("kind", "call", "message"),
    [
        ("linear", lambda model: model.predict(np.eye(3)), "3 columns, .* fitted on 2"),
        ("linear", lambda model: model.predict([[1, 2], [3, np.nan]]), "row 1, column 1"),
        ("binary", lambda model: model.predict(sparse.csr_array([[0, np.inf]])), "column 1"),
        ("linear", lambda model: model.predict_proba(X), "no probabilities"),
        ("linear", lambda model: model.score(X, X), "y has 2 columns"),
        ("linear", lambda model: model.score(X, X[:, 0], metric="auc"), "one of 'mse', 'r2'"),
        ("ova", lambda model: model.score(X[:2], ["ant", "elk"]), "'elk' at row 1"),
        ("multilabel", lambda model: model.score(X, LABELS), "3 columns of 0 and 1"),
    ],
)
def test_bad_input(kind, call, message):
    with pytest.raises(ValueError, match=message):
        call(known_model(kind))


SHARDED = """
import jax, numpy as np, pytest
jax.config.update("jax_num_cpu_devices", 2)
from jaxreg.api.inputs import read_dataset
from tests.api.models import X, known_model

host = X.astype(np.float32)
model, bad = known_model("targets", X=host), host.copy()
bad[20, 1] = bad[25, 0] = np.nan
for kind in (jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit):
    rows = jax.NamedSharding(jax.make_mesh((2,), ("rows",), (kind,)), jax.P("rows"))
    sharded = jax.device_put(host, rows)
    assert read_dataset(sharded, X[:, 0], family="linear").X is sharded
    np.testing.assert_allclose(model.predict(sharded), model.predict(host), atol=1e-5)
    with pytest.raises(ValueError, match="row 20, column 1"):
        model.predict(jax.device_put(bad, rows))
"""


def test_sharded_rows(request):
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    command = [sys.executable, "-c", SHARDED]
    run = subprocess.run(command, cwd=request.config.rootpath, env=environment, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
