"""pandas and polars frames give the matrix that one would build by hand."""

import datetime
import decimal
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaxreg
from jaxreg.api.inputs import read_dataset
from jaxreg.api.setup import Setup

COLUMNS = {"age": [30, 40, 50, 60], "town": ["b", None, "a", "b"], "owner": [True, False] * 2}
MATRIX = [[30, 0, 0, 1, 1], [40, 1, 0, 0, 0], [50, 0, 1, 0, 1], [60, 0, 0, 1, 0]]


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
def make(request):
    return request.param


def read(frame, **keywords):
    return read_dataset(frame, np.arange(len(frame)), family="linear", **keywords)


def encode(training, later):
    return Setup.of(read(training)).read_rows(later, None)[0]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS, index=[7, 7, 2, 0]),
        pd.DataFrame(COLUMNS, dtype=object),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(COLUMNS).astype({"town": "category", "age": pd.SparseDtype(int)}),
        pd.DataFrame(COLUMNS | {"town": [" b", "  ", "a", "b "]}),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"town": pl.Categorical}),
        pl.DataFrame(COLUMNS).cast({"town": pl.Enum(["b", "a"])}),
        pl.DataFrame(COLUMNS | {"age": list(map(decimal.Decimal, COLUMNS["age"]))}),
    ],
)
def test_encoding(frame):
    data = read(frame, standardize=True, penalty_factor=[1, 2, 3])
    np.testing.assert_array_equal(data.X, MATRIX)
    np.testing.assert_array_equal(encode(pd.DataFrame(COLUMNS), frame), MATRIX)
    assert data.schema.feature_names == ("age", "town=", "town=a", "town=b", "owner")
    assert data.standardized.tolist() == [True, False, False, False, True]
    assert data.penalty_factor.tolist() == [1, 2, 2, 2, 3]


def test_columns_are_matched_by_name(make):
    later = make({"extra": [datetime.date.min] * 4} | dict(reversed(COLUMNS.items())))
    np.testing.assert_array_equal(encode(make(COLUMNS), later), MATRIX)
    np.testing.assert_array_equal(encode(make(COLUMNS), later[1:2]), MATRIX[1:2])
    assert encode(make(COLUMNS), later[:0]).shape == (0, 5)


def test_an_accent_is_the_same_level_however_it_is_composed(make):
    assert encode(make({"c": ["a", "\u00e9"]}), make({"c": ["e\u0301"]})).tolist() == [[0, 1]]


def test_integer_column_names():
    frame = pd.DataFrame({1: [1.0, 2.0], 0: ["a", "b"]})
    assert read(frame).schema.feature_names == ("1", "0=a", "0=b")
    assert encode(frame, frame[[0, 1]]).tolist() == [[1, 1, 0], [2, 0, 1]]


def test_penalty_factors_by_name():
    for factors in ({"owner": 0, "town": 2}, pd.Series({"owner": 0, "town": 2, "age": 1})):
        data = read(pd.DataFrame(COLUMNS), penalty_factor=factors)
        assert data.penalty_factor.tolist() == [1, 2, 2, 2, 0]
    with pytest.raises(ValueError, match="penalty_factor names 'city'"):
        read(pd.DataFrame(COLUMNS), penalty_factor={"city": 0})


def test_float32_columns_stay_float32(make):
    single = COLUMNS | {"age": np.float32(COLUMNS["age"])}
    assert read(make(single)).dtype == np.float32
    assert read(make(single | {"id": [1, 2, 3, 4]})).dtype == np.float64


def test_declared_and_integer_categories(make):
    training = pd.DataFrame({"zip": pd.Categorical([10, 20, None], [10, 20, 30])})
    later = make({"zip": [30, None, 10]})
    assert encode(training, later).argmax(1).tolist() == [3, 0, 1]


def test_many_levels_make_a_sparse_matrix(make):
    codes = np.arange(3000) % 1000
    X = read(make({"x": np.arange(3000.0), "shop": [f"s{code:03}" for code in codes]})).X
    assert X.format == "csr"
    assert X.has_canonical_format
    np.testing.assert_array_equal(X.toarray(), np.c_[np.arange(3000), np.eye(1000)[codes]])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.0, None, 2.0], "missing value .* row 1, column 'c'"),
        ([1, None, 2], "missing value .* row 1, column 'c'"),
        ([True, None, False], "missing value .*row 1"),
        ([1.0, np.inf, 2.0], "infinite value at row 1, column 'c'"),
        (["1.5", "2", None], "'c' holds numbers stored as text"),
        (["1,5", "$2", "3 %"], "'c' holds numbers stored as text"),
        (["1", "2", "?"], r"'c' holds numbers stored as text \(besides '\?' at row 2"),
        ([f"id{i}" for i in range(30)], "'c' has 30 different texts in 30 rows"),
        ([datetime.datetime(2024, 1, 1)] * 2, "'c' holds Datetime values; convert it to a number"),
        ([datetime.date(2024, 1, 1)] * 2, "(?i)'c' holds date values"),
        ([[1], [2]], "(?i)'c' holds list values"),
    ],
)
def test_bad_columns(make, values, message):
    with pytest.raises(ValueError, match=message):
        read(make({"a": np.ones(len(values)), "c": values}))


