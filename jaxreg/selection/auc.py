"""The area under the ROC curve, for many rankings of the same rows at once."""

import numpy as np


def area_under_curve(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The chance that a positive row outranks a negative one, with ties counting half.

    `scores` is (..., rows). The result is NaN where either class has no weight.
    """
    for_positive, for_negative = weights * positive, weights * (1 - positive)
    if not (for_positive.any() and for_negative.any()):
        return np.full(scores.shape[:-1], np.nan)
    order = scores.argsort(-1)
    ranked = np.take_along_axis(scores, order, -1)
    beaten = (for_negative / for_negative.sum())[order].cumsum(-1)
    tied = ranked[..., 1:] == ranked[..., :-1]
    if tied.any():
        # Each row of a run of ties beats the mean of what lies below the run and through its end.
        below = np.zeros_like(beaten)
        below[..., 1:] = np.maximum.accumulate(np.where(tied, 0, beaten[..., :-1]), -1)
        beaten[..., :-1][tied] = np.inf
        beaten = (below + np.minimum.accumulate(beaten[..., ::-1], -1)[..., ::-1]) / 2
    areas = np.vecdot((for_positive / for_positive.sum())[order], beaten)
    return np.where(np.isnan(ranked[..., -1]), np.nan, np.minimum(areas, 1))
