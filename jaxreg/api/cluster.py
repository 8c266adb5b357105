"""One call made by several processes, each with its own rows.

X stays where it is. The per-row vectors are shared once, so that from then on every process takes
the same decisions, raises the same errors and runs the same compiled steps.
"""

import dataclasses
import secrets
from typing import Any

import jax
import narwhals as nw
import numpy as np
import scipy.sparse

from jaxreg.api import exchange
from jaxreg.api.devices import check_devices, engine_settings
from jaxreg.api.frames import as_frame, column_names
from jaxreg.api.inputs import check_aligned
from jaxreg.api.own_rows import OwnRows, read_columns
from jaxreg.api.progress import check_progress
from jaxreg.engine.plan import layout_for
from jaxreg.selection.categories import to_numpy

_PER_ROW = ("y", "sample_weight", "offset", "groups", "cv")
_LEVELS = "the text levels of X"
_ADVICE = {_LEVELS: "declare all of a column's levels in a categorical dtype"}


def spans_processes(X: Any, mesh: Any) -> bool:
    return exchange.is_global(X) or (isinstance(mesh, jax.sharding.Mesh) and mesh.is_multi_process)


def pool(arguments: dict[str, Any]) -> dict[str, Any]:
    """A call's arguments as one process would have passed them for all the rows, but for X."""
    X, mesh = arguments["X"], arguments["mesh"]
    is_global = exchange.is_global(X)
    devices = X.sharding.device_set if is_global else mesh.devices.flat
    if len({device.process_index for device in devices}) < jax.process_count():
        raise ValueError("a mesh must have devices of every process, or only of the calling one")

    with engine_settings():
        with exchange.together():
            check_devices(X, mesh if is_global else None, arguments["block_bytes"])
            check_progress(arguments["progress"])
            check_aligned(X, **{name: arguments.get(name) for name in _PER_ROW})
            columns = None if is_global else read_columns(arguments)
            vectors = _per_row_vectors(arguments)
            packed = {name: exchange.pack(vector, name) for name, vector in vectors.items()}
            settings = _settings(arguments, vectors, columns)
        exchange.agree(settings, _ADVICE)

        # Block sizes shape the compiled steps, so the smallest device sets them for all.
        room = int(layout_for(arguments["block_bytes"]).block_bytes)
        pooled = arguments | {"block_bytes": min(exchange.gather(room))}
        if arguments.get("seed", 0) is None:
            pooled["seed"] = exchange.gather(secrets.randbits(63))[0]
        if columns is not None:
            pooled["X"] = OwnRows.gather(columns, mesh)
        owned = _owned_rows(pooled["X"])
        for name, vector in vectors.items():
            pooled[name] = _join(name, vector, packed[name], owned)
    if "y" in vectors and (frame := as_frame(arguments["y"])) is not None:
        # The column names are the classes.
        named = dict(zip(frame.columns, pooled["y"].T, strict=True))
        pooled["y"] = nw.from_dict(named, backend=frame.implementation).to_native()
    return pooled


def _per_row_vectors(arguments: dict[str, Any]) -> dict[str, np.ndarray]:
    """The arguments that hold a value per row in this process's memory."""
    vectors = {}
    for name in _PER_ROW:
        value = arguments.get(name)
        if value is None or exchange.is_global(value) or (name == "cv" and _is_pairs(value)):
            continue
        array = value.toarray() if scipy.sparse.issparse(value) else to_numpy(value, name)
        if array.ndim:
            vectors[name] = array
    return vectors


def _is_pairs(cv: Any) -> bool:
    if isinstance(cv, list | tuple):
        return bool(cv) and not np.isscalar(cv[0])
    return getattr(cv, "ndim", 0) > 1


def _settings(arguments: dict[str, Any], vectors: dict[str, np.ndarray], columns: Any) -> dict:
    """All that must be the same in every process."""
    settings = {name: value for name, value in arguments.items() if name != "progress"}
    settings["family"] = getattr(arguments["family"], "name", arguments["family"])
    mesh = arguments["mesh"]
    settings["mesh"] = None if mesh is None else mesh.device_ids
    for name, vector in vectors.items():
        settings[name] = repr((vector.shape[1:], column_names(arguments[name])))
    if columns is not None:
        names, levels = dataclasses.astuple(columns.schema) if columns.schema else (None, None)
        settings["X"] = None
        settings["the column names of X"], settings[_LEVELS] = repr(names), repr(levels)
        settings["the number of columns of X"] = columns.X.shape[1]
        settings["penalty_factor"] = None
        settings["penalty_factor, column by column,"] = columns.penalty_factor
    return settings


def _owned_rows(X: Any) -> list[np.ndarray]:
    """For each process, the numbers of the rows that it holds."""
    if isinstance(X, OwnRows):
        return np.split(np.arange(X.counts.sum()), X.counts.cumsum()[:-1])
    spans: list[set[tuple[int, ...]]] = [set() for _ in range(jax.process_count())]
    for device, index in X.sharding.devices_indices_map(X.shape).items():
        spans[device.process_index].add(index[0].indices(len(X)))
    return [np.concatenate([np.arange(*span) for span in sorted(held)]) for held in spans]


def _join(name: str, vector: np.ndarray, packed: bytes, owned: list[np.ndarray]) -> np.ndarray:
    """A vector for all rows, from each process's part of it, or from the whole in each."""
    order, lengths = np.concatenate(owned), exchange.gather(len(vector))
    rows = order.max() + 1
    if all(length == rows for length in lengths):
        exchange.agree({f"{name}, when given for all rows,": vector})
        return vector
    for process, (length, own) in enumerate(zip(lengths, owned, strict=True)):
        if length != len(own):
            raise ValueError(
                f"in process {process}: {name} has {length} rows, but X has {len(own)} rows there"
            )
    parts = [part for part in map(exchange.unpack, exchange.gather_bytes(packed)) if len(part)]
    # NumPy would turn numbers into text to match the other parts, and hide the mix.
    kinds = {part.dtype.kind for part in parts}
    joined = np.concatenate(
        parts, dtype=None if len(kinds) == 1 or kinds <= set("biuf") else object
    )
    whole = np.empty_like(joined[:rows])
    whole[order] = joined
    return whole
