"""One column of a data frame: whether it holds numbers or levels, and which levels."""

import datetime
import re
import unicodedata
from typing import Any

import narwhals as nw
import numpy as np

from jaxreg.api.arrays import NUMBER_TYPES
from jaxreg.selection.categories import is_missing

_NUMBER = re.compile(
    r"[-+−(]?[$€£]? ?[-+]?[.,]?\d[\d,.'’\s]*(e[-+]?\d+)?\s?[%$€£)]?", re.IGNORECASE
)


def is_numeric(dtype: Any) -> bool:
    return dtype.is_numeric() or dtype == nw.Boolean


def holds_numbers(column: nw.Series) -> bool:
    """Whether a column whose dtype is not numeric holds numbers (True) or text (False)."""
    dtype = column.dtype
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return False
    if dtype in (nw.Object, nw.Unknown):
        entries = column.drop_nulls().to_list()
        kinds = set(map(type, entries))
        if all(issubclass(kind, NUMBER_TYPES) for kind in kinds):
            return True
        others = [kind for kind in kinds if not issubclass(kind, (str, *NUMBER_TYPES))]
        if not others:
            return False
        held, temporal = others[0].__name__, issubclass(others[0], datetime.date)
    else:
        held, temporal = dtype.base_type().__name__, dtype.is_temporal()
    advice = "a number in the unit you mean, such as days since a start" if temporal else "numbers"
    raise ValueError(f"X column {column.name!r} holds {held} values; convert it to {advice}")


def factorize(column: nw.Series) -> tuple[list[str], np.ndarray]:
    """The column's values as levels, and each row's index into that list, which may repeat."""
    if column.implementation.is_pandas_like():
        codes, distinct = column.to_native().factorize(use_na_sentinel=False)
        return [_level(value) for value in distinct.tolist()], codes
    if not is_numeric(column.dtype):
        column = column.cast(nw.String)
    distinct = column.drop_nulls().unique().to_list()
    if not distinct:
        return [""], np.zeros(len(column), int)
    coded = column.replace_strict(distinct, list(range(len(distinct))), return_dtype=nw.Int32)
    blank = [""] if column.null_count() else []
    return [*map(_level, distinct), *blank], coded.fill_null(len(distinct)).to_numpy()


def learn_levels(column: nw.Series, found: list[str], codes: np.ndarray) -> tuple[str, ...]:
    """The sorted levels of a training column, given its `factorize`."""
    levels, dtype = set(found), column.dtype
    if dtype not in (nw.Categorical, nw.Enum):
        _check_text(column.name, found, codes)
    elif column.implementation.is_pandas_like() and hasattr(column.to_native(), "cat"):
        levels.update(map(_level, column.to_native().cat.categories.tolist()))
    elif isinstance(dtype, nw.Enum):
        levels.update(map(_level, dtype.categories))
    return tuple(sorted(levels))


def recode(name: str, found: list[str], codes: np.ndarray, levels: tuple[str, ...]) -> np.ndarray:
    """Each row's index into `levels`."""
    index = {level: code for code, level in enumerate(levels)}
    recoded = np.array([index.get(level, -1) for level in found], np.int32)[codes]
    if (recoded < 0).any():
        row = recoded.argmin()
        level = found[codes[row]]
        raise ValueError(
            f"X column {name!r} has {f'the level {level!r}' if level else 'a blank'} at row {row}, "
            "which the training data did not have; to allow a level, declare it in a categorical "
            "dtype before fitting"
        )
    return recoded


def _level(value: Any) -> str:
    if is_missing(value):
        return ""
    # A missing value turns a column of integer categories into floats.
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return unicodedata.normalize("NFC", text.strip())


def _check_text(name: str, found: list[str], codes: np.ndarray) -> None:
    override = "or give it a categorical dtype if each value is a level of its own"
    levels = set(found) - {""}
    words = {level for level in levels if not _NUMBER.fullmatch(level)}
    if len(words) < len(levels) / 2:
        telling = words or levels
        row = np.array([level in telling for level in found])[codes].argmax()
        raise ValueError(
            f"X column {name!r} holds numbers stored as text "
            f"({'besides' if words else 'such as'} {found[codes[row]]!r} at row {row}); "
            f"convert it to numbers, {override}"
        )
    if len(levels) >= max(10, 0.7 * len(codes)):
        raise ValueError(
            f"X column {name!r} has {len(levels)} different texts in {len(codes)} rows, as an "
            f"identifier or a date would; drop or convert it, {override}"
        )
