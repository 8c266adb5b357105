"""The saved file: an .npz of a record's arrays, with the rest in a JSON header and no pickle."""

import json
import os
import pathlib
import shutil
import uuid
import zipfile
from typing import Any

import numpy as np

FORMAT = 2
_HEADER = "jaxreg"


def write_archive(path: str | os.PathLike[str], kind: str, record: dict[str, Any]) -> None:
    """Write nested dicts of arrays and JSON values. The file appears whole or not at all."""
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "kind": kind, "record": _pack(record, "", arrays)}
    arrays[_HEADER] = np.array(json.dumps(header).encode())
    target = pathlib.Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: there is no folder {target.parent}")
    partial = target.with_name(f".jaxreg-{uuid.uuid4().hex}")
    try:
        with partial.open("xb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def read_archive(path: str | os.PathLike[str]) -> tuple[str, dict[str, Any]]:
    """The kind and the record that `write_archive` was given."""
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise ValueError(f"{path} is not a file saved by jaxreg")
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                header = json.loads(arrays[_HEADER].item()) if _HEADER in arrays else None
                if header is not None and header["format"] in range(1, FORMAT + 1):
                    return header["kind"], _unpack(header["record"], arrays)
        except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
            raise ValueError(f"{path} is truncated or damaged: {error}") from error
    if header is None:
        raise ValueError(f"{path} is not a file saved by jaxreg")
    raise ValueError(
        f"{path} has format {header['format']}, and this jaxreg reads up to {FORMAT}; "
        "it was saved by a newer version, so upgrade jaxreg"
    )


def _pack(value: Any, name: str, arrays: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return {
            key: _pack(item, f"{name}/{key}".lstrip("/"), arrays) for key, item in value.items()
        }
    if not isinstance(value, np.ndarray | np.generic):
        return value
    if value.dtype.kind not in "OT":
        arrays[name] = value
        return {"array": name}
    entries = np.ravel(value).tolist()
    for entry in entries:
        if not isinstance(entry, str):
            raise TypeError(
                f"labels of type {type(entry).__name__} cannot be saved without pickle; "
                "fit with text or numbers as labels"
            )
    return {"strings": entries}


def _unpack(value: Any, arrays: Any) -> Any:
    if isinstance(value, list):
        return tuple(_unpack(item, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    if "strings" in value:
        return np.array(value["strings"], object)
    return {key: _unpack(item, arrays) for key, item in value.items()}
