import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import PolynomialFeatures

from jaxreg import polynomial_features


@pytest.mark.parametrize(("columns", "degree"), [(1, 8), (3, 1), (3, 4)])
def test_columns_match_scikit_learn_in_order(columns, degree, dtype):
    X = np.random.default_rng(0).normal(size=(5, columns))
    features = polynomial_features(X, degree)
    assert features.dtype == dtype
    expected = PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    assert_allclose(features, expected, rtol=10 * np.finfo(dtype).eps)


def test_integers_do_not_overflow():
    assert polynomial_features(np.array([[64]], np.int8), 12)[0, -1] == 2.0**72


@pytest.mark.parametrize("degree", [0, -1, 2.5])
def test_degree_must_be_a_positive_integer(degree):
    with pytest.raises(ValueError, match="degree must be"):
        polynomial_features(np.ones((2, 2)), degree)
