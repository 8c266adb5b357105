"""What the processes of a cluster tell each other on the host, through JAX's all-gather.

Every process must make the same calls in the same order. Nothing is pickled.
"""

import contextlib
import hashlib
import io
import json
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jaxreg.engine.placement import bucket
from jaxreg.selection.categories import is_missing, to_numpy

_ERRORS = {kind.__name__: kind for kind in (ValueError, TypeError, MemoryError)}


def gather_bytes(message: bytes) -> list[bytes]:
    """Each process's message, in the order of the processes."""
    from jax.experimental.multihost_utils import process_allgather

    # As bytes, since JAX would narrow a 64-bit number.
    sizes = process_allgather(np.array([len(message)], "<i8").view(np.uint8)).view("<i8")[:, 0]
    if not sizes.any():
        return [b""] * len(sizes)
    padded = np.frombuffer(message.ljust(bucket(int(sizes.max()), least=4096)), np.uint8)
    rows = process_allgather(padded)
    return [row[:size].tobytes() for row, size in zip(rows, sizes, strict=True)]


def gather(value: Any) -> list[Any]:
    """Each process's value, which JSON must be able to hold."""
    return [json.loads(message) for message in gather_bytes(json.dumps(value).encode())]


@contextlib.contextmanager
def together() -> Iterator[None]:
    """If the block raises in any process, raise in all. The block itself must not communicate."""
    try:
        yield
    except Exception as error:
        gather_bytes(f"{type(error).__name__} {error}".encode(errors="replace"))
        raise
    for process, message in enumerate(gather_bytes(b"")):
        if message:
            kind, _, cause = message.decode().partition(" ")
            raise _ERRORS.get(kind, RuntimeError)(f"in process {process}: {cause}")


def agree(values: Mapping[str, Any], advice: Mapping[str, str] | None = None) -> None:
    """Raise in every process unless each named value is the same in all."""
    first, *others = gather({name: _fingerprint(value) for name, value in values.items()})
    for process, other in enumerate(others, 1):
        for name in first | other:
            if first.get(name) != other.get(name):
                hint = f"; {advice[name]}" if advice and name in advice else ""
                raise ValueError(
                    f"{name} must be the same in every process, but processes 0 and {process} "
                    f"differ{hint}"
                )


def pack(array: np.ndarray, name: str) -> bytes:
    if not array.dtype.hasobject:
        file = io.BytesIO()
        np.save(file, array, allow_pickle=False)
        return file.getvalue()

    def plain(entry: Any) -> Any:
        if isinstance(entry, np.number | np.bool_):
            return entry.item()
        if is_missing(entry):
            return None
        raise TypeError(
            f"{name} must hold numbers or text to be shared between processes; "
            f"got {type(entry).__name__}"
        )

    return json.dumps([array.shape, array.ravel().tolist()], default=plain).encode()


def unpack(message: bytes) -> np.ndarray:
    if message.startswith(np.lib.format.MAGIC_PREFIX):
        return np.load(io.BytesIO(message), allow_pickle=False)
    shape, entries = json.loads(message)
    return np.fromiter(entries, object, len(entries)).reshape(shape)


def is_global(value: Any) -> bool:
    """Whether this is a JAX array that other processes hold parts of."""
    return isinstance(value, jax.Array) and not value.is_fully_addressable


def _fingerprint(value: Any) -> str:
    # The type counts: later checks refuse 1 for True, and must do so everywhere or nowhere.
    digest = hashlib.sha256(type(value).__name__.encode())
    if isinstance(value, Mapping):
        digest.update(repr(sorted((str(k), _fingerprint(v)) for k, v in value.items())).encode())
    elif is_global(value):
        digest.update(repr((value.shape, value.dtype, value.sharding)).encode())
    else:
        # What is no array, such as a splitter, is known by its type alone.
        with contextlib.suppress(TypeError, ValueError):
            digest.update(pack(to_numpy(value, ""), ""))
    return digest.hexdigest()[:16]
