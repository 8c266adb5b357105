"""The rules that choose λ."""

import itertools

import numpy as np
import pytest

from jaxreg.selection import choice

NAN = np.nan


@pytest.mark.parametrize("shape", [(5, 4), (5, 4, 3), (70_000, 4)])
def test_mean_and_standard_error(shape):
    rng = np.random.default_rng(0)
    scores, weights = rng.normal(size=shape), rng.random(shape[0])
    means = choice.mean_scores(scores, None)
    np.testing.assert_allclose(means, scores.mean(0))
    expected = scores.std(0, ddof=1) / np.sqrt(len(scores))
    np.testing.assert_allclose(choice.standard_errors(scores, None, means), expected)
    np.testing.assert_allclose(choice.mean_scores(scores, weights), np.average(scores, 0, weights))


def test_only_a_wholly_undefined_fold_is_left_out():
    scores = np.array([[1, NAN], [NAN, NAN], [3, 0]])
    means = choice.mean_scores(scores, None)
    np.testing.assert_array_equal(means, [2, NAN])
    np.testing.assert_array_equal(choice.standard_errors(scores, None, means), [1, NAN])


@pytest.mark.parametrize("sign", [1, -1])
def test_the_choice_does_not_depend_on_the_grids_order(sign):
    lams, losses = np.array([0, 1, 2, 3, 4]), np.array([0.3, 0.1 + 0.2, 0.35, 0.5, NAN])
    for order in map(list, itertools.permutations(range(5))):
        grid, scores, errors = lams[order], sign * losses[order], np.full(5, 0.1)
        assert grid[choice.best_index(grid, scores, sign < 0)] == 1
        assert grid[choice.one_standard_error_index(grid, scores, errors, sign < 0)] == 2


def test_one_fold_has_no_standard_error():
    lams, scores = np.array([1, 2]), np.array([0.1, 0.2])
    errors = choice.standard_errors(scores[None], None, scores)
    assert np.isnan(errors).all()
    assert choice.one_standard_error_index(lams, scores, errors, False) == 0


def test_undefined_scores():
    lams, scores = np.array([1, 2]), np.array([[0.1, NAN], [0.2, NAN]])
    assert choice.best_index(lams, scores, False).tolist() == [0, 1]
    with pytest.raises(ValueError, match="undefined at all"):
        choice.best_index(lams, scores[:, 1], False)
