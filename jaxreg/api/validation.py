"""`cross_validate`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxreg.api.job import Job, descending, warn
from jaxreg.api.model import Model
from jaxreg.api.options import check_flag, read_lams, refuse_oversized, refuse_tracers
from jaxreg.api.results import CrossValidation
from jaxreg.engine.tasks import Outcome, Task
from jaxreg.selection.choice import mean_scores
from jaxreg.selection.folds import Folds, make_folds
from jaxreg.selection.grid import extension
from jaxreg.selection.metrics import Metric, metric_named
from jaxreg.selection.scoring import FoldScorer

_MOST_EXTENSIONS = 8


def cross_validate(
    X: Any,
    y: Any,
    lams: Any = None,
    *,
    family: str,
    cv: Any = 5,
    groups: Any = None,
    metric: str | None = None,
    per_target: bool = False,
    refit: bool = True,
    seed: int | None = 0,
    sample_weight: Any = None,
    class_weight: Any = None,
    offset: Any = None,
    penalty_factor: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    method: str = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    progress: bool | None = None,
    mesh: Any = None,
    block_bytes: int | None = None,
) -> CrossValidation:
    """Score each λ on held-out rows, and fit the best. The other keywords are those of `fit`.

    Args:
        lams: Values of λ in any order. Left out, a grid is taken from the data, and extended
            while the best λ lies at an end and the score still improves.
        cv: A number of shuffled folds (stratified for classes), "loo", a fold id per row (−1
            always trains), a mask of validation rows, a splitter, or (train, test) index pairs.
        groups: A label per row. Rows of one group are never split between training and testing.
        metric: "mse" (the default) or "r2"; for classes "log_loss" (the default), "accuracy"
            or "auc".
        per_target: Choose a λ for each column of a 2-D y.
        refit: With one hold-out, False keeps the models of its training rows.
        seed: For shuffling the folds.

    >>> X = np.random.default_rng(0).normal(size=(50, 3))
    >>> y = X[:, 0] + np.random.default_rng(1).normal(size=50)
    >>> cross_validate(X, y, [1e-3, 3.0, 1e3], family="linear", cv="loo").best_lam
    3.0
    """
    own = ("lams", "cv", "groups", "metric", "per_target", "refit", "seed", "own")
    options = {name: value for name, value in locals().items() if name not in own}
    refuse_tracers(lams)
    check_flag("per_target", per_target)
    check_flag("refit", refit)
    grid = None if lams is None else read_lams(lams, "lams")
    job = Job.read(**options)
    data = job.dataset
    folds = make_folds(
        cv,
        rows=data.X.shape[0],
        labels=data.y if data.y.ndim == 1 else None,
        groups=groups,
        sample_weight=data.sample_weight,
        seed=seed,
        X=X,
        y=y,
    )
    search = _Search(job, folds, metric_named(metric, data.family), per_target, refit)
    result = search.run(grid)
    if grid is not None:
        _warn_at_an_end(grid, result.best_lam)
    return result


class _Search:
    """The fits of one cross-validation."""

    def __init__(self, job: Job, folds: Folds, metric: Metric, per_target: bool, refit: bool) -> None:
        data = job.dataset
        if per_target and not (data.output_axis and data.y.ndim == 2):
            raise ValueError("per_target needs a 2-D y of separate targets or labels")
        if not refit and len(folds) > 1:
            raise ValueError(f"refit=False needs a single hold-out, but cv has {len(folds)} folds")
        if folds.leave_one_out and metric.row_values is None:
            raise ValueError(f"metric={metric.name!r} is undefined on the one row that cv='loo' tests")
        self.job, self.folds, self.metric, self.per_target, self.refit = job, folds, metric, per_target, refit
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
        return scorer.scores(), outcome

    def run(self, lams: np.ndarray | None) -> CrossValidation:
        job, data = self.job, self.job.dataset
        grid, pick = (job.default_grid(), slice(None)) if lams is None else descending(lams)
        # Beside several folds, an iterative path on all rows adds little, and spares compiling
        # the refit. The closed form gains nothing that way, so there the path waits until asked.
        path_bytes = len(grid) * data.outputs * data.X.shape[1] * data.dtype.itemsize
        with_path = not data.family.quadratic and path_bytes <= job.engine.problem.layout.block_bytes
        with_path &= (len(self.folds) >= 3 or not self.refit) and not self.per_target

        scores, outcome = self.score(grid, with_path)
        for _ in range(_MOST_EXTENSIONS if lams is None else 0):
            means = mean_scores(scores, self.fold_weights)
            more = extension(grid, means, self.metric.greater_is_better)
            if not len(more):
                break
            parts = [(grid, scores, outcome), (more, *self.score(more, with_path))]
            grids, all_scores, outcomes = zip(*parts[:: 1 if more[0] < grid[0] else -1], strict=True)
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


def _warn_at_an_end(lams: np.ndarray, best: Any) -> None:
    for end, side in ((lams.min(), "smaller"), (lams.max(), "larger")):
        count = np.count_nonzero(best == end)
        if count and 0 < end and lams.min() < lams.max():
            whose = f" for {count} of {np.size(best)} targets" if np.ndim(best) else ""
            warn(
                f"the best λ{whose} is {end:g}, at the end of the grid; try {side} values, or "
                "leave out lams for a grid that extends itself",
                UserWarning,
            )
