"""The estimated seconds of the engine's work, from shapes alone.

Only the ratios of the rates matter, and a wrong guess costs time, never accuracy.
"""

import dataclasses
import math
from typing import NamedTuple

WIDE = 1.25
"""With more columns a row than this, the row space is the cheaper one."""


class Rates(NamedTuple):
    """Seconds on one kind of device. The first five are per byte of the dtype."""

    flop: float
    """Of a matrix product."""
    byte: float
    margin: float
    """The loss and its slope at one margin."""
    sparse_entry: float
    factor: float
    """Times n³: a Cholesky factor and its inverse."""
    pivot: float
    """Times n: their wait for each column in turn."""
    rotation: float
    """Times n²: what eigenvectors cost beyond six such factors."""
    row: float
    """What each row adds to a new Hessian, sampled or not."""
    step: float
    """The fixed cost of a step or a factorisation."""


CPU = Rates(1 / 1400e9, 1 / 50e9, 0.3e-9, 0.025e-9, 1.6e-12, 0, 60e-9, 10e-9, 40e-6)
"""Measured on two x86 cores."""
ACCELERATOR = Rates(1 / 160e12, 1 / 2500e9, 2e-12, 0.5e-12, 1e-14, 1e-6, 10e-9, 0.1e-9, 200e-6)
"""For an NVIDIA H100. Products, factors and rotations were timed; the rest are estimates."""


@dataclasses.dataclass(frozen=True)
class Shape:
    """One device's share of the design, and the estimated seconds of the work on it."""

    m: int
    n: int
    entries: int
    sparse: bool
    itemsize: int
    rates: Rates
    coarse: bool = False
    """Whether full Hessians are in float32, although the design is not."""

    @property
    def hessian_itemsize(self) -> int:
        return 4 if self.coarse else self.itemsize

    @property
    def reading(self) -> float:
        """A step's cost whatever its lanes."""
        per_entry = self.itemsize + 4 if self.sparse else 2 * self.itemsize
        return self.rates.step + self.entries * per_entry * self.rates.byte

    @property
    def lane(self) -> float:
        """What each lane adds to a step."""
        products = self.entries * (
            2 * self.rates.sparse_entry if self.sparse else 4 * self.rates.flop
        )
        return (products + (self.m + 4 * self.n) * self.rates.margin) * self.itemsize

    @property
    def gram_row(self) -> float:
        products = 1.5 * self.n * self.rates.flop * self.hessian_itemsize
        return (products + 4 * self.rates.byte * self.itemsize) * self.n

    @property
    def sparse_gram(self) -> float:
        """AᵀA of a sparse matrix, which takes a lane for each column."""
        return self.n * self.lane

    def dense_rows_pay(self, rows: int) -> bool:
        """Whether AᵀA of this many dense rows costs less than that of the whole sparse matrix."""
        return rows * self.gram_row < self.sparse_gram

    @property
    def factor(self) -> float:
        arithmetic = self.n**3 * self.hessian_itemsize * self.rates.factor
        return 2 * self.rates.step + self.n * self.rates.pivot + arithmetic

    @property
    def rotation(self) -> float:
        return 6 * self.factor + self.n**2 * self.rates.rotation

    @property
    def row_space(self) -> "Shape":
        """The square matrix that stands for a wide one."""
        return Shape(self.m, self.m, self.m**2, False, 8, self.rates)

    @property
    def sparse_reduction(self) -> float:
        """Finding that matrix."""
        return self.m * self.entries * 16 * self.rates.sparse_entry + self.row_space.factor

    def sparse_closed_form(self, folds: int, lams: int) -> float:
        """Ridge by factorising each fold, in the row space if that is smaller."""
        if self.n > WIDE * self.m:
            dense = self.row_space
            setup = self.sparse_reduction + dense.m * dense.gram_row
        else:
            dense, setup = self, 2 * min(self.sparse_gram, self.m * self.gram_row)
        return setup + folds * (dense.factor + (lams > 1) * dense.rotation)

    def step(self, lanes: int, groups: int) -> float:
        """With this many lanes and full preconditioners."""
        applying = groups * 2 * self.n**2 * self.hessian_itemsize * self.rates.byte
        return self.reading + lanes * self.lane + applying

    def sample(self, step: float) -> int:
        """How many rows to draw for a Hessian that serves steps this long; 0 for all."""

        def wave(rows: int) -> float:
            # A step leaves about n / rows of the gap, and more as the Hessian grows stale.
            steps = 3 * self.itemsize / -math.log(0.01 + (self.n / rows if rows else 0))
            drawing = 5 * self.rates.step if rows else 0
            return steps * step + 2 * (self.build(rows) + drawing)

        least = int(max(2.5 * self.n, 1024)) // 128 * 128
        sizes = [least * halves // 2 for halves in (2, 3, 4, 6, 8, 12, 16, 24, 32, 64)]
        sizes = [size for size in sizes if 2 * size <= self.m and not self.sparse]
        return min([0, *sizes], key=wave)

    def build(self, sample: int) -> float:
        """A new full Hessian, factorised."""
        gram = self.sparse_gram if self.sparse else (sample or self.m) * self.gram_row
        return gram + self.factor + self.m * self.rates.row

    @property
    def cheapest_build(self) -> float:
        return self.build(self.sample(step=0))


def row_space_pays(sparse: Shape, lanes: int) -> bool:
    """For a wide sparse matrix. Dense steps run in wider waves, which start farther off."""
    small = sparse.m <= 3072  # so that a few dense squares stay well under a gigabyte
    reduced = sparse.sparse_reduction + 18 * lanes * sparse.row_space.lane
    return small and reduced < 10 * lanes * sparse.lane


def float64_sums_pay(m: int, n: int, outputs: int, lanes: int) -> bool:
    """Whether ridge's sums in float64 cost less than in float32 with a pass to refine each lane."""
    sums, factor = m * n * (n + 2 * outputs), n**3 * (10 if lanes > outputs else 1)
    return sums + factor + 10 * n**2 * lanes < m * n * (64 + 5 * lanes)
