"""Numeric input: turning it into arrays without copying, and finding its first bad value."""

import decimal
import numbers
from collections.abc import Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from jaxreg.engine.streams import by_rows
from jaxreg.selection.categories import is_missing, position, to_numpy

LIMIT = 1e100
"""The largest magnitude accepted: a weight times a square must stay within float64."""

NUMBER_TYPES = (numbers.Real, np.bool_, decimal.Decimal)
_BLOCK = 1 << 16


def result_dtype(dtype: np.dtype) -> np.dtype:
    """float32 for single and half precision, and float64 for all else."""
    return np.dtype(np.float32 if dtype.kind in "fV" and dtype.itemsize <= 4 else np.float64)


def as_matrix(X: Any) -> Any:
    """X as a 2-D NumPy array, canonical CSR or JAX array, with its values not yet checked."""
    if scipy.sparse.issparse(X):
        X = _canonical(X) if X.ndim == 2 else X
    elif not _on_devices(X):
        if hasattr(X, "todense"):
            raise TypeError(f"X is a {type(X).__name__}; pass sparse data as a SciPy sparse array")
        X = as_numbers(X, "X")
    if X.ndim != 2:
        advice = "; use X.reshape(-1, 1) for one column or X.reshape(1, -1) for one row"
        raise ValueError(
            f"X must be 2-D, rows by columns; got shape {X.shape}{advice if X.ndim == 1 else ''}"
        )
    if X.dtype.kind == "c":
        raise ValueError(f"X must hold real numbers; got {X.dtype}")
    return X


def as_numbers(values: Any, name: str) -> np.ndarray:
    """A real or boolean NumPy array in a dtype that JAX and BLAS can take."""
    array = values.toarray() if scipy.sparse.issparse(values) else to_numpy(values, name)
    dtype = array.dtype
    if dtype.kind in "biuf":
        return array if dtype.isnative and dtype.itemsize <= 8 else _native(array)
    if dtype.kind in "OUST":
        return _from_objects(array.astype(object, copy=False), name)
    if jnp.issubdtype(dtype, jnp.floating):  # bfloat16 and its kin
        return array.astype(np.float32)
    raise ValueError(f"{name} must hold real numbers; got {dtype}")


def read_numbers(values: Any, name: str) -> np.ndarray:
    array = as_numbers(values, name)
    check_values(array, name)
    return array


def check_values(array: Any, name: str, columns: Sequence[str] | None = None) -> None:
    """Refuse NaN, infinities and magnitudes above `LIMIT`, naming the first."""
    if array.dtype.kind in "biu" or not array.size:
        return
    if isinstance(array, np.ndarray):
        if not _all_in_range(array):
            index = _first_bad(array)
            _refuse(name, array[index], index, columns)
    elif isinstance(array, jax.Array):
        with jax.enable_x64(True):
            bad = np.asarray(_bad_columns(array))
            if bad.any():
                rows = np.where(bad, np.asarray(_first_bad_rows(array)), len(array))
                _refuse(name, None, (int(rows.min()), int(rows.argmin())), columns)
    elif not _all_in_range(array.data):
        (entry,) = _first_bad(array.data)
        row = array.indptr.searchsorted(entry, side="right") - 1
        _refuse(name, array.data[entry], (row, array.indices[entry]), columns)


def refuse_negative(array: np.ndarray, name: str) -> None:
    if array.min() < 0:
        negative = array < 0
        place = position(negative).replace("row", "index")
        raise ValueError(f"{name} must not be negative; got {array[negative][0]:g}{place}")


def _on_devices(X: Any) -> bool:
    if isinstance(X, np.ndarray) or not isinstance(X, jax.Array):
        return False
    devices = X.devices()
    return len(devices) > 1 or devices.pop().platform != "cpu"


def _canonical(X: Any) -> scipy.sparse.csr_array:
    csr = scipy.sparse.csr_array(X)
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    return csr.astype(np.float64) if csr.dtype == np.longdouble else csr


def _native(array: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return array.astype(result_dtype(array.dtype))


def _from_objects(array: np.ndarray, name: str) -> np.ndarray:
    if all(issubclass(kind, NUMBER_TYPES) for kind in set(map(type, array.flat))):
        return array.astype(np.float64)
    bad = np.reshape([not isinstance(entry, NUMBER_TYPES) for entry in array.flat], array.shape)
    entry = array.flat[bad.argmax()]
    if np.ndim(entry) == 0 and (entry is None or is_missing(entry)):
        raise ValueError(f"{name} has a missing value{position(bad)}")
    advice = "; text columns are encoded only in a data frame" if name == "X" else ""
    raise ValueError(
        f"{name} must hold numbers; got {type(entry).__name__} {entry!r:.40}{position(bad)}"
        f"{advice if isinstance(entry, str) else ''}"
    )


def _all_in_range(array: np.ndarray) -> bool:
    if array.size <= _BLOCK:
        return not array.size or (float(array.min()) >= -LIMIT and float(array.max()) <= LIMIT)
    # Block by block along memory, so that `max` reads from the cache what `min` just loaded.
    array = array.T if array.flags.f_contiguous else array
    if array.ndim > 1 and array[0].size > _BLOCK:
        return all(map(_all_in_range, array))
    step = _BLOCK // array[0].size

    def check(rows: slice) -> bool:
        part = array[rows]
        return all(_all_in_range(part[i : i + step]) for i in range(0, len(part), step))

    return all(by_rows(check, array))


def _out_of_range(array: Any) -> Any:
    return ~(abs(array) <= (LIMIT if array.dtype.itemsize == 8 else jnp.finfo(array.dtype).max))


def _first_bad(array: np.ndarray) -> tuple[int, ...]:
    if not array.ndim:
        return ()
    step = max(_BLOCK // array[0].size, 1)
    start = next(i for i in range(0, len(array), step) if not _all_in_range(array[i : i + step]))
    row, *rest = np.argwhere(_out_of_range(array[start : start + step]))[0].tolist()
    return (start + row, *rest)


@jax.jit
def _bad_columns(X: jax.Array) -> jax.Array:
    return _out_of_range(X).any(0)


@jax.jit
def _first_bad_rows(X: jax.Array) -> jax.Array:
    return _out_of_range(X).argmax(0)


def _refuse(
    name: str, value: Any, index: tuple[int, ...], columns: Sequence[str] | None
) -> NoReturn:
    if value is None:
        cause = f"a NaN, an infinite value or a magnitude above {LIMIT:g}"
    elif np.isnan(value):
        cause = "a missing value (NaN)"
    elif np.isinf(value):
        cause = "an infinite value"
    else:
        cause = f"a magnitude above {LIMIT:g} ({value:g})"
    if index:
        cause += f" at row {index[0]}"
    if len(index) > 1:
        cause += f", column {index[1] if columns is None else repr(columns[index[1]])}"
    raise ValueError(f"{name} has {cause}")
