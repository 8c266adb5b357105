"""What the front door asks of the engine, and where the answers go."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import jax
import numpy as np

from jaxreg.engine.frontier import Frontier
from jaxreg.engine.spectrum import Spectrum
from jaxreg.engine.views import View


class Task(NamedTuple):
    """One set of training rows, to be fitted at every λ."""

    weights: Callable[[], np.ndarray]
    fold: int | None = None
    """Tells the scorer which rows to test on; None for no scores."""
    keep: bool = False
    """Whether the coefficients are wanted."""
    removed: np.ndarray | None = None
    """If the weights are those of all rows, less some rows: those rows."""


class Outcome(NamedTuple):
    """Results with axes (task, λ, outputs or 1); coefficients only for the kept tasks."""

    theta: dict[int, np.ndarray]
    cost: np.ndarray
    status: np.ndarray
    iterations: np.ndarray


class Attempt(NamedTuple):
    """Some tasks at some positions of a descending grid, in one view."""

    view: View
    tasks: dict[int, Task]
    positions: np.ndarray
    lams: np.ndarray
    """(positions, outputs or 1)."""
    wanted: np.ndarray
    """Like `lams`: false where λ only fills the array, and the result must not be kept."""
    thorough: bool
    limit: bool
    """Whether the view is orthonormal with a diagonal penalty, so needs no factorisation."""
    frontier: Frontier

    @property
    def counts(self) -> tuple[int, int, int]:
        """Of tasks, λ values and outputs."""
        return len(self.tasks), len(self.lams), self.view.space.problem.outputs

    def record(
        self, results: np.ndarray, rows: np.ndarray, outputs: np.ndarray, new: np.ndarray
    ) -> None:
        """Write `new` (rows of `lams`, outputs, ...) into `results` (λ, all outputs, ...)."""
        at = np.ix_(self.positions[rows], outputs)
        if not self.wanted.all():
            wanted = self.wanted[rows][:, outputs if self.wanted.shape[1] > 1 else [0]]
            new = np.where(wanted.reshape(wanted.shape + (1,) * (new.ndim - 2)), new, results[at])
        results[at] = new


class Scorer(Protocol):
    """Scores fits on held-out rows. A later attempt overwrites the scores of an earlier one."""

    leaves_one_out: bool
    """Whether it derives leave-one-out scores from a ridge fit on all rows."""

    def score_fits(self, attempt: Attempt, folds: list[int | None], u: np.ndarray) -> None:
        """Coefficients are (folds, λ, outputs, width)."""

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
        """Returns, for those rows of the attempt's λ, how much the scores amplify rounding."""


def blocks(count: int, size: int) -> Iterator[np.ndarray]:
    """0..count in blocks of one size, so of one compiled shape. The last repeats its end."""
    for start in range(0, count, size):
        yield np.minimum(np.arange(start, start + size), count - 1)


def bands(lams: np.ndarray, ratio: float) -> Iterator[tuple[float, np.ndarray]]:
    """Split λ values into masks that span at most `ratio`, each with its middle. 0 is alone."""
    left = np.ones(lams.shape, bool)
    while left.any():
        top = lams[left].max()
        band = left & (lams >= top / ratio / 1.001)
        yield float(np.sqrt(top) * np.sqrt(lams[band].min())), band
        left &= ~band
