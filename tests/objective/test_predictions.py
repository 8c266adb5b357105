import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from jaxreg import predict, sigmoid
from jaxreg.objective.families import LINEAR, LOGISTIC, SOFTMAX
from jaxreg.objective.predictions import decide, probabilities

RNG = np.random.default_rng(0)
X, THETA, Z = RNG.normal(size=(7, 2)), RNG.normal(size=(4, 3)), RNG.normal(size=(2, 3, 5))


def test_sigmoid_is_accurate_in_both_tails(dtype):
    z = np.array([-1e4, -60, -1, 0, 1, 60, 1e4], dtype)
    assert_allclose(sigmoid(z), expit(z), rtol=10 * np.finfo(dtype).eps)


def test_predictions_have_a_row_per_row_of_x(dtype):
    z = THETA[:, 0] + X @ THETA[:, 1:].T
    assert_allclose(predict(THETA, X, family="linear"), z, atol=10 * np.finfo(dtype).eps)
    assert_array_equal(predict(THETA, X, family="softmax"), z.argmax(1))
    assert_array_equal(predict(THETA, X, family="logistic"), z.argmax(1))
    path = jax.vmap(lambda theta: predict(theta, X, family="logistic"))(THETA)
    assert_array_equal(path, z.T >= 0)


def test_a_probability_of_one_half_predicts_class_one():
    assert_array_equal(predict(np.zeros(3), X, family="logistic"), np.ones(7))


@pytest.mark.parametrize(
    ("theta", "family", "message"),
    [
        (THETA[0], "softmax", "row per class"),
        (THETA[None], "linear", "one model"),
        (THETA[0, :2], "linear", "column of ones"),
        (THETA, "probit", "family must be"),
    ],
)
def test_bad_input_is_named(theta, family, message):
    with pytest.raises(ValueError, match=message):
        predict(theta, X, family=family)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["numpy", "jax"])
def test_classes_and_probabilities_from_margins(wrap, dtype):
    def compute(z):
        cases = [(LOGISTIC, z[:, :1]), (LOGISTIC, z), (LOGISTIC, z, True), (SOFTMAX, z)]
        return [(decide(*case), probabilities(*case)) for case in cases]

    h = expit(Z)
    expected = [
        (Z[:, 0] >= 0, np.stack([1 - h[:, 0], h[:, 0]], axis=1)),
        (Z.argmax(1), h / h.sum(1, keepdims=True)),
        (Z >= 0, h),
        (Z.argmax(1), softmax(Z, axis=1)),
    ]
    for (classes, p), wanted in zip(wrap(compute)(Z.astype(dtype)), expected, strict=True):
        assert isinstance(p, np.ndarray) == (wrap is not jax.jit)
        assert p.dtype == dtype
        assert_array_equal(classes, wanted[0])
        assert_allclose(p, wanted[1], rtol=20 * np.finfo(dtype).eps)


def test_one_vs_all_probabilities_survive_when_every_h_underflows():
    assert_allclose(probabilities(LOGISTIC, Z - 2000), softmax(Z, axis=1))


def test_a_family_without_classes_has_no_probabilities():
    with pytest.raises(ValueError, match="no classes"):
        probabilities(LINEAR, Z)
