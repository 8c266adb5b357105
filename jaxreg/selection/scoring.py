"""Collect each fold's score at each λ as the engine produces the fits."""

import functools
from typing import Any

import jax
import numpy as np

from jaxreg.engine import ridge
from jaxreg.engine.closed_form import drowned
from jaxreg.engine.filters import ROUNDING, compress
from jaxreg.engine.plan import even_block
from jaxreg.engine.problem import Problem
from jaxreg.engine.spectrum import Spectrum
from jaxreg.engine.tasks import Attempt, blocks
from jaxreg.selection import held_out, ridge_folds, ridge_one_out
from jaxreg.selection.folds import Folds
from jaxreg.selection.metrics import Metric, indicators, mean_over_outputs, score, variances

_FRAGILE = 1e-7
"""Below this 1 − h, rounding may decide whether a row is an outlier or fits itself exactly."""
_MOST_ROUNDING = 1e-4
"""The share of a squared error that may come from rounding."""


def _in_blocks(lams: np.ndarray, targets: int) -> np.ndarray:
    """(blocks, λ), so that a block predicts about 1,024 lanes."""
    return lams[np.stack(list(blocks(len(lams), even_block(len(lams), 1024 // targets))))]


def _growth(squares: np.ndarray, totals: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    lost = drowned(squares, totals) | (rounding > _MOST_ROUNDING * squares)
    return np.where(lost.any(1), np.inf, 1)


class FoldScorer:
    """Scores for one grid of λ. `weights` are the sample weights, without the class weights."""

    def __init__(
        self,
        problem: Problem,
        folds: Folds,
        weights: np.ndarray,
        metric: Metric,
        count: int,
        *,
        per_target: bool,
        leaves_one_out: bool,
    ) -> None:
        self.problem, self.folds, self.metric, self.per_target = problem, folds, metric, per_target
        self.weights, self.leaves_one_out = weights / weights.max(), leaves_one_out
        self.multilabel = problem.y.ndim == 2 and problem.family.classifies
        outputs = problem.outputs if problem.y.ndim == 2 else 1
        # Leave-one-out has a fold per row, so its targets are summed as they come.
        self._summed = leaves_one_out and not per_target and self._targets_add_up()
        self._values = np.full((count, 1 if self._summed else outputs, len(folds)), np.nan)
        self.fragile = np.zeros(0, int)
        """Folds whose leave-one-out score a refit would give more safely."""

    @functools.cached_property
    def _variances(self) -> np.ndarray:
        return variances(self.problem.y.T, self.weights)

    def _targets_add_up(self) -> bool:
        """A constant target has a rule of its own, unless it is sure to be fitted exactly."""
        problem = self.problem
        if not self.metric.relative_to_variance:
            return True
        constant = self._variances == 0
        reached = problem.fit_intercept | (problem.y[self.weights.argmax()] == 0)
        exact = reached & (problem.offset is None)
        return not (constant.all() or (constant & ~exact).any())

    def scores(self) -> np.ndarray:
        """(folds, λ), or (folds, λ, targets) per target."""
        values, y, metric = np.moveaxis(self._values, -1, 0), self.problem.y, self.metric
        if self._summed:
            values = 1 - values if metric.relative_to_variance else values
        elif metric.relative_to_variance and self.folds.leave_one_out:
            # One row has no variance, so it is measured against that of all rows.
            values = metric.finish(values, y.T, self.weights)
        elif metric.relative_to_variance:
            tests = map(self.folds.test, range(len(self.folds)))
            parts = zip(values, tests, strict=True)
            values = np.stack([metric.finish(v, y[t].T, self.weights[t]) for v, t in parts])
        if self.per_target:
            return values
        return values[..., 0] if values.shape[-1] == 1 else mean_over_outputs(values)

    def score_fits(self, attempt: Attempt, folds: list[int | None], u: np.ndarray) -> None:
        design, space, family = attempt.view.design, attempt.view.space, self.problem.family
        tests = [np.zeros(0, int) if fold is None else self.folds.test(fold) for fold in folds]
        tested = np.array([fold is not None for fold in folds], np.int32)
        subsets, outputs = space.placement.subsets(tests), np.arange(self.problem.outputs)
        rows = space.rows(space.placement.per_row(self.weights[None], design.dtype), outputs)
        lane_size = design.width + design.height * (design.sparse or not self.metric.row_values)
        room = self.problem.layout.block_bytes // (16 * lane_size * len(folds) * len(outputs))
        most = min(room, 8 if u.shape[1] <= 8 else 32)
        for some in blocks(u.shape[1], max(most, 1) if u.shape[1] > 1 else 1):
            values = held_out.score_sums(
                design,
                (rows, subsets.local),
                subsets.used * tested,
                space.classes(outputs),
                u.take(some, 1),
                family=family,
                metric=self.metric,
                multilabel=self.multilabel,
            )
            for fold, test, places, value in zip(
                folds, tests, subsets.places, np.asarray(values), strict=True
            ):
                if fold is None:
                    continue
                weights = self.weights[test]
                if self.metric.row_values is None:
                    y = self.problem.y[test]
                    y = y.T if self.multilabel else indicators(y, len(outputs))
                    value = score(
                        self.metric, family, value[..., places], y, weights, self.multilabel
                    )
                else:
                    value = value / weights.sum()
                if self._summed:
                    value = value @ self._shares(outputs)[:, None]
                self._values[attempt.positions[some], :, fold] = value

    def score_ridge(
        self,
        attempt: Attempt,
        fold: int,
        rows: np.ndarray,
        outputs: np.ndarray,
        weights: jax.Array,
        spectrum: Spectrum,
        projection: jax.Array,
    ) -> np.ndarray:
        design, space = attempt.view.design, attempt.view.space
        lams = (attempt.lams[rows, 0] / space.unit).astype(design.dtype)
        positions, count = attempt.positions[rows], len(rows)
        rounding = np.zeros((count, len(outputs)))
        if design.dtype == np.float32:
            rounding = np.asarray(ridge.rounding(design, weights, spectrum, projection, lams))
        if self.leaves_one_out:
            return self._leave_one_out(
                attempt, positions, outputs, weights, spectrum, projection, lams, rounding
            )
        test = self.folds.test(fold)
        subsets = space.placement.subsets([test])
        tested = space.rows(space.placement.per_row(self.weights[None], design.dtype), outputs)
        fit = design, (tested, subsets.local), subsets.used, spectrum, projection
        if terms := compress(spectrum, lams, len(outputs) * int(subsets.used), design.layout.rates):
            sums = ridge_folds.compressed_squares(*fit, terms)
        else:
            sums = ridge_folds.ridge_squares(*fit, _in_blocks(lams, len(outputs)))
        squares, totals = jax.device_get(sums)
        means = squares[:count] / self.weights[test].sum()
        if self._summed:
            means = means @ self._shares(outputs)[:, None]
        self._store(positions, outputs, fold, means)
        return _growth(squares[:count], totals, rounding * self.weights[test].sum())

    def _leave_one_out(
        self,
        attempt: Attempt,
        positions: np.ndarray,
        outputs: np.ndarray,
        weights: jax.Array,
        spectrum: Spectrum,
        projection: jax.Array,
        lams: np.ndarray,
        rounding: np.ndarray,
    ) -> np.ndarray:
        design, space = attempt.view.design, attempt.view.space
        # Rows that nearly fit themselves magnify the error of compression, and few rows mean many.
        tall = space.placement.rows >= 4 * design.width and not attempt.limit
        predictions = len(outputs) * space.placement.share
        terms = compress(spectrum, lams, predictions, design.layout.rates) if tall else None
        squares, row_slack, slack, sums, totals = jax.device_get(
            ridge_one_out.leave_one_out_squares(
                design,
                space.rows(weights, outputs),
                spectrum,
                projection,
                _in_blocks(lams, len(outputs)),
                self._shares(outputs).astype(design.dtype) if self._summed else None,
                terms,
                limit=attempt.limit,
            )
        )
        count = len(positions)
        squares = space.placement.gather(squares[:count])
        if len(self.folds) < squares.shape[-1]:
            squares = squares[..., self.folds.tested]
        self._store(positions, outputs, slice(None), squares)
        if attempt.limit:
            row_slack = space.placement.gather(row_slack)[self.folds.tested]
            self.fragile = np.union1d(self.fragile, np.flatnonzero(row_slack < _FRAGILE))
        if self._summed:
            rounding = rounding @ self._shares(outputs)[:, None]
        growth = _growth(sums[:count], totals, rounding * self.problem.weights.sum() / space.unit)
        if terms:
            growth *= 1 + ROUNDING / np.sqrt(np.asarray(spectrum.inflation).item())
        return np.ones(count) if attempt.limit else growth / np.maximum(slack[:count], 1e-30)

    def _store(
        self, positions: np.ndarray, outputs: np.ndarray, folds: Any, new: np.ndarray
    ) -> None:
        if not self._summed:
            self._values[positions[:, None], outputs, folds] = new
        elif outputs[0] == 0:
            self._values[positions, :, folds] = new
        else:
            self._values[positions, :, folds] += new

    def _shares(self, outputs: np.ndarray) -> np.ndarray:
        """What each target's squared error counts for in their mean; 0 for a block's padding."""
        shares = (np.diff(outputs, prepend=-1) > 0) / self.problem.outputs
        if not self.metric.relative_to_variance:
            return shares
        variance = self._variances[outputs]
        return shares / np.where(variance > 0, variance, np.inf)
