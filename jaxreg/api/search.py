"""The fits of one cross-validation: the folds, a grid that may grow, and the final models."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxreg.api.job import Job, descending, warn
from jaxreg.api.model import Model
from jaxreg.api.options import refuse_oversized
from jaxreg.api.results import CrossValidation
from jaxreg.engine.tasks import Outcome, Task
from jaxreg.selection.choice import mean_scores
from jaxreg.selection.folds import Folds
from jaxreg.selection.grid import extension, separated
from jaxreg.selection.metrics import Metric
from jaxreg.selection.scoring import FoldScorer

_MOST_EXTENSIONS = 8
_MOST_REFITS = 32
_BRIEF_PATH = 1e8
"""In entries of X times fits: a path this small takes less time than compiling one refit."""


class Search:
    def __init__(
        self, job: Job, folds: Folds, metric: Metric, per_target: bool, refit: bool
    ) -> None:
        data = job.dataset
        if per_target and not (data.output_axis and data.y.ndim == 2):
            raise ValueError("per_target needs a 2-D y of separate targets or labels")
        if not refit and len(folds) > 1:
            raise ValueError(f"refit=False needs a single hold-out, but cv has {len(folds)} folds")
        if folds.leave_one_out and metric.row_values is None:
            raise ValueError(
                f"metric={metric.name!r} is undefined on the one row that cv='loo' tests"
            )
        self.job, self.folds, self.metric = job, folds, metric
        self.per_target, self.refit = per_target, refit
        self.closed_loo = folds.leave_one_out and job.engine.has_leave_one_out
        self.fold_weights = data.sample_weight[folds.tested] if folds.leave_one_out else None

    def fold_task(self, fold: int) -> Task:
        job, folds = self.job, self.folds
        simple = fold not in folds.trained and job.dataset.class_weight is None

        def weights() -> np.ndarray:
            weights = job.dataset.training_weights(folds.train(fold))
            if not weights.any():
                raise ValueError(f"class_weight leaves fold {fold} no rows to train on")
            return weights

        return Task(weights, fold, removed=folds.test(fold) if simple else None)

    def final_task(self) -> Task:
        return self.job.all_rows if self.refit else self.fold_task(0)._replace(fold=None, keep=True)

    def score(self, grid: np.ndarray, with_path: bool) -> tuple[np.ndarray, Outcome]:
        """Fold scores on a descending grid."""
        job, folds, data = self.job, self.folds, self.job.dataset
        shape = len(folds), len(grid), data.outputs if self.per_target else 1
        refuse_oversized(shape, np.float64, "the fold scores")
        scorer = FoldScorer(
            job.engine.problem,
            folds,
            data.sample_weight,
            self.metric,
            len(grid),
            per_target=self.per_target,
            leaves_one_out=self.closed_loo,
        )
        if self.closed_loo:
            tasks = [job.all_rows._replace(fold=0, keep=False)]
        else:
            tasks = [self.fold_task(fold) for fold in range(len(folds))]
        if with_path:
            tasks = [*tasks, job.all_rows] if self.refit else [tasks[0]._replace(keep=True)]
        outcome = job.solve(tasks, grid[:, None], scorer)
        # Many such rows are no outliers but wide data, where the closed form is right.
        if 0 < len(scorer.fragile) <= _MOST_REFITS:
            scorer.leaves_one_out = False
            job.solve([self.fold_task(fold) for fold in scorer.fragile], grid[:, None], scorer)
        return scorer.scores(), outcome

    def run(self, lams: np.ndarray | None) -> CrossValidation:
        job, data = self.job, self.job.dataset
        grid, pick = (job.default_grid(), slice(None)) if lams is None else descending(lams)
        # Beside several folds, an iterative path on all rows adds little, and spares compiling
        # the refit. The closed form gains nothing that way, so there the path waits until asked.
        path_bytes = len(grid) * data.outputs * data.X.shape[1] * data.dtype.itemsize
        with_path = (
            not data.family.quadratic and path_bytes <= job.engine.problem.layout.block_bytes
        )
        brief = len(grid) * data.outputs * math.prod(data.X.shape) < _BRIEF_PATH
        with_path &= (len(self.folds) >= 3 or brief or not self.refit) and not self.per_target

        scores, outcome = self.score(grid, with_path)
        for left in range(_MOST_EXTENSIONS, -1, -1) if lams is None else ():
            means = mean_scores(scores, self.fold_weights)
            apart = separated(data.family, outcome.cost[:, -1])
            more = extension(grid, means, self.metric.greater_is_better, apart)
            if len(more) and not left:
                span = f"{grid[-1]:g} to {grid[0]:g}"
                warn(f"the score still improves at an end of the grid, {span}", UserWarning)
            if not (len(more) and left):
                break
            parts = [(grid, scores, outcome), (more, *self.score(more, with_path))]
            grids, all_scores, outcomes = zip(
                *parts[:: 1 if more[0] < grid[0] else -1], strict=True
            )
            grid, scores, outcome = np.concatenate(grids), np.hstack(all_scores), _join(*outcomes)

        lams = grid if lams is None else lams
        if with_path:
            fit_at, fit_path = _from_path(job.model(outcome, lams, pick, path=True))
        else:
            fit_at, fit_path = self._lazy(lams)
        result = CrossValidation(
            lams=lams,
            fold_scores=scores[:, pick],
            fold_weights=self.fold_weights,
            metric=self.metric,
            fit_at=fit_at,
            fit_path=fit_path,
        )
        if job.in_cluster:
            # A copy holds all its models. Fitted on first use, they would need every process.
            return copy.copy(result)
        if not with_path:
            job.detach()
        return result

    def _lazy(self, lams: np.ndarray) -> tuple[Callable[[Any], Model], Callable[[], Model]]:
        return (
            lambda lam: self.job.fit(self.final_task(), np.asarray(lam)),
            lambda: self.job.sweep(self.final_task(), lams),
        )


def _from_path(path: Model) -> tuple[Callable[[Any], Model], Callable[[], Model]]:
    return lambda lam: path[int(np.argmax(path.lam == lam))], lambda: path


def _join(first: Outcome, second: Outcome) -> Outcome:
    theta = {i: np.concatenate([first.theta[i], second.theta[i]]) for i in first.theta}
    return Outcome(theta, *map(np.hstack, zip(first[1:], second[1:], strict=True)))
