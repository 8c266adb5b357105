"""The estimated seconds of the engine's work, from shapes alone.

The rates were measured on two x86 cores. Only their ratios matter, and a wrong guess costs time,
never accuracy.
"""

import dataclasses
import math

_FLOP = 1 / 1400e9
"""Seconds per flop of a matrix product, per byte of the dtype."""
_BYTE = 1 / 50e9
_MARGIN = 0.3e-9
"""The loss and its slope at one margin, per byte of the dtype."""
_SPARSE_ENTRY = 0.025e-9
_FACTOR = 1.6e-12
"""Times n³: a Cholesky factor and its inverse, per byte of the dtype."""
STEP = 40e-6
"""The fixed cost of a step or a factorisation."""


@dataclasses.dataclass(frozen=True)
class Shape:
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
        return STEP + self.entries * per_entry * _BYTE

    @property
    def lane(self) -> float:
        """What each lane adds to a step."""
        products = self.entries * (2 * _SPARSE_ENTRY if self.sparse else 4 * _FLOP)
        return (products + (self.m + 4 * self.n) * _MARGIN) * self.itemsize

    @property
    def gram_row(self) -> float:
        return (1.5 * self.n * _FLOP + 4 * _BYTE) * self.n * self.itemsize

    @property
    def factor(self) -> float:
        return 2 * STEP + self.n**3 * self.itemsize * _FACTOR

    @property
    def rotation(self) -> float:
        return 6 * self.factor + self.n**2 * 60e-9

    def applying(self, groups: int) -> float:
        """What this many full preconditioners add to a step."""
        return groups * 2 * self.n**2 * self.itemsize * _BYTE

    def sample(self, step: float) -> int:
        """How many rows to draw for a Hessian that serves steps this long; 0 for all."""

        def wave(rows: int) -> float:
            # A step leaves about n / rows of the gap, and more as the Hessian grows stale.
            steps = 3 * self.itemsize / -math.log(0.01 + (self.n / rows if rows else 0))
            drawing = 5 * STEP if rows else 0
            return steps * step + 2 * (self.build(rows) + drawing)

        least = int(max(2.5 * self.n, 1024)) // 128 * 128
        sizes = [least * halves // 2 for halves in (2, 3, 4, 6, 8, 12, 16, 24, 32, 64)]
        sizes = [size for size in sizes if 2 * size <= self.m and not self.sparse]
        return min([0, *sizes], key=wave)

    def build(self, sample: int) -> float:
        """A new full Hessian, factorised."""
        gram = self.n * self.lane if self.sparse else (sample or self.m) * self.gram_row
        return gram + self.factor + self.m * 10e-9

    @property
    def cheapest_build(self) -> float:
        return self.build(self.sample(step=0))


def row_space_pays(rows: int, columns: int, entries: int, itemsize: int, lanes: int) -> bool:
    """For a wide sparse matrix. Dense steps run in wider waves, which start farther off."""
    sparse = Shape(rows, columns, entries, True, itemsize)
    dense = Shape(rows, rows, rows**2, False, 8)
    setup = rows * entries * 16 * _SPARSE_ENTRY + dense.factor
    small = rows <= 3072  # so that a few dense squares stay well under a gigabyte
    return small and setup + 18 * lanes * dense.lane < 10 * lanes * sparse.lane
