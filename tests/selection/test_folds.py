"""Every form of `cv`."""

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection

from jaxreg.selection.folds import make_folds


def held_out(folds):
    return [folds.test(f).tolist() for f in range(len(folds))]


def test_a_count_shuffles_and_stratifies():
    labels = np.repeat([0, 1, 2], [61, 38, 4])
    folds = make_folds(5, rows=103, labels=labels)
    counts = np.array([np.bincount(labels[test], minlength=3) for test in held_out(folds)])
    assert np.ptp(counts, axis=0).max() == np.ptp(counts.sum(1)) == 1
    assert sorted(np.concatenate(held_out(folds))) == list(range(103))
    assert (not folds.trained, folds.leave_one_out) == (True, False)
    assert np.flatnonzero(folds.train(2) == 0).tolist() == held_out(folds)[2]
    assert held_out(folds) == held_out(make_folds(5, rows=103, labels=labels))
    assert held_out(folds) != held_out(make_folds(5, rows=103, labels=labels, seed=1))


@pytest.mark.parametrize("count", [30, 5000])
def test_groups_stay_whole_and_classes_even(count):
    groups = np.random.default_rng(0).integers(count, size=10 * count)
    labels = (groups % 6 == 0).astype(int)
    tests = held_out(make_folds(5, rows=len(groups), labels=labels, groups=groups.astype(str)))
    assert sum(len(set(groups[test])) for test in tests) == len(set(groups))
    assert all(labels[test].any() for test in tests)
    np.testing.assert_allclose([len(test) for test in tests], 2 * count, rtol=0.2)


@pytest.mark.parametrize("cv", [3, "loo"])
@pytest.mark.parametrize("groups", [None, np.arange(20) // 2])
def test_weight_zero_is_the_row_dropped(cv, groups):
    weights = (np.arange(20) % 5 > 1) * 1.0
    kept = np.flatnonzero(weights)
    folds = make_folds(cv, rows=20, groups=groups, sample_weight=weights)
    without = make_folds(cv, rows=len(kept), groups=None if groups is None else groups[kept])
    assert held_out(folds) == [kept[test].tolist() for test in held_out(without)]


@pytest.mark.parametrize("cv", ["loo", 200_000, model_selection.LeaveOneOut()])
def test_leave_one_out(cv):
    folds = make_folds(cv, rows=200_000)
    assert (folds.leave_one_out, len(folds), folds.test(77).tolist()) == (True, 200_000, [77])


@pytest.mark.parametrize(
    ("cv", "expected", "complementary"),
    [
        ([7, -1, 3, 7], [[2], [0, 3]], True),
        (pd.Series(["b", "a", "a", "b"]), [[1, 2], [0, 3]], True),
        (np.array([False, True, True, False]), [[1, 2]], True),
        (([0, 1], [2, 3]), [[2, 3]], True),
        (np.array([[[0, 1], [2, 3]], [[2, 3], [0, 1]]]), [[2, 3], [0, 1]], True),
        ([(np.arange(4) < 3, np.arange(4) == 3)], [[3]], True),
        ([([0, 0, 1], [2]), (range(3), [3])], [[2], [3]], False),
        (model_selection.TimeSeriesSplit(2), [[2], [3]], False),
    ],
)
def test_given_folds(cv, expected, complementary):
    folds = make_folds(cv, rows=4)
    assert held_out(folds) == expected
    assert (not folds.trained, folds.leave_one_out) == (complementary, False)


def test_repeated_training_rows_count_twice():
    assert make_folds(iter([([0, 0, 1], [2])]), rows=4).train(0).tolist() == [2, 1, 0, 0]


@pytest.mark.parametrize("cv", ["loo", model_selection.LeaveOneGroupOut()])
def test_leave_one_group_out(cv):
    assert held_out(make_folds(cv, rows=4, groups=list("baab"))) == [[1, 2], [0, 3]]


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (1, None, "at least 2"),
        (5, None, "only 4 rows"),
        (3, [0, 0, 1, 1], "only 2 groups"),
        ("loo", [0, 0, 0, 0], "only 1 groups"),
        (2, [0, 1], "groups must have one value for each of the 4 rows"),
        (2, ["a", None, "b", "b"], "groups has a missing value at row 1"),
        ("kfold", None, "cv must be a number of folds"),
        (0.2, None, "cv must be a number of folds"),
        (np.array(3), None, "cv must be a number of folds"),
        (model_selection.KFold, None, "cv must be a number of folds"),
        (iter([]), None, "only once"),
        ([0, 1], None, "cv must have one value for each of the 4 rows"),
        ([0, 1, -2, 1], None, "got -2 at row 2"),
        ([-1] * 4, None, "to validate on"),
        ([True] * 4, None, "to train on"),
        ([([0, 1], [1, 2])], None, "overlap at row 1"),
        ([([0, 1], [2, 2])], None, "row 2 more than once"),
        ([([0, 1], [4])], None, r"must lie in 0\.\.3; got 4"),
        ([([0, 1], [])], None, "test rows of fold 0 in cv are empty"),
        ([0, 0, 1, 1], list("abbc"), "trains and tests on group 'b'"),
        ([([1], [2])], list("abbc"), "trains and tests on group 'b'"),
    ],
)
def test_bad_folds(cv, groups, message):
    with pytest.raises(ValueError, match=message):
        make_folds(cv, rows=4, groups=groups)
