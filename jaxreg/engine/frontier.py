"""How far down its path each task has got, so that a later attempt can go on from there.

That serves a grid that is extended, and the λ that float32 leaves to float64. From the null model,
the first wave at a small λ would take several times the steps.
"""

import numpy as np

from jaxreg.engine.waves import predict_starts

_KEPT = 8


class Frontier:
    """For views that share their coordinates."""

    def __init__(self, block_bytes: int = 0) -> None:
        self._room = block_bytes
        self._fits: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def advance(self, task: int, lams: np.ndarray, u: np.ndarray, solved: np.ndarray) -> None:
        """From fits (λ, outputs, width) at descending `lams`: the last before any not `solved`."""
        count = int(solved.cumprod().sum())
        if count and (task + 1) * _KEPT * u[0].nbytes <= self._room:
            last = np.arange(count)[::-1][:_KEPT]
            self._fits[task] = lams[last], u[last]

    def is_above(self, tasks: list[int], lam: float) -> bool:
        return all(task in self._fits and self._fits[task][0][0] > lam for task in tasks)

    def starts(
        self,
        tasks: list[int],
        outputs: np.ndarray,
        lams: np.ndarray,
        extent: np.ndarray,
        noise: float,
    ) -> np.ndarray:
        """`predict_starts` for each task."""
        known = (self._fits[task] for task in tasks)
        return np.concatenate(
            [
                predict_starts(lams, solved, u[None, :, outputs], extent, noise)
                for solved, u in known
            ]
        )
