"""How to solve a job of a given shape: the block sizes, and what kind of preconditioner pays.

Choices compare estimated seconds. The rates were measured on two x86 cores; only their ratios
matter, and a wrong guess costs time, never accuracy.
"""

import functools
import os
from typing import Any, NamedTuple

import jax

from jaxreg.engine.design import Design, Layout
from jaxreg.objective.families import Family

_FLOP = 1 / 1400e9
"""Seconds per flop of a matrix product, per byte of the dtype."""
_BYTE = 1 / 50e9
_MARGIN = 0.3e-9
"""The loss and its slope at one margin, per byte of the dtype."""
_SPARSE_ENTRY = 0.025e-9
_FACTOR = 2.5e-12
"""Times n³: a Cholesky factor and its inverse, per byte of the dtype."""
_STEP = 40e-6
"""The fixed cost of a step or a factorisation."""
LARGEST_FACTOR = 8192
"""The side of the largest matrix that is ever factorised."""
T=lambda k,d: type(d)(os.environ.get(k,d))


class Plan(NamedTuple):
    """Everything that the compiled code of a wave depends on, besides the design's shape."""

    family: Family
    method: str
    folds: int
    width: int
    """λ values in a wave."""
    outputs: int
    stride: int
    dense: bool
    """Whether Hessians are full matrices or diagonals."""
    pooled: bool
    """Whether all outputs of a fold share one Hessian."""
    exact: bool
    """Whether a Hessian is diagonalised, so that it serves every λ exactly."""
    sample: int
    """Rows a device draws for a Hessian; 0 for all."""
    patience: int
    """Steps after which a new Hessian would have paid for itself."""
    step_seconds: float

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
        return Layout(block_bytes, block_bytes // 64, mesh, axes)
    block_bytes = block_bytes or 1 << 28
    return Layout(block_bytes, min(block_bytes // 64, 1 << T("CH",19)), mesh, axes)


def even_block(count: int, most: int) -> int:
    """The size that splits `count` into the fewest equal blocks of at most `most`."""
    return -(-count // -(-count // max(most, 1)))


def plan_for(
    design: Design, family: Family, method: str, folds: int, lams: int, outputs: int, thorough: bool = False
) -> Plan:
    """`thorough` asks for full Hessians from all rows, whatever they cost."""
    layout, devices = design.layout, design.layout.devices
    shape = design.height // devices, design.width, design.matrix.size // devices
    job = folds, 1 << (max(lams, 1).bit_length() - 1), outputs
    return _plan(family, method, *shape, design.sparse, design.dtype.itemsize, layout[:2], *job, thorough)


@functools.lru_cache(maxsize=256)
def _plan(
    family: Family,
    method: str,
    m: int,
    n: int,
    entries: int,
    sparse: bool,
    size: int,
    limits: tuple[int, int],
    folds: int,
    lams: int,
    outputs: int,
    thorough: bool,
) -> Plan:
    block_bytes, chunk_size = limits
    room = block_bytes // size
    lane_seconds = entries * size * (2 * _SPARSE_ENTRY if sparse else 4 * _FLOP)
    lane_seconds += (m + 4 * n) * size * _MARGIN
    pass_seconds = _STEP + entries * (size + 4 if sparse else 2 * size) * _BYTE

    fill = entries / (m * n) if sparse else 1
    # At least enough rows for a fair estimate, and more while they cost less than a few steps.
    affordable = T("SM",0.6) * lane_seconds / (1.5 * n**2 * size * _FLOP)
    sample = int(max(T("S",2.6) * n, affordable, 1024)) // 128 * 128
    sample = 0 if thorough or sparse or 2 * sample > m else sample
    gram_seconds = n * lane_seconds if sparse else 1.5 * (sample or m) * n**2 * size * _FLOP
    factor_seconds = 2 * _STEP + n**3 * size * _FACTOR
    build_seconds = gram_seconds + factor_seconds + m * 10e-9
    sharing = lams * (outputs if family.quadratic else 1)
    budget = T("DB",25) * sharing**0.75 * (lane_seconds + pass_seconds / (folds * outputs))
    dense = n <= LARGEST_FACTOR and (thorough or build_seconds < max(budget, 2e-3))

    # Per (fold, output): its curvature on every row, its Hessian, and its lanes' state.
    group_size = m + dense * n**2
    pooled = family.quadratic or (family.coupled and outputs > 1 and outputs * group_size > room)
    lane_size = 16 * n + 4 * m * sparse
    if method != "auto":
        # Each lane gets its own margins and basis, and for BFGS its own inverse Hessian.
        unknowns = n * (outputs if family.coupled else 1)
        lane_size += 32 * n + 4 * m + dense * n**2 + (method == "bfgs") * 4 * n * unknowns
        if method == "bfgs" and unknowns > LARGEST_FACTOR:
            raise ValueError(
                f"method='bfgs' keeps a square matrix of a fit's {unknowns:,} coefficients, and "
                f"takes at most {LARGEST_FACTOR:,}; use 'auto' or 'lbfgs'"
            )
    if not family.coupled:
        outputs = even_block(outputs, room // (lane_size + (m if pooled else group_size)))
    folds = even_block(folds, min(32, room // (outputs * lane_size + (1 if pooled else outputs) * group_size)))

    # Enough lanes to hide the cost of reading X, but few enough waves apart to start well.
    wanted = 1 if sparse else max(T("WL",4.0) * pass_seconds / lane_seconds, 24)
    width = min(wanted / (folds * outputs), lams // 4, room // (folds * outputs * lane_size), 16)
    width = T("W",max(round(width), 1))

    groups = folds * (1 if pooled else outputs)
    step_seconds = pass_seconds + folds * width * outputs * lane_seconds
    step_seconds += dense * groups * 2 * n**2 * size * _BYTE
    rotation_seconds = 4 * factor_seconds + n**2 * 60e-9
    exact = dense and lams > 1 and (family.quadratic or groups * rotation_seconds < T("EX",0.5) * step_seconds)
    patience = max(round(T("P",1.0) * groups * build_seconds / step_seconds), 3) if dense else 100
    return Plan(
        family, method, folds, width, outputs, T("ST",1), dense, pooled, exact, sample, patience, step_seconds
    )
