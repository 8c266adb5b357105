"""How to solve a job of a given shape: the block sizes, and what kind of preconditioner pays.

Choices compare estimated seconds. The rates were measured on two x86 cores; only their ratios
matter, and a wrong guess costs time, never accuracy.
"""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax

from jaxreg.engine.design import Design, Layout
from jaxreg.engine.streams import CORES
from jaxreg.objective.families import Family

_FLOP = 1 / 1400e9
"""Seconds per flop of a matrix product, per byte of the dtype."""
_BYTE = 1 / 50e9
_MARGIN = 0.3e-9
"""The loss and its slope at one margin, per byte of the dtype."""
_SPARSE_ENTRY = 0.025e-9
_FACTOR = 1.6e-12
"""Times n³: a Cholesky factor and its inverse, per byte of the dtype."""
_STEP = 40e-6
"""The fixed cost of a step or a factorisation."""
LARGEST_FACTOR = 8192
"""The side of the largest matrix that is ever factorised."""


class Plan(NamedTuple):
    """Everything that the compiled code of a wave depends on, besides the design's shape."""

    family: Family
    method: str
    folds: int
    width: int
    """λ values in a wave."""
    outputs: int
    dense: bool
    """Whether Hessians are full matrices or diagonals."""
    pooled: bool
    """Whether all outputs of a fold share one Hessian."""
    exact: bool
    """Whether a Hessian is diagonalised, so that it serves every λ exactly."""
    sample: int
    """Rows a device draws for a Hessian; 0 for all."""
    patience: int
    """Steps after which new full Hessians would have paid for themselves."""
    step_seconds: float
    streams: int
    """Blocks that run side by side."""

    @property
    def faithful(self) -> bool:
        """Whether a fresh preconditioner is close to the true Hessian."""
        return self.dense and not (self.pooled and self.family.coupled)

    @property
    def idle_limit(self) -> int:
        return 12 if self.faithful else 60


