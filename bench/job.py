"""What every contender is given, what it hands back, and jaxreg as a contender."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

ALL_ROWS = -1  # the fold that holds nothing out


@dataclass(frozen=True)
class Job:
    """One fit (a single λ), a sweep (no folds) or a cross-validation."""

    X: Any
    y: np.ndarray  # targets, or labels 0..K-1
    family: str
    lams: np.ndarray  # descending
    folds: np.ndarray | None = None  # a fold id per row
    loo: bool = False
    per_target: bool = False
    source: str = "made"

    @property
    def validates(self) -> bool:
        return self.loo or self.folds is not None

    @property
    def fold_ids(self) -> list[int]:
        """The folds, then `ALL_ROWS`, so that an id also indexes a table in this order."""
        return [*range(0 if self.folds is None else self.folds.max() + 1), ALL_ROWS]

    def targets(self) -> np.ndarray:
        """y as m × K numbers."""
        if self.family == "linear" or (self.family == "logistic" and self.y.max() == 1):
            return self.y.reshape(len(self.y), -1)
        return self.y[:, None] == np.arange(self.y.max() + 1)

    def training(self, fold: int) -> Any:
        """An index of a fold's training rows."""
        return slice(None) if fold == ALL_ROWS else np.flatnonzero(self.folds != fold)

    def held_out(self, fold: int) -> np.ndarray:
        return np.flatnonzero(self.folds == fold)

    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(self.training(fold), self.held_out(fold)) for fold in self.fold_ids[:-1]]

    def call(self, **options: Any) -> Any:
        """The call that a user of jaxreg would make."""
        import jaxreg

        options["family"] = self.family
        if self.validates:
            options.update(cv="loo" if self.loo else self.folds, per_target=self.per_target)
            result = jaxreg.cross_validate(self.X, self.y, self.lams, **options)
            np.asarray(result.best.theta)
            return result
        if len(self.lams) == 1:
            return jaxreg.fit(self.X, self.y, self.lams[0], **options)
        return jaxreg.sweep(self.X, self.y, self.lams, **options)


class Fit(NamedTuple):
    """Coefficients to be judged: theta is K × (n+1), and lam is one value or one per target."""

    lam: Any
    theta: np.ndarray
    fold: int = ALL_ROWS


class Contender(NamedTuple):
    """Only `run` is timed; `fits` and `scores` unpack its result."""

    run: Callable[[], Any]
    fits: Callable[[Any], Iterable[Fit]]
    scores: Callable[[Any], np.ndarray] | None = None


def ours(job: Job, **options: Any) -> Contender:
    from jaxreg import cross_validate, fit, sweep  # noqa: F401  (imports are not timed)

    def fits(result: Any) -> Iterable[Fit]:
        if job.validates:
            yield Fit(result.best.lam, np.atleast_2d(result.best.theta))
        theta = (result.path if job.validates else result).theta
        yield from map(Fit, job.lams, theta.reshape(len(job.lams), -1, theta.shape[-1]))

    scores = (lambda result: result.fold_scores) if job.validates else None
    return Contender(partial(job.call, **options), fits, scores)


def deal(y: np.ndarray, count: int = 5) -> np.ndarray:
    """Shuffled fold ids, stratified where y is labels."""
    order = np.random.default_rng(0).permutation(len(y))
    if y.dtype.kind != "f":
        order = order[np.argsort(y[order], kind="stable")]
    return np.argsort(order) % count
