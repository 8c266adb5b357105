"""Dealing rows, or whole groups of rows, into shuffled folds that share each class evenly."""

import numpy as np

_BUNDLES = 1024


def deal_rows(strata: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """A fold per row. Fold sizes differ by at most one, in all and within each stratum."""
    order = rng.permutation(len(strata))
    narrow = strata.astype(np.min_scalar_type(strata.max()))  # for a radix sort
    folds = np.empty(len(strata), np.intp)
    folds[order[narrow[order].argsort(kind="stable")]] = np.arange(len(strata)) % count
    return folds


def deal_groups(
    group: np.ndarray, strata: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """A fold per group: each in turn, largest first, joins the fold that lacks its classes most."""
    totals = np.bincount(strata)
    groups = int(group.max()) + 1
    # Many groups are first dealt into bundles by their rarest class, to keep the loop short.
    bundles = min(groups, max(_BUNDLES, count))
    rarest = np.full(groups, len(strata))
    np.minimum.at(rarest, group, totals[strata])
    bundle = deal_rows(rarest, bundles, rng)

    cells = np.bincount(bundle[group] * len(totals) + strata, minlength=bundles * len(totals))
    shares = cells.reshape(bundles, -1) / np.maximum(totals, 1)
    sizes = np.bincount(bundle[group])
    held, filled = np.zeros((count, len(totals))), np.zeros(count)
    folds = np.empty(bundles, np.intp)
    for b in np.argsort(-shares.max(1), kind="stable"):
        folds[b] = fold = np.lexsort((filled, held @ shares[b]))[0]
        held[fold] += shares[b]
        filled[fold] += sizes[b]
    return folds[bundle]
