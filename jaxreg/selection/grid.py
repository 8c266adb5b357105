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


def separates(family: Family, costs: np.ndarray) -> bool:
    """Whether fits with these costs part the classes, so that log loss may fall without end."""
    return family.classifies and bool((costs < _SEPARATED).all())


def extension(lams: np.ndarray, scores: np.ndarray, greater_is_better: bool) -> np.ndarray:
    """More λ, descending, beyond an end of a descending grid at which the score still improves."""
    best = np.atleast_1d(best_index(lams, scores, greater_is_better))
    scores = scores.reshape(len(lams), -1)
    ratios = (lams[0] / lams[1]) ** np.arange(1, _EXTENSION + 1)
    for end, inner, beyond in ((-1, -2, lams[-1] / ratios), (0, 1, lams[0] * ratios[::-1])):
        gain = np.abs(scores[end] - scores[inner])
        if ((best == end % len(lams)) & (gain > _WORTHWHILE * np.abs(scores[end]))).any():
            return beyond
    return np.zeros(0)
