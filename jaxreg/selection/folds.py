"""Every form of `cv`, as the rows that each fold trains on and tests on."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxreg.selection.categories import encode, position, to_numpy
from jaxreg.selection.dealing import deal_groups, deal_rows

_FORMS = (
    "cv must be a number of folds, 'loo', a fold id per row, a boolean mask of validation rows, "
    "a splitter, or (train, test) pairs"
)


@dataclasses.dataclass(frozen=True, eq=False)
class Folds:
    rows: int
    tested: np.ndarray
    """The test rows of all folds, one fold after another."""
    bounds: np.ndarray
    """Fold f tests `tested[bounds[f] : bounds[f + 1]]`."""
    trained: dict[int, np.ndarray]
    """The training rows of the folds that do not simply train on all the others."""
    leave_one_out: bool
    """Whether the folds are the rows of positive weight, each alone and in order."""

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def test(self, fold: int) -> np.ndarray:
        return self.tested[self.bounds[fold] : self.bounds[fold + 1]]

    def train(self, fold: int) -> np.ndarray:
        """How many times the fold trains on each row."""
        if fold in self.trained:
            return np.bincount(self.trained[fold], minlength=self.rows).astype(np.float64)
        multiplicity = np.ones(self.rows)
        multiplicity[self.test(fold)] = 0
        return multiplicity


def make_folds(
    cv: Any,
    *,
    rows: int,
    labels: np.ndarray | None = None,
    groups: Any = None,
    sample_weight: np.ndarray | None = None,
    seed: int | None = 0,
    X: Any = None,
    y: Any = None,
) -> Folds:
    """Read `cv`. `labels` are class codes to stratify by; X and y are only for a splitter."""
    kept = np.ones(rows, bool) if sample_weight is None else sample_weight > 0
    names, group = (None, None) if groups is None else _encode_rows(groups, "groups", rows)
    if isinstance(cv, int | np.integer | str):
        return _from_ids(_assign(cv, kept, labels, group, seed), kept)
    if isinstance(cv, type) or getattr(cv, "shape", None) == ():
        raise ValueError(f"{_FORMS}; got {cv!r}")
    if type(cv).__name__ == "LeaveOneOut":  # Listing its splits would take rows² steps.
        folds = _from_ids(np.arange(rows), kept)
    elif hasattr(cv, "split"):
        X = np.empty((rows, 0)) if X is None else X
        y = labels if y is None else y
        folds = _from_pairs(cv.split(X, y, None if names is None else names[group]), kept)
    elif not isinstance(cv, Iterable):
        raise ValueError(f"{_FORMS}; got {cv!r}")
    else:
        cv = cv if hasattr(cv, "shape") else list(cv)
        if not len(cv):
            raise ValueError("cv has no folds; a generator of splits can be used only once")
        if not _is_sequence(next(iter(cv))):
            folds = _from_ids(_read_ids(cv, rows), kept)
        else:
            one_pair = len(cv) == 2 and not any(map(_is_sequence, cv[0][:1]))
            folds = _from_pairs([cv] if one_pair else cv, kept)
    if names is not None and group is not None:
        _refuse_split_groups(folds, names, group, kept)
    return folds


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or np.ndim(value) > 0


def _encode_rows(values: Any, name: str, rows: int) -> tuple[Any, np.ndarray]:
    array = to_numpy(values, name)
    if array.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"{name} must have one value for each of the {rows} rows; got shape {array.shape}"
        )
    return encode(array.ravel(), name)


def _assign(
    cv: Any, kept: np.ndarray, labels: np.ndarray | None, group: np.ndarray | None, seed: Any
) -> np.ndarray:
    """A fold id per row, dealt among the rows of positive weight as if the rest were not there."""
    if isinstance(cv, str) and cv != "loo":
        raise ValueError(f"{_FORMS}; got {cv!r}")
    if not (seed is None or (isinstance(seed, int | np.integer) and seed >= 0)):
        raise ValueError(f"seed must be an integer of at least 0, or None; got {seed!r}")
    units = np.arange(kept.sum()) if group is None else encode(group[kept], "groups")[1]
    available = int(units.max()) + 1
    count = max(available, 2) if cv == "loo" else int(cv)
    if count < 2:
        raise ValueError(f"cv must be at least 2 folds; got {cv!r}")
    if count > available:
        raise ValueError(
            f"cv={cv!r} needs {count} folds, but there are only {available} "
            f"{'rows' if group is None else 'groups'}{'' if kept.all() else ' of positive weight'}"
        )
    strata = np.zeros(len(units), np.int32) if labels is None else labels[kept]
    ids = np.full(len(kept), -1)
    if count == available:
        ids[kept] = units
    elif group is None:
        ids[kept] = deal_rows(strata, count, np.random.default_rng(seed))
    else:
        ids[kept] = deal_groups(units, strata, count, np.random.default_rng(seed))[units]
    return ids


def _read_ids(cv: Any, rows: int) -> np.ndarray:
    ids, codes = _encode_rows(cv, "cv", rows)
    if ids.dtype.kind == "b":
        return np.where(ids[codes], 0, -1)
    if ids.dtype.kind not in "iuf":
        return codes
    invalid = ((ids < -1) | (ids != ids.round()))[codes]
    if invalid.any():
        raise ValueError(
            "the fold ids in cv must be whole numbers, with -1 for a row that always trains; "
            f"got {ids[codes[invalid.argmax()]]}{position(invalid)}"
        )
    return np.where(ids[codes] == -1, -1, codes)


def _from_ids(ids: np.ndarray, kept: np.ndarray) -> Folds:
    tested = np.flatnonzero(kept & (ids >= 0))
    if not len(tested):
        raise ValueError("cv leaves no rows of positive weight to validate on")
    ids = ids[tested]
    sizes = np.bincount(ids)
    if sizes.max() == kept.sum():
        raise ValueError("cv leaves no rows of positive weight to train on")
    # NumPy's stable sort of narrow integers is a radix sort.
    order = ids.astype(np.min_scalar_type(len(sizes))).argsort(kind="stable")
    return _gather(tested[order], sizes[sizes > 0], {}, kept)


def _from_pairs(pairs: Iterable[Any], kept: np.ndarray) -> Folds:
    tests, trained = [], {}
    for fold, pair in enumerate(pairs):
        if not _is_sequence(pair) or len(pair) != 2:
            raise ValueError(f"{_FORMS}; its item {fold} is not a pair")
        train = _read_indices(pair[0], f"the training rows of fold {fold} in cv", kept)
        test = _read_indices(pair[1], f"the test rows of fold {fold} in cv", kept)
        uses, tested = (np.bincount(part, minlength=len(kept)) for part in (train, test))
        if (overlap := uses * tested > 0).any():
            raise ValueError(
                f"the training and test rows of fold {fold} in cv overlap{position(overlap)}"
            )
        if tested.max() > 1:
            raise ValueError(f"fold {fold} in cv tests row {tested.argmax()} more than once")
        if (uses + tested != 1).any():
            trained[fold] = train
        tests.append(test)
    if not tests:
        raise ValueError("cv has no folds")
    return _gather(np.concatenate(tests), np.array([len(test) for test in tests]), trained, kept)


def _read_indices(values: Any, name: str, kept: np.ndarray) -> np.ndarray:
    indices = to_numpy(values, name)
    if indices.dtype.kind == "b" and indices.shape == kept.shape:
        indices = np.flatnonzero(indices)
    if not indices.size:
        raise ValueError(f"{name} are empty")
    if indices.ndim != 1 or indices.dtype.kind not in "iu":
        raise ValueError(f"{name} must be 1-D integers, or a boolean mask of all the rows")
    outside = (indices < 0) | (indices >= len(kept))
    if outside.any():
        raise ValueError(f"{name} must lie in 0..{len(kept) - 1}; got {indices[outside][0]}")
    if not kept[indices].any():
        raise ValueError(f"{name} all have sample_weight 0")
    return indices.astype(np.intp)


def _gather(
    tested: np.ndarray, sizes: np.ndarray, trained: dict[int, np.ndarray], kept: np.ndarray
) -> Folds:
    alone = len(sizes) == len(tested) and np.array_equal(tested, np.flatnonzero(kept))
    bounds = np.concatenate([[0], sizes.cumsum()])
    return Folds(len(kept), tested, bounds, trained, alone and not trained)


def _refuse_split_groups(
    folds: Folds, names: np.ndarray, group: np.ndarray, kept: np.ndarray
) -> None:
    sizes = np.bincount(group, kept)
    for fold in range(len(folds)):
        split = _split_groups(folds, fold, group, kept, sizes)
        if len(split):
            raise ValueError(
                f"fold {fold} of cv both trains and tests on group {names.tolist()[split[0]]!r}; "
                "pass a number of folds to keep groups whole, or leave out groups"
            )


def _split_groups(
    folds: Folds, fold: int, group: np.ndarray, kept: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    test = folds.test(fold)
    # One step a line: mypy 2.5 hangs on this indexing when it is nested.
    live: np.ndarray = kept[test]
    members: np.ndarray = group[test]
    tested, counts = np.unique_counts(members[live])
    if fold not in folds.trained:
        return tested[counts < sizes[tested]]
    trained: np.ndarray = np.bincount(group, folds.train(fold) * kept)
    return tested[trained[tested] > 0]
