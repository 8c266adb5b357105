"""Ridge predictions at many λ for the price of a few.

The filters 1 / (d + λ) of neighbouring eigenvalues d are nearly proportional. So within a group of
neighbours a few shapes span the filters of every λ, and only those need a product with the rows.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np

from jaxreg.engine.spectrum import Spectrum
from jaxreg.objective.families import Array

_GROUP = 128
"""Directions in a group. Products over fewer lose more speed than their lower rank saves."""
_SVD = 1000
"""Times width·λ²: what finding the shapes costs, in multiplications of a matrix product."""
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


def compress(spectrum: Spectrum, lams: np.ndarray, predictions: int) -> Terms | None:
    """None if it would not pay for this many predictions per λ, or the slots do not suffice."""
    width, dtype = spectrum.data.shape[-1], spectrum.data.dtype
    tol = 16 * float(np.finfo(dtype).eps)
    # The sizes depend on shapes alone, so that other data and λ values compile nothing. The rank
    # suits the bulk of a usual spectrum, and the groups at its ends take the spare slots.
    groups = -(-width // _GROUP)
    slots, size = groups + 6, -(-width // groups)
    rank = math.ceil(0.5 - math.log(tol) / math.log(6.4 * groups))
    saving = len(lams) * width - 1.3 * slots * rank * (size + len(lams))
    if saving * predictions < _SVD * width * len(lams) ** 2:
        return None
    data, penalty = (np.asarray(a, np.float64) for a in (spectrum.data, spectrum.penalty))
    precise = spectrum._replace(data=data, penalty=penalty)
    filters = precise.filters(lams[:, None])[0, :, 0]
    if not (filters > 0).all():
        return None

    directions, used = np.zeros((slots, size), np.int32), 0
    shapes, mix = np.zeros((slots * rank, size), dtype), np.zeros((len(lams), slots * rank), dtype)
    for whole in np.array_split(np.arange(width), groups):
        for group, left, right in _factors(filters, whole, tol):
            span = slice(used * rank, used * rank + len(right))
            if span.stop > len(shapes):
                return None
            mix[:, span], shapes[span, : len(group)] = left, right
            directions[used:, : len(group)] = group
            used = -(-span.stop // rank)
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
