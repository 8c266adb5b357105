"""The fits of one block of folds and outputs along λ, as its waves fill them in."""

from typing import NamedTuple

import numpy as np

from jaxreg.engine.descent import Descent
from jaxreg.solvers.solution import Status


class BlockPath(NamedTuple):
    tasks: list[int]
    outputs: np.ndarray
    fits: Descent | None
    solved: np.ndarray
    """Which λ have converged in every lane."""

    def within(self, other: "BlockPath | None") -> "BlockPath":
        """With the fits of another block, if that holds all of this one's lanes."""
        if not other or other.fits is None or not {*self.tasks} <= {*other.tasks}:
            return self
        if not {*self.outputs} <= {*other.outputs}:
            return self
        folds = [other.tasks.index(number) for number in self.tasks]
        outputs = np.searchsorted(other.outputs, self.outputs)
        fits = (a[folds] if a.shape[2] == 1 else a[folds].take(outputs, 2) for a in other.fits)
        return self._replace(fits=Descent(*fits), solved=other.solved.copy())

    def joined(self, members: np.ndarray, new: Descent) -> "BlockPath":
        """With a wave's fits, written in place."""
        count = len(self.solved)
        fits = self.fits or Descent(
            *(np.empty((len(a), count, *a.shape[2:]), a.dtype) for a in new)
        )
        for whole, wave in zip(fits, new, strict=True):
            whole[:, members] = wave
        self.solved[members] = (new.status == Status.CONVERGED).all((0, 2, 3))
        return self._replace(fits=fits)