def test_nullable_columns_name_their_gap():
    for dtype in ("Int64", "Float32", "boolean"):
        with pytest.raises(ValueError, match="row 1, column 'c'"):
            read(pd.DataFrame({"c": pd.array([1, None], dtype)}))


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ({"age": [1], "owner": [True]}, "lacks columns .*'town'"),
        (COLUMNS | {"town": list("abca")}, "'town' has the level 'c' at row 2"),
        (COLUMNS | {"age": list("1234")}, "'age' must hold numbers"),
        (COLUMNS | {"age": [1, None, 2, 3]}, "row 1, column 'age'"),
    ],
)
def test_bad_later_frames(make, later, message):
    with pytest.raises(ValueError, match=message):
        encode(make(COLUMNS), make(later))


def test_frames_and_arrays_mix_only_by_position(make):
    assert encode(np.eye(2), make({"b": [1], "a": [2]})).tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="'a' holds text"):
        encode(np.eye(2), make({"b": [1], "a": ["x"]}))
    with pytest.raises(ValueError, match=r"3 columns.* on 5.* pass a data frame"):
        encode(make(COLUMNS), np.eye(3))


def test_duplicate_names_and_lazy_frames():
    with pytest.raises(ValueError, match="2 columns are 'a'"):
        read(pd.DataFrame(np.eye(2), columns=["a", "a"]))
    with pytest.raises(TypeError, match="collect"):
        read_dataset(pl.LazyFrame(COLUMNS), np.arange(4), family="linear")


def test_a_reordered_index_is_ambiguous():
    frame = pd.DataFrame(COLUMNS)
    with pytest.raises(ValueError, match="y has the index of X in another order"):
        read_dataset(frame, frame["age"][::-1], family="linear")
    for name in ("cv", "groups"):
        given = {"cv": 2, name: frame["owner"][::-1]}
        with pytest.raises(ValueError, match=f"{name} has the index of X in another order"):
            jaxreg.cross_validate(frame, frame["age"], family="linear", **given)
    factors = pd.Series([1.0, 2.0])
    assert read(pd.DataFrame(np.eye(2)), penalty_factor=factors).penalty_factor.tolist() == [1, 2]
    with pytest.raises(ValueError, match="penalty_factor has the columns of X in another order"):
        read(pd.DataFrame(np.eye(2)), penalty_factor=factors[::-1])


@pytest.mark.parametrize("names", [["u", "v", "w"], [2, 0, 1]])
@pytest.mark.parametrize("family", ["linear", "logistic", "softmax"])
def test_the_columns_of_y_are_matched_by_name(family, names):
    X, labels = np.eye(6), np.arange(6) % 3
    y = pd.DataFrame(np.eye(3)[labels], columns=names)
    setup = Setup.of(read_dataset(X, y, family=family))
    renamed = y.rename(columns={names[0]: "other"})
    for later in (y, y.iloc[:, [1, 2, 0]], y.to_numpy(), y.add_prefix("y_"), renamed):
        found = setup.read_dataset(X, later, None, None).y
        np.testing.assert_array_equal(found, labels if family == "softmax" else y)
    with pytest.raises(ValueError, match="y lacks the column"):
        setup.read_dataset(X, renamed.iloc[:, [1, 2, 0]], None, None)


def test_default_column_names_are_not_taken_for_labels():
    X, labels = np.eye(6), np.arange(6) % 3
    setup = Setup.of(read_dataset(X, labels + 1, family="softmax"))
    later = pd.DataFrame(np.eye(3)[labels])
    np.testing.assert_array_equal(setup.read_dataset(X, later, None, None).y, labels)


def test_targets_may_share_a_name():
    y = pd.DataFrame(np.eye(2), columns=["a", "a"])
    for trained in (y, y.set_axis(["b", "a"], axis=1)):
        assert jaxreg.fit(np.eye(2), trained, 1e-3, family="linear").score(np.eye(2), y) > 0.99


def test_spaces_and_windows_line_ends_in_a_csv():
    text = "age,town,owner\r\n30, b,True\r\n40,,False\r\n50, a,True\r\n60,b ,False\r\n"
    np.testing.assert_array_equal(read(pd.read_csv(io.StringIO(text))).X, MATRIX)


def test_adult_from_csv_to_a_tuned_model(data_dir):
    table = pd.read_csv(data_dir / "adult" / "adult.csv")
    y = table.pop("class")
    cv = jaxreg.cross_validate(table, y, family="logistic", standardize=True, cv=3)
    assert cv.best.converged
    assert "sex=Female" in cv.best.feature_names
    assert cv.best.score(table, y) > 0.85
    other = pl.read_csv(data_dir / "adult" / "adult.csv")
    np.testing.assert_array_equal(cv.best.predict(other), cv.best.predict(table))
