"""Where each row goes: padded so that nearby sizes share compiled code, and dealt to devices."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.design import Layout
from jaxreg.engine.sharding import rows_last
from jaxreg.engine.streams import by_rows, own_cores, side_by_side, streams_for

_STRIP_BYTES = 1 << 24
"""A large X goes to an accelerator in strips of up to this size, whose host memory is reused."""


def bucket(count: int, least: int = 8) -> int:
    """The next of three sizes an octave."""
    count = max(count, least)
    octave = 1 << (count - 1).bit_length() - 1
    return next(size for size in (5 * octave // 4, 3 * octave // 2, 2 * octave) if size >= count)


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """JAX on a CPU adopts memory that is aligned to 64 bytes, instead of copying it."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


@functools.partial(jax.jit, donate_argnums=0)
def _write_rows(whole: jax.Array, rows: jax.Array, start: int) -> jax.Array:
    return jax.lax.dynamic_update_slice_in_dim(whole, rows, start, 0)


class Subsets(NamedTuple):
    local: jax.Array
    """(subsets, slots): local rows, for `Design.take`."""
    used: np.int32
    places: list[np.ndarray]
    """The slot that each row of each subset got."""


class Placement:
    """Device d holds rows d·share to (d + 1)·share, followed by padding up to `height`."""

    def __init__(self, rows: int, layout: Layout) -> None:
        self.rows, self.layout = rows, layout
        self.devices = layout.devices
        self.share = -(-rows // self.devices)
        self.height = bucket(self.share, least=64)

    def put(
        self, shape: tuple[int, ...], axis: int, make: Callable[[int], np.ndarray]
    ) -> jax.Array:
        """Join along `axis` (0 or -1) what `make` gives for each device, all of this `shape`."""
        mesh, axes = self.layout.mesh, self.layout.axes
        if not axes:
            return jax.device_put(make(0), may_alias=True)
        whole = list(shape)
        whole[axis] *= self.devices
        spec = rows_last(len(shape), axes) if axis else jax.P(axes)

        def shard(index: Any) -> np.ndarray:
            return make((index[axis].start or 0) // shape[axis])

        return jax.make_array_from_callback(tuple(whole), jax.NamedSharding(mesh, spec), shard)

    def rows_of(self, device: int) -> slice:
        return slice(device * self.share, (device + 1) * self.share)

    def matrix(
        self, X: np.ndarray, width: int, dtype: Any, fill: Callable[[np.ndarray, np.ndarray], None]
    ) -> jax.Array:
        """Place a matrix whose rows `fill(rows of X, zeros)` writes."""
        shape = self.height, width
        strip = self.height
        while strip * width * np.dtype(dtype).itemsize > _STRIP_BYTES and strip % 2 == 0:
            strip //= 2

        def make(device: int) -> np.ndarray:
            part, padded = X[self.rows_of(device)], aligned_zeros(shape, dtype)
            by_rows(lambda rows: fill(part[rows], padded[rows]), part)
            return padded

        def send(start: int) -> tuple[jax.Array, int]:
            part, padded = X[start : start + strip], aligned_zeros((strip, width), dtype)
            fill(part, padded[: len(part)])
            return jax.device_put(padded).block_until_ready(), start

        if self.layout.on_cpu or self.layout.axes or strip == self.height:
            return self.put(shape, 0, make)
        whole, starts = jnp.zeros(shape, dtype), range(0, self.rows, strip)
        strips = side_by_side(send, starts, streams_for(len(starts), own_cores()))
        with contextlib.closing(strips):
            for rows, start in strips:
                whole = _write_rows(whole, rows, start)
        return whole

    def per_row(self, values: np.ndarray, dtype: Any, less: Any = 0) -> jax.Array:
        """Place `values - less`, whose last axis is the rows."""
        shape = (*values.shape[:-1], self.height)

        def make(device: int) -> np.ndarray:
            part, padded = values[..., self.rows_of(device)], aligned_zeros(shape, dtype)
            # In strips, since `values` is often a transposed view.
            step = max(256, (1 << 16) // math.prod(shape[:-1]))
            for i in range(0, part.shape[-1], step):
                strip = part[..., i : i + step]
                np.subtract(strip, less, out=padded[..., i : i + strip.shape[-1]], casting="unsafe")
            return padded

        return self.put(shape, -1, make)

    def gather(self, placed: np.ndarray) -> np.ndarray:
        """The inverse of `per_row`, on the host."""
        outer = placed.shape[:-1]
        shares = placed.reshape(*outer, self.devices, self.height)[..., : self.share]
        return shares.reshape(*outer, -1)[..., : self.rows]

    def subsets(self, subsets: list[np.ndarray]) -> Subsets:
        """Lay out some lists of rows, each to be read from the devices that hold them."""
        owners = [rows // self.share for rows in subsets]
        used = max(np.bincount(owner, minlength=1).max() for owner in owners)
        # A fixed share of `height`, so that growing data compiles no more often for it.
        parts = 64 if self.height > 2048 else 16
        slots = min(self.height // parts * (int(1.01 * parts * used / self.share) + 1), self.height)
        index = np.full((self.devices, len(subsets), slots), self.height, np.int32)
        places = []
        for i, (rows, owner) in enumerate(zip(subsets, owners, strict=True)):
            places.append(np.empty(len(rows), np.intp))
            for device in range(self.devices):
                here = np.flatnonzero(owner == device)
                index[device, i, : len(here)] = rows[here] - device * self.share
                places[-1][here] = device * slots + np.arange(len(here))
        return Subsets(self.put(index.shape[1:], -1, index.__getitem__), np.int32(used), places)
