"""Labels, groups and fold ids of any type, as integer codes."""

import numbers
from typing import Any

import jax
import numpy as np


def to_numpy(values: Any, name: str) -> np.ndarray:
    """`values` on the host, without the conversions by which `np.asarray` hides bad data."""
    if type(values) is np.ndarray:
        return values
    if values is None:
        raise TypeError(f"{name} must be an array; got None")
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        place = position(np.ma.getmaskarray(values))
        raise ValueError(f"{name} has a missing (masked) value{place}")
    if isinstance(values, jax.Array) and not values.is_fully_addressable:
        from jax.experimental.multihost_utils import process_allgather

        return process_allgather(values, tiled=True)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length") from error
    if array.dtype.kind in "US" and isinstance(values, list | tuple):
        # NumPy turns ["a", nan] into ["a", "nan"].
        objects = np.array(values, object)
        if not all(issubclass(kind, str | bytes) for kind in set(map(type, objects.flat))):
            return objects
    return array


def position(flags: np.ndarray) -> str:
    """Where the first true entry is, as the end of an error message."""
    index = np.unravel_index(flags.argmax(), flags.shape)
    return ",".join(f"{axis} {i}" for axis, i in zip((" at row", " column"), index, strict=False))


def is_missing(value: Any) -> bool:
    """None, NaN, NaT, pandas' NA, or blank text."""
    if isinstance(value, str | bytes):
        return not value.strip()
    # NA is unequal to itself in its own way: the comparison gives NA again.
    return value is None or (value == value) not in _TRUE


_TRUE = frozenset([True])


def encode(values: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct entries of a 1-D array, and each entry's int32 index among them."""
    if values.dtype.kind in "OUST":
        return _encode_objects(values, name)
    distinct = np.unique(values)
    if len(distinct) and distinct[-1] != distinct[-1]:
        raise ValueError(f"{name} has a missing value{position(values != values)}")
    return distinct, distinct.searchsorted(values).astype(np.int32)


def _encode_objects(values: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    # Hashing a million strings is ten times faster than sorting them.
    entries = values.tolist()
    try:
        seen = set(entries)
        if any(map(is_missing, seen)):
            place = position(np.array([is_missing(entry) for entry in entries]))
            raise ValueError(f"{name} has a missing value{place}")
        ordered = sorted(seen)
    except TypeError as error:
        kinds = " and ".join(sorted({type(entry).__name__ for entry in entries}))
        raise ValueError(
            f"{name} must hold single values of one type that can be sorted; it holds {kinds}"
        ) from error
    index = {entry: code for code, entry in enumerate(ordered)}
    codes = np.fromiter(map(index.__getitem__, entries), np.int32, len(entries))
    if all(isinstance(entry, numbers.Real | np.bool_) for entry in ordered):
        return np.array(ordered), codes
    distinct = np.empty(len(ordered), values.dtype)
    distinct[:] = ordered
    return distinct, codes
