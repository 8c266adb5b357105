"""Arrays, labels and weights: every accepted form, and an error that names the cause."""

import decimal
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from jaxreg.api import options
from jaxreg.api.inputs import read_dataset

X = np.arange(12.0).reshape(6, 2)
Y = np.array([0, 1, 0, 1, 1, 1])


def read(X=X, y=Y, family="logistic", **keywords):
    return read_dataset(X, y, family=family, **keywords)


def changed(array, index, value, dtype=float):
    array = np.array(array, dtype)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("convert", "dtype"),
    [
        (np.asfortranarray, np.float64),
        (np.ndarray.tolist, np.float64),
        (np.ma.masked_invalid, np.float64),
        (lambda X: X.view(np.matrix), np.float64),
        (lambda X: X.astype(object) + 0, np.float64),
        (np.vectorize(decimal.Decimal), np.float64),
        (lambda X: X.astype(np.uint8), np.float64),
        (lambda X: X.astype(np.longdouble), np.float64),
        (lambda X: X.astype(">f4"), np.float32),
        (lambda X: X.astype(np.float16), np.float32),
        (lambda X: jnp.asarray(X.astype(jnp.bfloat16)), np.float32),
        (lambda X: jnp.asarray(X, np.float32), np.float32),
    ],
)
def test_dense_forms(convert, dtype):
    data = read(convert(X))
    assert type(data.X) is np.ndarray
    assert data.X.dtype.isnative
    assert data.dtype == dtype
    np.testing.assert_array_equal(data.X, X)


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
def test_sparse_forms(kind):
    data = read(sparse.csr_matrix(X).asformat(kind))
    assert data.X.format == "csr"
    np.testing.assert_array_equal(data.X.toarray(), X)


def test_sparse_duplicates_are_summed_on_a_copy():
    given = sparse.csr_array(([1.0, 2.0, 3.0], [1, 0, 1], [0, 3, 3]), (2, 2))
    assert read(given, [0, 1]).X.data.tolist() == [2, 4]
    assert given.data.tolist() == [1, 2, 3]
    assert given.indices.tolist() == [1, 0, 1]


