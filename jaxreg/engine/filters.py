"""Ridge predictions at many λ for the price of a few.

The filters 1 / (d + λ) of neighbouring eigenvalues d are nearly proportional. So within a group of
neighbours a few shapes span the filters of every λ, and only those need a product with the rows.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np

from jaxreg.engine.estimates import CPU, Rates
from jaxreg.engine.spectrum import Spectrum
from jaxreg.engine.streams import without_blas_threads
from jaxreg.objective.families import Array

ROUNDING = 16
"""The error of a compressed filter, in units of the last digit."""
_GROUP = 128
"""Directions in a group. Products over fewer lose more speed than their lower rank saves."""
_SVD = 1000
"""Times width·λ²: what finding the shapes costs, in multiplications of a CPU's product."""
_MOST_SPREAD = 200
"""How much larger than a filter the terms that add up to it may be. Rounding grows by as much."""


class Terms(NamedTuple):
    """filters[l, directions[s]] = Σ mix[l, s, r]·shapes[s, r], over the slots s of a group."""

    directions: Array
    """(slots, group)."""
    shapes: Array
    """(slots, rank, group)."""
    mix: Array
    """(λ, slots, rank)."""


def compress(spectrum: Spectrum, lams: np.ndarray, predictions: int, rates: Rates) -> Terms | None:
    """None if it would not pay for this many predictions per λ, or cannot match the filters."""
    width, dtype = spectrum.data.shape[-1], spectrum.data.dtype
    tol = ROUNDING * float(np.finfo(dtype).eps)
    # Sizes come from a short list, so that other data and λ values seldom compile anything. The
    # rank suits the bulk of a narrow spectrum; its ends, and all of a wide one, take spare slots.
    groups = -(-width // _GROUP)
    size = -(-width // groups)
    rank = math.ceil(0.5 - math.log(tol) / math.log(6.4 * groups))

    def pays(slots: int) -> bool:
        saving = len(lams) * width - 1.3 * slots * rank * (size + len(lams))
        return saving * predictions * rates.flop >= _SVD * width * len(lams) ** 2 * CPU.flop

    choices = list(filter(pays, (each * groups + 6 for each in (1, 2, 3))))
    if not choices:
        return None
    data, penalty = (np.asarray(a, np.float64) for a in (spectrum.data, spectrum.penalty))
    precise = spectrum._replace(data=data, penalty=penalty)
    filters = precise.filters(lams[:, None])[0, :, 0]
    if not (filters > 0).all():
        return None

    wholes = np.array_split(np.arange(width), groups)
    with without_blas_threads():
        parts = [part for whole in wholes for part in _factors(filters, whole, tol)]
    starts = np.cumsum([0] + [-(-len(right) // rank) for _, _, right in parts])
    slots = next((slots for slots in choices if slots >= starts[-1]), None)
    if slots is None:
        return None
    directions = np.zeros((slots, size), np.int32)
    shapes, mix = np.zeros((slots * rank, size), dtype), np.zeros((len(lams), slots * rank), dtype)
    for (group, left, right), start in zip(parts, starts, strict=False):
        span = slice(start * rank, start * rank + len(right))
        mix[:, span], shapes[span, : len(group)] = left, right
        directions[start:, : len(group)] = group
    return Terms(directions, shapes.reshape(slots, rank, size), mix.reshape(-1, slots, rank))


def _factors(filters: np.ndarray, group: np.ndarray, tol: float) -> Iterator[tuple[Array, ...]]:
    """Parts of the group, each with the two thinnest factors that match its filters to `tol`."""
    own = filters[:, group]
    by_lam = own[:, [len(group) // 2]] / own[:, len(group) // 2].max()
    # Dividing by the filters at the λ nearest the middle eigenvalue leaves all entries near 1.
    by_direction = own[np.abs(np.log(2 * by_lam)).argmin()]
    scaled = own / by_lam / by_direction
    if scaled.max() <= _MOST_SPREAD * scaled.min():
        left, values, right = np.linalg.svd(scaled, full_matrices=False)
        rank = np.count_nonzero(values > tol * values[0])
        yield group, left[:, :rank] * values[:rank] * by_lam, right[:rank] * by_direction
        return
    fall = np.log(own.max(0) / own.min(0))
    steep = fall > (fall.max() + fall.min()) / 2
    for part in (steep, ~steep):
        yield from _factors(filters, group[part], tol)


def predictor(terms: Terms, rotated: jax.Array) -> Callable[[jax.Array], jax.Array]:
    """For rows in the spectrum's basis: from (targets, width) to margins (λ, targets, rows)."""
    # Fused, the steps below run a sixth slower.
    apart = jax.lax.optimization_barrier
    columns, mix = apart(rotated.T[terms.directions]), terms.mix.reshape(len(terms.mix), -1)

    def predict(projection: jax.Array) -> jax.Array:
        grouped = projection[:, terms.directions].swapaxes(0, 1)
        coefficients = apart(terms.shapes[:, :, None] * grouped[:, None])
        parts = apart(coefficients.reshape(len(columns), -1, columns.shape[1]) @ columns)
        return apart(mix @ parts.reshape(mix.shape[1], -1)).reshape(len(mix), len(projection), -1)

    return predict
