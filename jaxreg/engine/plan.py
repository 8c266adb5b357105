"""How to solve a job of a given shape: the block sizes, and what kind of preconditioner pays."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

from jaxreg.engine.design import Design, Layout
from jaxreg.engine.estimates import CPU, Shape
from jaxreg.engine.sharding import default_device
from jaxreg.engine.streams import own_cores, streams_for
from jaxreg.objective.families import Array, Family

_STREAMED_BYTES = 1 << 25
"""The largest X that gets streams. While they hold all of XLA's threads, the parts of products that
it queues pin memory: up to about 15 times X, and without end if no Hessian is ever factorised."""
_COARSE_WIDTH = 192
"""Narrower Hessians cost too little for float32 to repay the risk of compiling both kinds."""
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
    coarse: bool
    """Whether a float64 job has float32 Hessians. A lane that they may mislead stalls at once."""
    sample: int
    """Rows a device draws for a Hessian; 0 for all."""
    patience: int
    """Steps after which new full Hessians would have paid for themselves."""
    step_seconds: float
    """On a CPU, so that the digits that a small job gets do not depend on the device."""
    streams: int
    """Blocks that run side by side."""
    crowded: bool
    """Whether they take most of the cores, and leave XLA's own threads none."""

    @property
    def fits(self) -> int:
        """Folds × λ × outputs of one wave."""
        return self.folds * self.width * self.outputs

    @property
    def faithful(self) -> bool:
        """Whether a fresh preconditioner is close to the true Hessian."""
        return self.dense and not (self.pooled and self.family.coupled)

    @property
    def path_steps(self) -> int:
        """Steps that cost as much as the full Hessians of a whole path."""
        return round(2.5 * self.patience)

    def trial_steps(self, max_iter: Array, resumes: bool) -> Array:
        """How long a wave tries a diagonal: less if full Hessians can resume where it stops."""
        most = self.patience if resumes else self.path_steps
        return (max_iter // 2).clip(self.patience, most).clip(max=max_iter)


def layout_for(block_bytes: int | None, mesh: Any = None, axes: tuple[str, ...] = ()) -> Layout:
    """Size blocks from the device's memory; on a CPU, size chunks of rows for its cache."""
    device = default_device()
    # Asked of a CPU too: it makes JAX release the last call's working copy before the next is made.
    memory = device.memory_stats() or {}
    if device.platform != "cpu":
        # Some of JAX's allocators keep no account.
        block_bytes = block_bytes or (memory.get("bytes_limit") or 1 << 33) // 8
        return Layout(block_bytes, block_bytes // 16, mesh, axes, on_cpu=False)
    block_bytes = block_bytes or 1 << 28
    return Layout(block_bytes, min(block_bytes // 16, 1 << 21), mesh, axes)


def cores_for(layout: Layout) -> int:
    """How many cores the host may run blocks on."""
    return own_cores() if layout.on_one_cpu else 1


def even_block(count: int, most: int) -> int:
    """The size that splits `count` into the fewest equal blocks of at most `most`."""
    return -(-count // -(-count // max(most, 1)))


def plan_for(
    design: Design,
    family: Family,
    method: str,
    folds: int,
    lams: int,
    outputs: int,
    care: int = 0,
    cores: int = 1,
    may_retry: bool = False,
) -> Plan:
    """`care` of 1 asks for full Hessians whatever they cost, and 2 for ones from all rows.

    With `may_retry`, the caller redoes a wave in which coarse Hessians fail.
    """
    shape = design.share(design.layout.devices)
    suits = design.layout.on_one_cpu and not shape.sparse and shape.n >= _COARSE_WIDTH
    # A quadratic loss has no natural scale, so its gradients could underflow.
    if may_retry and suits and care < 2 and method == "auto" and not family.quadratic:
        shape = dataclasses.replace(shape, coarse=shape.itemsize == 8)
    room = design.layout.block_bytes // shape.itemsize
    # Rounded, so that grids of similar length share compiled code.
    lams = 1 << (lams.bit_length() - 1)
    return _plan(shape, room, cores, family, method, folds, lams, outputs, care)


def steps_before_closed_form(
    design: Design, plan: Plan, tol: float, folds: int, lams: int, outputs: int
) -> int:
    """How many steps a wave of sparse ridge may take; 0 if iterating is not worth a try."""
    shape = design.share()
    seconds = shape.sparse_closed_form(folds, lams)
    waves = folds * lams * outputs / plan.fits
    steps = int(seconds / (waves * shape.step(plan.fits, 0)))
    # Even easy data takes a step or two for each digit of the cost.
    least = max(20, -1.5 * math.log10(tol))
    return 0 if plan.dense or steps < least or seconds < 0.02 else steps


def for_one_stream(design: Design, plan: Plan) -> Design:
    """With a block on most cores, chunks that fit one core's cache."""
    if not plan.crowded:
        return design
    chunk = max(1 << 17, 128 * design.width * design.dtype.itemsize)
    return design.in_chunks_of(min(design.layout.chunk_bytes, chunk))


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
    shape: Shape,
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
    sharing = lams * (outputs if family.quadratic else 1)
    worth = 25 * sharing**0.75 * (shape.lane + shape.reading / (folds * outputs))
    # Easy data repays no Hessian, so coarse ones only shorten the diagonal's trial.
    fine = dataclasses.replace(shape, coarse=False)
    dense = n <= LARGEST_FACTOR and (care > 0 or fine.cheapest_build < max(worth, 2e-3))

    # A group is the lanes that share a Hessian, which comes with a curvature for every row.
    group_size = m + dense * n**2
    pooled = family.quadratic or (family.coupled and outputs * group_size > room)
    lane_size = (
        16 * n
        + 4 * m * shape.sparse
        + _stock_size(shape, method, dense, outputs if family.coupled else 1)
    )
    streamed = dense and not shape.sparse and shape.entries * shape.itemsize <= _STREAMED_BYTES
    # Python's threads would only wait on tiny steps.
    wanted = 1 + int(folds * outputs * shape.lane / shape.rates.step) if streamed else 1
    smallest = (outputs if family.coupled else 1) * (lane_size + group_size) + 6 * dense * n**2
    separate = 1 if family.coupled or pooled else outputs
    by_fold, by_output = _split(folds, separate, streams_for(min(wanted, room // smallest), cores))
    streams = by_fold * by_output
    folds, outputs, room = -(-folds // by_fold), -(-outputs // by_output), room // streams
    if not family.coupled:
        outputs = even_block(outputs, room // (lane_size + (m if pooled else group_size)))
    hessians = 1 if pooled else outputs
    folds = even_block(folds, min(32, room // (outputs * lane_size + hessians * group_size)))

    # Enough lanes to hide the cost of reading X, in waves narrow enough to start well.
    lanes = 1 if shape.sparse else max(3 * shape.reading / shape.lane / streams, 16)
    lanes = min(lanes, room // lane_size)
    width = max(round(min(lanes / (folds * outputs), lams // 4, 16)), 1)

    groups = folds * hessians
    work = folds * width * outputs, dense * groups
    step = shape.step(*work)
    sample = 0 if care > 1 else shape.sample(step / groups)
    exact = dense and lams > 1 and (family.quadratic or groups * shape.rotation < 2 * step)
    patience = max(round(1.2 * groups * shape.build(sample) / step), 4 if dense else 50)
    hessian = dense, pooled, exact, dense and shape.coarse, sample, patience
    crowded = streams > max(cores // 2, 1)
    cpu_step = dataclasses.replace(fine, rates=CPU).step(*work)
    return Plan(family, method, folds, width, outputs, *hessian, cpu_step, streams, crowded)


def _stock_size(shape: Shape, method: str, dense: bool, outputs: int) -> int:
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