@pytest.mark.parametrize("order", "CF")
def test_large_x_is_checked_in_place(order):
    big = np.zeros((2000, 1000), order=order)
    tracemalloc.start()
    assert read(big, np.arange(2000) % 2).X is big
    big[1500, 700] = big[1900, 3] = np.nan
    with pytest.raises(ValueError, match="row 1500, column 700"):
        read(big, np.arange(2000) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < big.size


@pytest.mark.parametrize(
    "y",
    [
        ["no", "yes", "no", "yes", "yes", "yes"],
        Y == 1,
        Y * 2.0 - 1,
        Y.astype(np.uint8),
        Y + 2**60,
        Y.astype("datetime64[D]"),
        Y[:, None],
        pd.Series(Y, dtype="Int64"),
        pd.Series(Y == 1, dtype="boolean"),
        pd.Series(pd.Categorical.from_codes(Y, ["a", "b", "unused"])),
        pd.DataFrame({"y": np.array(["a", "b"])[Y]}),
        pl.Series(np.array(["a", "b"])[Y], dtype=pl.Categorical),
    ],
)
def test_labels_come_back_as_given(y):
    data = read(y=y)
    assert (data.outputs, data.output_axis, data.y.dtype) == (1, False, np.int32)
    np.testing.assert_array_equal(data.y, Y)
    given = np.asarray(y).ravel().tolist()
    assert list(map(repr, data.classes[data.y].tolist())) == list(map(repr, given))


@pytest.mark.parametrize(
    ("family", "y", "outputs", "axis", "multilabel", "shape"),
    [
        ("linear", Y, 1, False, False, (6, 1)),
        ("linear", Y[:, None], 1, True, False, (6, 1)),
        ("logistic", np.arange(6) % 3, 3, True, False, (6,)),
        ("logistic", np.eye(2)[Y], 2, True, True, (6, 2)),
        ("logistic", sparse.csr_array(np.eye(2)[Y]), 2, True, True, (6, 2)),
        ("softmax", Y, 2, True, False, (6,)),
        ("softmax", np.eye(2)[Y], 2, True, False, (6,)),
    ],
)
def test_axes(family, y, outputs, axis, multilabel, shape):
    data = read(y=y, family=family)
    assert (data.outputs, data.output_axis, data.multilabel) == (outputs, axis, multilabel)
    assert data.y.shape == shape


def test_one_row_per_class_is_allowed_for_consecutive_labels():
    assert read(np.eye(40), np.arange(40)).outputs == 40
    with pytest.raises(ValueError, match="looks continuous"):
        read(np.eye(40), np.arange(40) * 1000)


def test_training_weights():
    weights, uses = np.array([1, 2, 3, 1, 1, 5]), np.array([2, 1, 1, 1, 1, 0])
    by_dict = read(sample_weight=weights, class_weight={0: 10})
    assert by_dict.training_weights(uses).tolist() == [20, 2, 30, 1, 1, 0]
    balanced = read(sample_weight=weights, class_weight="balanced")
    np.testing.assert_allclose(balanced.training_weights(uses), [1.8, 2.25, 2.7, 1.125, 1.125, 0])
    np.testing.assert_array_equal(balanced.training_weights(Y * 1.0), Y * weights)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"X": changed(X, (3, 1), np.nan)}, r"X has a missing value \(NaN\) at row 3, column 1"),
        ({"X": changed(X, (2, 0), -np.inf, np.float32)}, "infinite value at row 2, column 0"),
        ({"X": changed(X, (2, 0), 1e200)}, r"above 1e\+100 .* row 2, column 0"),
        ({"X": sparse.csc_array(changed(X, (4, 1), np.inf))}, "row 4, column 1"),
        ({"X": np.ma.masked_equal(X, 5)}, "X has a missing .* row 2, column 1"),
        ({"X": changed(X, (1, 1), None, object)}, "X has a missing value at row 1, column 1"),
        ({"X": changed(X, (1, 1), pd.NA, object)}, "X has a missing value at row 1, column 1"),
        ({"X": [[1, "2"]] * 6}, "X must hold numbers; got str '2' at row 0, column 1"),
        ({"X": [[1, 2], [3]]}, "X must have rows of equal length"),
        ({"X": X + 1j}, "X must hold real numbers"),
        ({"X": X[:, 0]}, "X must be 2-D.*reshape"),
        ({"X": X[:0], "y": []}, "X is empty"),
        ({"X": X[:, :0]}, "X is empty"),
        ({"y": Y[:5]}, "y has 5 rows, but X has 6"),
        ({"y": []}, "y has 0 rows, but X has 6"),
        ({"y": Y[:5], "family": "linear"}, "y has 5 rows, but X has 6"),
        ({"y": changed(Y, 2, np.nan), "family": "linear"}, "y has a missing value .* row 2"),
        ({"y": changed(Y, 2, np.nan)}, "y has a missing value at row 2"),
        ({"y": ["a", "b", np.nan] * 2}, "y has a missing value at row 2"),
        ({"y": ["a", "b", ""] * 2}, "y has a missing value at row 2"),
        ({"y": pd.Series([True, None, False] * 2, dtype="boolean")}, "missing value at row 1"),
        ({"y": pl.Series(["a", None, "b"] * 2)}, "y has a missing value at row 1"),
        ({"y": ["a", 1, "b"] * 2}, "y must hold .* int and str"),
        ({"y": ["a", "a ", "b"] * 2}, "differ only in spaces"),
        ({"y": changed(Y, 4, 0.5)}, "0.5 at row 4; for a continuous target"),
        ({"y": Y * 0}, r"y has only one class \(0\)"),
        ({"sample_weight": Y}, "only one class .* positive weight"),
        ({"class_weight": {0: 0}}, "only one class .* positive weight"),
        ({"y": X}, "only 0 and 1 .* row 1, column 0"),
        ({"y": np.ones((6, 2)), "family": "softmax"}, "one-hot .* 2 ones at row 0"),
        ({"sample_weight": changed(Y, 3, -1)}, "sample_weight must not be negative.* 3"),
        ({"sample_weight": Y * 0}, "sample_weight is zero in every row"),
        ({"sample_weight": Y[:2]}, "sample_weight has 2 rows"),
        ({"sample_weight": X}, "sample_weight must have one value per row"),
        ({"class_weight": {"0": 2}}, "class_weight has the label '0'"),
        ({"class_weight": {0: -2}}, r"class_weight\[0\] .* not negative"),
        ({"class_weight": "auto"}, "class_weight must be 'balanced' or"),
        ({"class_weight": "balanced", "family": "linear"}, "class_weight needs"),
        ({"offset": X}, "offset must have shape"),
        ({"offset": changed(Y, 1, np.inf)}, "offset has an infinite value at row 1"),
        ({"penalty_factor": [1, 1, 1]}, "penalty_factor .* each of the 2 columns"),
        ({"penalty_factor": [1, -1]}, "penalty_factor must not be negative"),
        ({"standardize": "no"}, "standardize must be True or False"),
        ({"family": "poisson"}, "family must be one of 'linear'"),
    ],
)
def test_bad_input(keywords, message):
    with pytest.raises(ValueError, match=message):
        read(**keywords)


def test_lams():
    assert options.read_lams(2, "lam").tolist() == [2.0]
    assert options.read_lams(range(3), "lams").tolist() == [0, 1, 2]
    for bad, message in [
        (-1, "lams must not be negative; got -1$"),
        ([1, -2], "got -2 at index 1"),
        ([1, np.nan], "NaN"),
        (np.inf, "infinite"),
        ([], "empty"),
        ([[1]], "1-D"),
        ("1", "must hold numbers"),
    ]:
        with pytest.raises(ValueError, match=message):
            options.read_lams(bad, "lams")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("sag", None, None), "method must be one of 'auto', 'lbfgs', 'bfgs'; got 'sag'"),
        (("auto", 0, None), "tol"),
        (("auto", np.nan, None), "tol"),
        (("auto", None, 2.5), "max_iter"),
    ],
)
def test_solver_options(arguments, message):
    with pytest.raises(ValueError, match=message):
        options.check_solver_options(*arguments)


def test_tracers_are_sent_to_solve():
    with pytest.raises(TypeError, match=r"jaxreg\.solve"):
        jax.jit(read)(X)


def test_oversized_results_are_refused_with_their_size():
    with pytest.raises(MemoryError, match=r"the path would take 8,000,000\.0 GB"):
        options.refuse_oversized((10**5,) * 3, np.float64, "the path")