def layout_for(block_bytes: int | None, mesh: Any = None, axes: tuple[str, ...] = ()) -> Layout:
    """Size blocks from the device's memory; on a CPU, size chunks of rows for its cache."""
    memory = jax.local_devices()[0].memory_stats()
    if memory and "bytes_limit" in memory:
        block_bytes = block_bytes or memory["bytes_limit"] // 8
        return Layout(block_bytes, block_bytes // 16, mesh, axes)
    block_bytes = block_bytes or 1 << 28
    return Layout(block_bytes, min(block_bytes // 16, 1 << 21), mesh, axes, 1 if axes else CORES)


def even_block(count: int, most: int) -> int:
    """The size that splits `count` into the fewest equal blocks of at most `most`."""
    return -(-count // -(-count // max(most, 1)))


@dataclasses.dataclass(frozen=True)
class _Shape:
    """One device's share of the design, and the estimated seconds of the work on it."""

    m: int
    n: int
    entries: int
    sparse: bool
    itemsize: int

    @property
    def reading(self) -> float:
        """A step's cost whatever its lanes."""
        per_entry = self.itemsize + 4 if self.sparse else 2 * self.itemsize
        return _STEP + self.entries * per_entry * _BYTE

    @property
    def lane(self) -> float:
        """What each lane adds to a step."""
        products = self.entries * (2 * _SPARSE_ENTRY if self.sparse else 4 * _FLOP)
        return (products + (self.m + 4 * self.n) * _MARGIN) * self.itemsize

    @property
    def gram_row(self) -> float:
        return 1.5 * self.n**2 * self.itemsize * _FLOP

    @property
    def factor(self) -> float:
        return 2 * _STEP + self.n**3 * self.itemsize * _FACTOR

    @property
    def rotation(self) -> float:
        return 6 * self.factor + self.n**2 * 60e-9

    def sample(self, groups: int) -> int:
        """Enough rows for a fair Hessian, and more while they cost less than a lane's step."""
        rows = int(max(2.5 * self.n, self.lane / self.gram_row, 1024)) // 128 * 128
        # Exact Hessians save steps, which outweighs a sample's saving while they are this cheap.
        cheap = groups * self.m * self.gram_row < 10 * _STEP
        return 0 if self.sparse or cheap or 2 * rows > self.m else rows

    def build(self, sample: int) -> float:
        """A new full Hessian, factorised."""
        gram = self.n * self.lane if self.sparse else (sample or self.m) * self.gram_row
        return gram + self.factor + self.m * 10e-9


def row_space_pays(rows: int, columns: int, entries: int, itemsize: int, lanes: int) -> bool:
    """For a wide sparse matrix. Dense steps run in wider waves, which start farther off."""
    sparse = _Shape(rows, columns, entries, True, itemsize)
    dense = _Shape(rows, rows, rows**2, False, 8)
    setup = rows * entries * 16 * _SPARSE_ENTRY + dense.factor
    small = rows <= 3072  # so that a few dense squares stay well under a gigabyte
    return small and setup + 18 * lanes * dense.lane < 10 * lanes * sparse.lane


def plan_for(
    design: Design, family: Family, method: str, folds: int, lams: int, outputs: int, care: int = 0
) -> Plan:
    """`care` of 1 asks for full Hessians whatever they cost, and 2 for ones from all rows."""
    devices, itemsize = design.layout.devices, design.dtype.itemsize
    height, entries = design.height // devices, design.matrix.size // devices
    shape = _Shape(height, design.width, entries, design.sparse, itemsize)
    room = design.layout.block_bytes // itemsize
    # Rounded, so that grids of similar length share compiled code.
    lams = 1 << (lams.bit_length() - 1)
    return _plan(shape, room, design.layout.cores, family, method, folds, lams, outputs, care)


def for_one_stream(design: Design, plan: Plan) -> Design:
    """With a block on most cores, chunks so small that XLA leaves each to one core."""
    crowded = plan.streams > 1 and 2 * plan.streams > design.layout.cores
    small = max(1 << 17, 128 * design.width * design.dtype.itemsize)
    return design.in_chunks_of(min(design.layout.chunk_bytes, small)) if crowded else design


def _split(folds: int, outputs: int, cores: int) -> tuple[int, int]:
    """Into how many streams to deal the folds, and the outputs. Equal blocks need padding."""

    def duration(split: tuple[int, int]) -> float:
        share = -(-folds // split[0]) * -(-outputs // split[1])
        # With cores to spare, XLA's own threads get a little out of them.
        return share / (cores // math.prod(split)) ** 0.5

    splits = [
        (by_fold, by_output)
        for by_fold in range(1, min(folds, cores) + 1)
        for by_output in range(1, min(outputs, cores // by_fold) + 1)
    ]
    return min(splits, key=duration)


@functools.lru_cache(maxsize=256)
def _plan(
    shape: _Shape,
    room: int,
    cores: int,
    family: Family,
    method: str,
    folds: int,
    lams: int,
    outputs: int,
    care: int,
) -> Plan:
    """`room` is how many numbers a block may hold."""
    m, n = shape.m, shape.n
    sample = 0 if care > 1 else shape.sample(folds * outputs)
    sharing = lams * (outputs if family.quadratic else 1)
    worth = 25 * sharing**0.75 * (shape.lane + shape.reading / (folds * outputs))
    dense = n <= LARGEST_FACTOR and (care > 0 or shape.build(sample) < max(worth, 2e-3))

    # A group is the lanes that share a Hessian, which comes with a curvature for every row.
    group_size = m + dense * n**2
    pooled = family.quadratic or (family.coupled and outputs * group_size > room)
    lane_size = (
        16 * n
        + 4 * m * shape.sparse
        + _stock_size(shape, method, dense, outputs if family.coupled else 1)
    )
    # XLA's own threads do well on wide products, and Python's would only wait on tiny steps.
    serial = not shape.sparse and (dense or n < 256)
    useful = serial and folds * outputs * shape.lane > _STEP
    separate = 1 if family.coupled or pooled else outputs
    by_fold, by_output = _split(folds, separate, cores if useful else 1)
    streams = by_fold * by_output
    folds, outputs, room = -(-folds // by_fold), -(-outputs // by_output), room // streams
    if not family.coupled:
        outputs = even_block(outputs, room // (lane_size + (m if pooled else group_size)))
    hessians = 1 if pooled else outputs
    folds = even_block(folds, min(32, room // (outputs * lane_size + hessians * group_size)))

    # Enough lanes to hide the cost of reading X, in waves narrow enough to start well.
    lanes = 1 if shape.sparse else max(3 * shape.reading / shape.lane, 18)
    lanes = min(lanes / streams, room // lane_size)
    width = max(round(min(lanes / (folds * outputs), lams // 4, 16)), 1)

    groups = folds * hessians
    step = shape.reading + folds * width * outputs * shape.lane
    step += dense * groups * 2 * n**2 * shape.itemsize * _BYTE
    exact = dense and lams > 1 and (family.quadratic or groups * shape.rotation < 2 * step)
    patience = max(round(1.2 * groups * shape.build(sample) / step), 4 if dense else 50)
    return Plan(
        family, method, folds, width, outputs, dense, pooled, exact, sample, patience, step, streams
    )


def _stock_size(shape: _Shape, method: str, dense: bool, outputs: int) -> int:
    """With `minimize`, each lane has its own margins and basis, and in BFGS an inverse Hessian."""
    if method == "auto":
        return 0
    unknowns = shape.n * outputs
    if method == "bfgs" and unknowns > LARGEST_FACTOR:
        raise ValueError(
            f"method='bfgs' keeps a square matrix of a fit's {unknowns:,} coefficients, and takes "
            f"at most {LARGEST_FACTOR:,}; use 'auto' or 'lbfgs'"
        )
    inverse = 4 * shape.n * unknowns if method == "bfgs" else 0
    return 32 * shape.n + 4 * shape.m + dense * shape.n**2 + inverse
