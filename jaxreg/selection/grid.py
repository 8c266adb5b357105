"""The default grid of λ, and how it grows when the best value lies at an end."""

import numpy as np

from jaxreg.objective.families import Family
from jaxreg.selection.choice import best_index

_COUNT = 32
_EXTENSION = 8
_WORTHWHILE = 1e-5
"""The least relative gain between the last two λ that is worth more fits."""
_SEPARATED = 1e-6
"""A classifier's cost below which a smaller λ only steepens the same boundary."""


def default_grid(strengths: np.ndarray, rows: int, family: Family) -> np.ndarray:
    """From slopes near 0 down to nearly unpenalised ones, in equal ratios.

    `strengths` are the λ that would halve each column's slope under a squared loss.
    """
    strengths = strengths if len(strengths) else np.ones(1)
    curvature = 1 if family.quadratic else 0.25
    # The sum bounds the strongest direction. Wide data spreads it over `rows` directions.
    top = 100 * strengths.sum()
    if len(strengths) > rows:
        bottom = 1e-4 * max(np.median(strengths), strengths.sum() / rows)
    else:
        # A column in small units may be the one that matters.
        bottom = min(1e-4 * np.median(strengths), 0.1 * strengths.min())
    count = int(np.clip(2 * np.log10(top / bottom), _COUNT, 2 * _COUNT - 1))
    return curvature * np.geomspace(top, bottom, count)


def separated(family: Family, costs: np.ndarray) -> np.ndarray:
    """From costs (folds, outputs): which outputs' log loss may fall without end as λ does."""
    return family.classifies & (costs < _SEPARATED).all(0)


def extension(
    lams: np.ndarray, scores: np.ndarray, greater_is_better: bool, apart: np.ndarray
) -> np.ndarray:
    """More λ, descending, beyond an end of a descending grid at which the score still improves.

    Outputs that are `apart` at the smallest λ ask for no smaller one.
    """
    best = np.atleast_1d(best_index(lams, scores, greater_is_better))
    scores = scores.reshape(len(lams), -1)
    at_top = best == 0
    at_bottom = (best == len(lams) - 1) & ~(apart if len(best) > 1 else apart.all())
    ratios = (lams[0] / lams[1]) ** np.arange(1, _EXTENSION + 1)
    ends = (-1, -2, at_bottom, lams[-1] / ratios), (0, 1, at_top, lams[0] * ratios[::-1])
    for end, inner, wanting, beyond in ends:
        gain = np.abs(scores[end] - scores[inner])
        if (wanting & (gain > _WORTHWHILE * np.abs(scores[end]))).any():
            return beyond
    return np.zeros(0)
