"""Data frames as matrices: numbers as they are, and text as one indicator per level."""

import collections
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
import scipy.sparse

from jaxreg.api.arrays import as_numbers, check_values
from jaxreg.api.columns import factorize, holds_numbers, is_numeric, learn_levels, recode
from jaxreg.api.options import refuse_oversized


@dataclasses.dataclass(frozen=True)
class Schema:
    """The training frame's column names, and the levels of each (None for numbers)."""

    columns: tuple[str, ...]
    levels: tuple[tuple[str, ...] | None, ...]

    @functools.cached_property
    def widths(self) -> np.ndarray:
        """How many columns of the matrix each column of the frame becomes."""
        return np.array([1 if levels is None else len(levels) for levels in self.levels])

    @property
    def numeric(self) -> np.ndarray:
        """Which columns of the matrix are numbers rather than indicators."""
        return np.repeat([levels is None for levels in self.levels], self.widths)

    @functools.cached_property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(
            column if level is None else f"{column}={level}"
            for column, levels in zip(self.columns, self.levels, strict=True)
            for level in levels or [None]
        )


def as_frame(data: Any) -> nw.DataFrame | None:
    """`data` as a narwhals frame, or None if it is no frame."""
    if isinstance(data, np.ndarray | list):
        return None
    try:
        frame = nw.from_native(data, pass_through=True)
    except nw.exceptions.DuplicateError:
        _positions(list(data.columns))
        raise
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame; collect it first")
    return frame if isinstance(frame, nw.DataFrame) else None


def column_names(data: Any) -> list[Any] | None:
    frame = as_frame(data)
    return None if frame is None else frame.columns


def target_names(y: Any) -> tuple[str, ...] | None:
    """The column names of a frame, if they tell its columns apart."""
    repeats = nw.dependencies.is_pandas_dataframe(y) and len({*map(str, y.columns)}) < y.shape[1]
    names = None if repeats else column_names(y)
    return None if names is None else tuple(map(str, names))


def match_columns(y: Any, names: Sequence[Any]) -> np.ndarray:
    """Where each of a model's outputs is among as many columns of y: by name, or else in order."""
    columns = (target_names(y) and column_names(y)) or []
    found = _positions(columns) | {column: j for j, column in enumerate(columns)}
    places = [found.get(name, found.get(str(name))) for name in names]
    unknown = [name for name, place in zip(names, places, strict=True) if place is None]
    order = np.array([j if place is None else place for j, place in enumerate(places)])
    if unknown and columns == list(range(len(names))):  # the names that pandas gives by default
        return np.arange(len(names))
    if unknown and (order != np.arange(len(order))).any():
        raise ValueError(
            f"y lacks the column {unknown[0]!r}, and has others that the model was fitted on in "
            "another order; name them as in training"
        )
    return order


def learn_frame(frame: nw.DataFrame) -> tuple[Any, Schema]:
    """The matrix of a training frame, and the schema that encodes later frames the same way."""
    names = tuple(_positions(frame.columns))
    levels: list[tuple[str, ...] | None] = [None] * len(names)
    codes = {}
    for j, dtype in enumerate(frame.schema.dtypes()):
        if not is_numeric(dtype) and not holds_numbers(column := frame[:, j]):
            found = factorize(column)
            levels[j] = learned = learn_levels(column, *found)
            codes[j] = recode(names[j], *found, learned)
    schema = Schema(names, tuple(levels))
    return _assemble(frame, schema, codes), schema


def encode_frame(frame: nw.DataFrame, schema: Schema) -> Any:
    """The matrix of a later frame, whose columns are found by name; others are ignored."""
    positions = _positions(frame.columns)
    missing = [name for name in schema.columns if name not in positions]
    if missing:
        more = f" and {len(missing) - 10} more" if len(missing) > 10 else ""
        raise ValueError(
            f"X lacks columns that the model was fitted on: {str(missing[:10])[1:-1]}{more}"
        )
    if tuple(positions) != schema.columns:
        frame = frame[:, [positions[name] for name in schema.columns]]
    codes = {
        j: recode(name, *factorize(frame[:, j]), levels)
        for j, (name, levels) in enumerate(zip(schema.columns, schema.levels, strict=True))
        if levels is not None
    }
    return _assemble(frame, schema, codes)


def _positions(columns: list[Any]) -> dict[str, int]:
    positions = {str(name): j for j, name in enumerate(columns)}
    if len(positions) < len(columns):
        ((name, count),) = collections.Counter(map(str, columns)).most_common(1)
        raise ValueError(f"a data frame needs distinct names, but {count} columns are {name!r}")
    return positions


def _assemble(frame: nw.DataFrame, schema: Schema, codes: dict[int, np.ndarray]) -> Any:
    if not codes:
        return _numbers(frame)
    rows, count, width = len(frame), len(schema.columns), int(schema.widths.sum())
    numeric = [j for j in range(count) if j not in codes]
    numbers = _numbers(frame[:, numeric]) if numeric else np.empty((rows, 0))
    # Each row has exactly one entry per column of the frame, which is CSR's own layout.
    values = np.ones((count, rows), numbers.dtype)
    values[numeric] = numbers.T
    places = np.empty((count, rows), np.int32)
    for j, start in enumerate(schema.widths.cumsum() - schema.widths):
        places[j] = start + codes.get(j, 0)
    starts = np.arange(rows + 1, dtype=scipy.sparse.get_index_dtype(maxval=rows * count)) * count
    X = scipy.sparse.csr_array((values.T.ravel(), places.T.ravel(), starts), (rows, width))
    if width > max(500, 20 * count):
        return X
    refuse_oversized(X.shape, X.dtype, "the encoded X")
    return X.toarray()


def _numbers(frame: nw.DataFrame) -> np.ndarray:
    dtypes = frame.schema.dtypes()
    names = [str(name) for name in frame.columns]
    for j, dtype in enumerate(dtypes):
        if not is_numeric(dtype):
            as_numbers(frame[:, j].to_list(), f"X column {names[j]!r}")
    kinds = {str(dtype) for dtype in set(dtypes)} - {"Boolean"}
    single = bool(kinds) and kinds <= {"Float32", "Float16"}
    if frame.implementation.is_pandas_like():
        native = frame.to_native()
        X = native.astype(np.float32 if single else np.float64).to_numpy()
    else:
        X = frame.select(nw.all().cast(nw.Float32 if single else nw.Float64)).to_numpy()
    check_values(X, "X", names)
    return X
