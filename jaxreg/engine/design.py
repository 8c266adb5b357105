"""The working copy of X, and sums over its rows: the only step that crosses devices."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.engine.estimates import ACCELERATOR, CPU, Rates, Shape
from jaxreg.engine.products import (
    FEW_LANES,
    RUN,
    lower_panels,
    matmul,
    mirrored,
    product_in_runs,
    row_products,
)
from jaxreg.engine.sparse import Sparse

_SHORTEST = 256
"""A chunk of this many rows is not halved again."""


class Layout(NamedTuple):
    """Where the rows live, and how much scratch memory a step may take."""

    block_bytes: int
    chunk_bytes: int
    """The size of the margins (lanes × rows) that are alive at once."""
    mesh: Any = None
    axes: tuple[str, ...] = ()
    """The mesh axes that the rows are split over."""
    on_cpu: bool = True

    @property
    def rates(self) -> Rates:
        return CPU if self.on_cpu else ACCELERATOR

    @property
    def on_one_cpu(self) -> bool:
        """Whether the host holds all rows, so that its threads and NumPy can work on them."""
        return self.on_cpu and not self.axes

    @property
    def devices(self) -> int:
        return math.prod(self.mesh.shape[axis] for axis in self.axes)


class Rows(NamedTuple):
    """What each row brings to the cost. Rows are the last axis, and padding has weight 0."""

    weights: jax.Array
    """(folds, rows)."""
    targets: jax.Array
    """(outputs, rows) numbers, or (rows,) class indices, which never expand beyond a chunk."""
    offset: jax.Array | None
    """(outputs or 1, rows)."""

    def y(self, outputs: jax.Array) -> jax.Array:
        """Targets (outputs, rows), given the class index that each output stands for."""
        if self.targets.ndim == 2:
            return self.targets
        return (self.targets == outputs[:, None]).astype(self.weights.dtype)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Design:
    """The matrix `matrix @ rotation`. Column 0 of `matrix` is the intercept's."""

    matrix: Any
    """Dense or `Sparse`, padded with zeros so that nearby shapes share compiled code."""
    used: Any
    """How many of each device's rows are not padding."""
    rotation: Any
    """None, or a change of basis that is applied to coefficients and never to a copy of X."""
    layout: Layout = dataclasses.field(metadata={"static": True})
    index: Any = None
    """If given, sums run over these local rows alone, and every chunk is dense."""

    @property
    def sparse(self) -> bool:
        return isinstance(self.matrix, Sparse) and self.index is None

    @property
    def height(self) -> int:
        return self.matrix.shape[0] if self.index is None else self.index.size

    @property
    def width(self) -> int:
        return (self.matrix if self.rotation is None else self.rotation).shape[1]

    @property
    def dtype(self) -> jnp.dtype:
        return self.matrix.dtype

    def share(self, devices: int = 1) -> Shape:
        """For estimates. Within a compiled step, a design is one device's share already."""
        sizes = self.height // devices, self.width, self.matrix.size // devices
        return Shape(*sizes, self.sparse, self.dtype.itemsize, self.layout.rates)

    def times(self, u: jax.Array) -> jax.Array:
        """Margins: (..., width) to (..., rows), all lanes in one matrix product."""
        lanes = u.reshape(-1, u.shape[-1])
        if self.rotation is not None:
            lanes = lanes @ self.rotation.T
        z = self.matrix.times(lanes) if self.sparse else row_products(lanes, self.matrix)
        return z.reshape(*u.shape[:-1], -1)

    def back(self, r: jax.Array) -> jax.Array:
        """The transpose of `times`, over this device's rows."""
        lanes = r.reshape(-1, r.shape[-1])
        if self.sparse:
            g = self.matrix.back(lanes)
        elif self.layout.on_cpu:
            g = matmul(lanes, self.matrix)
        else:
            g = product_in_runs(lanes, self.matrix, self.layout.chunk_bytes)
        if self.rotation is not None:
            g = g @ self.rotation
        return g.reshape(*r.shape[:-1], -1)

    def dense(self) -> jax.Array:
        """The rotated rows of a dense chunk."""
        return self.matrix if self.rotation is None else self.matrix @ self.rotation

    def squared(self) -> "Design":
        """The squares of an unrotated design's entries."""
        matrix = self.matrix.squared() if self.sparse else self.matrix**2
        return dataclasses.replace(self, matrix=matrix)

    def take(self, index: jax.Array, used: Any = None) -> "Design":
        """Some distinct local rows. An index past the end is padding, for use with weight 0."""
        return dataclasses.replace(self, index=index, used=index.size if used is None else used)

    def in_dense_chunks(self) -> "Design":
        return (
            self.take(jnp.arange(self.height, dtype=jnp.int32), self.used) if self.sparse else self
        )

    def chunk(self, start: Any, size: int) -> "Design":
        if self.index is None:
            matrix = jax.lax.dynamic_slice_in_dim(
                self.matrix, start, size, allow_negative_indices=False
            )
        else:
            index = jax.lax.dynamic_slice_in_dim(self.index, start, size)
            sparse = isinstance(self.matrix, Sparse)
            matrix = self.matrix.rows(index) if sparse else self.matrix.take(index, 0, mode="clip")
        return Design(matrix, size, self.rotation, self.layout)

    def total(self, value: Any, combine: Callable[..., Any] = jax.lax.psum) -> Any:
        """Combine the devices' values."""
        return combine(value, self.layout.axes) if self.layout.axes else value

    def in_chunks_of(self, chunk_bytes: int) -> "Design":
        return dataclasses.replace(self, layout=self.layout._replace(chunk_bytes=chunk_bytes))

    def sum_rows(self, part: Callable[["Design", Any], Any], per_row: Any, lanes: int) -> Any:
        """Σ part(chunk, the chunk's share of per_row) over all rows on all devices."""
        return self.total(self.fold_rows(part, per_row, jnp.add, lanes))

    def fold_rows(self, part: Callable, per_row: Any, combine: Callable, lanes: int = 1) -> Any:
        """Combine the parts of one device's chunks, starting from zeros."""

        def merge(done: Any, value: Any, _: jax.Array) -> Any:
            return jax.tree.map(combine, done, value)

        return self._loop(part, per_row, lanes, merge, lambda shape: shape)

    def map_rows(self, part: Callable[["Design", Any], Any], per_row: Any, lanes: int) -> Any:
        """Join part(chunk, the chunk's share of per_row) along its last axis, on each device."""

        def put(whole: Any, value: Any, start: jax.Array) -> Any:
            return jax.tree.map(
                lambda a, b: jax.lax.dynamic_update_slice_in_dim(a, b, start, -1), whole, value
            )

        return self._loop(part, per_row, lanes, put, lambda s: (*s[:-1], self.height))

    def _loop(
        self, part: Callable, per_row: Any, lanes: int, merge: Callable, result_shape: Callable
    ) -> Any:
        size, columns = self.height, self.matrix.shape[1]
        limit = self.layout.chunk_bytes // self.dtype.itemsize
        # A chunk is a copy, which must fit the cache, while the whole matrix is used in place.
        # But XLA repacks it for a product with many lanes.
        in_place = columns // (16 if lanes <= FEW_LANES else 8)
        lanes = max(lanes, min(8 * lanes, 32))  # the loss keeps several arrays of margins
        if not self.sparse and size * max(lanes, in_place) > limit:
            while size * max(lanes, columns // 4) > limit and size % 2 == 0 and size > _SHORTEST:
                size //= 2
        if size == self.height:
            return part(self if self.sparse else self.chunk(0, size), per_row)

        @jax.jit  # traced once, for its shape and for the loop
        def at(start: jax.Array) -> Any:
            share = jax.tree.map(
                lambda a: jax.lax.dynamic_slice_in_dim(a, start, size, -1), per_row
            )
            return part(self.chunk(start, size), share)

        chunks = jnp.asarray((self.used + size - 1) // size, jnp.int32)
        empty = jax.tree.map(
            lambda a: jnp.zeros(result_shape(a.shape), a.dtype), jax.eval_shape(at, chunks)
        )
        return jax.lax.fori_loop(
            jnp.int32(0), chunks, lambda i, done: merge(done, at(i * size), i * size), empty
        )

    def gram(self, weights: jax.Array, dtype: Any = None) -> jax.Array:
        """AᵀWA, in the design's dtype or a coarser one."""
        dtype = dtype or self.dtype
        if self.sparse:
            gram = self.columns_of(lambda v: self.back(self.times(v) * weights), self.width)
            return gram.astype(dtype)

        def part(chunk: Design, weights: jax.Array) -> list[list[jax.Array]]:
            root = (chunk.dense().T * jnp.sqrt(weights)).astype(dtype)
            if self.layout.on_cpu:
                return lower_panels(root)
            return [[product_in_runs(root, root.T, self.layout.chunk_bytes)]]

        if not self.layout.on_cpu:
            return mirrored(self.sum_rows(part, weights, max(self.width, self.width**2 // RUN)))
        # A chunk with fewer rows than columns would cost more to add up than to multiply.
        lanes = max(self.width // 4, min(self.width, 128))
        square = self.width * lanes * self.dtype.itemsize
        least = min(square, self.layout.block_bytes // 128)
        chunked = self.in_chunks_of(max(self.layout.chunk_bytes, least))
        return mirrored(chunked.sum_rows(part, weights, lanes))

    def columns_of(self, operator: Callable[[jax.Array], jax.Array], size: int) -> jax.Array:
        """The matrix of a symmetric operator, a few columns at a time."""
        step = 16
        units = jnp.arange(size + -size % step).reshape(-1, step)
        blocks = jax.lax.map(lambda j: operator(jax.nn.one_hot(j, size, dtype=self.dtype)), units)
        return blocks.reshape(-1, size)[:size]


def pick(per_row: Any, index: jax.Array) -> Any:
    """The entries of per-row arrays that go with `Design.take(index)`; padding gives 0."""
    return jax.tree.map(lambda a: a.take(index, -1, mode="fill", fill_value=0), per_row)
