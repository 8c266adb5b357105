"""The order in which a path of λ is solved, and where each fit starts."""

import functools
from typing import NamedTuple

import numpy as np

from jaxreg.objective.families import Array
from jaxreg.solvers.solution import Status

_NEIGHBOURS = 12
_LEAST_STEPS = 30
"""A wave may cost as much as this many cheap steps with any preconditioner."""
GROWTH = 1.3
"""With a diagonal, a wave typically takes this many times the steps of the one before."""
_REACH = 6.0
"""The distance in log λ over which coefficients stay predictable."""


class Waves(NamedTuple):
    """Positions in a descending grid, one row a wave."""

    members: np.ndarray
    """The last wave repeats a position to fill its row."""
    neighbours: np.ndarray
    """Positions solved before, the nearest first. The first wave's hold the null model."""


def stride_for(lams: np.ndarray, width: int) -> int:
    """On a fine grid, as many λ as keep a wave's members close enough to predict."""
    steps = -np.diff(np.log(lams[lams > 0]))
    return int(np.clip(min(0.85, 3.6 / width) / np.median(steps), 1, 4)) if steps.any() else 1


@functools.lru_cache(maxsize=64)
def schedule(count: int, width: int, stride: int = 1) -> Waves:
    """Solve every `stride`-th λ of a stretch, then those between, which start almost solved."""
    order: list[int] = []
    for first in range(0, count, width * stride):
        stretch = np.arange(min(first + width * stride, count) - 1, first - 1, -1)
        order.extend(np.concatenate([stretch[i::stride][::-1] for i in range(stride)]))
    if stride > 1 and order[0] and width > 1:
        # Nothing lies before the first λ to predict it from, so it joins the first wave.
        place = order.index(0)
        order[0], order[place] = 0, order[0]
    members = np.sort(np.array(order + order[-1:] * (-count % width)).reshape(-1, width))
    neighbours = np.zeros((len(members), _NEIGHBOURS + width), int)
    for wave in range(1, len(members)):
        solved = members[max(0, wave - 4 * _NEIGHBOURS) : wave].ravel()
        distance = np.abs(solved[:, None] - members[wave]).min(1)
        nearest = solved[np.argsort(distance, kind="stable")]
        neighbours[wave] = np.resize(nearest[: neighbours.shape[1]], neighbours.shape[1])
    # JAX ties a 64-bit NumPy array to the x64 mode that first used it, and these are cached.
    return Waves(members.astype(np.int32), neighbours.astype(np.int32))


def share_of_steps(steps: int, wave: int, waves: int, stride: int) -> int:
    """What a wave may take, where full Hessians for the whole path would cost `steps`.

    Those for the rest of it cost a little less. The waves that are left will need about twice as
    many as this one, except for those between solved λ.
    """
    rest = steps * (1 - 0.6 * wave / waves)
    return _LEAST_STEPS + int(rest / (1 + 2 * (waves - 1 - wave) / stride))


def start_weights(lams: Array, solved: Array, noise: float) -> Array:
    """Weights (..., λ, neighbours) that predict coefficients at `lams` from those at `solved`.

    This is kriging in log λ. Unlike a polynomial it copes with repeats and uneven grids, and does
    not amplify the `noise` (a relative variance) that the solved fits carry.
    """
    xp = lams.__array_namespace__()
    known = xp.log(xp.maximum(solved, 1e-30))
    wanted = xp.log(xp.maximum(lams, 1e-30))
    wanted = xp.clip(wanted, known.min(-1, keepdims=True) - 3, known.max(-1, keepdims=True))

    def covariance(a: Array, b: Array) -> Array:
        """Of the changes from the nearest solved λ."""
        a, b = (a - known[..., :1])[..., None], (b - known[..., :1])[..., None, :]
        return spread(a) + spread(b) - spread(a - b)

    def spread(distance: Array) -> Array:
        return xp.log1p((distance / _REACH) ** 2)

    identity = xp.eye(known.shape[-1], dtype=known.dtype)
    noise = xp.maximum(noise, max(500 * xp.finfo(known.dtype).eps, 1e-8))
    system = covariance(known, known) + noise * (identity + 1)
    weights = xp.linalg.solve(system, covariance(known, wanted)).mT
    return weights + (1 - weights.sum(-1, keepdims=True)) * identity[0]


def predict_starts(
    lams: np.ndarray, solved: np.ndarray, fits: np.ndarray, extent: np.ndarray, noise: float
) -> np.ndarray:
    """Coefficients (folds, λ, outputs, width) at `lams`, from the `fits` at `solved`.

    Below the Hessian's least eigenvalue a path levels off, which kriging in log λ would overshoot.
    In log(λ + about that eigenvalue) it goes on evenly.
    """
    last, places = (a[:3] for a in np.unique(solved, return_index=True))
    shift = _levelling(last, fits[:, places] * extent) if len(last) == 3 else 0
    mix = start_weights(lams + shift, solved + shift, noise)
    return np.einsum("wj,fjkn->fwkn", mix.astype(fits.dtype), fits)


def _levelling(lams: np.ndarray, fits: np.ndarray) -> float:
    """From the pole of a + b / (λ + pole) through three fits, at ascending λ."""
    near, far = np.sqrt((np.diff(fits, axis=1) ** 2).sum((0, 2, 3))) / np.diff(lams)
    pole = (far * lams[2] - near * lams[0]) / np.maximum(near - far, 1e-3 * far)
    # A path that is still even in log λ gives the middle λ. Too large a shift costs more than none.
    return pole / 2 - lams[1] if 2 * lams[1] < pole < np.inf else 0


def carry_no_optimum(status: Array) -> Array:
    """Along axis 1, a descending grid: classes that one λ lets separate, every smaller λ does.

    A later fit starts so far out that it has no gradient left to show it.
    """
    xp = status.__array_namespace__()
    seen = xp.cumsum(status == Status.NO_OPTIMUM, axis=1) > 0
    return xp.where(seen, int(Status.NO_OPTIMUM), status)
