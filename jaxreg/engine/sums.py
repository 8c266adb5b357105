"""A fold's sums over its training rows, where possible as those of all rows less its test rows."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg.engine import ridge
from jaxreg.engine.lanes import Lanes
from jaxreg.engine.placement import Subsets
from jaxreg.engine.plan import even_block
from jaxreg.engine.spectrum import Spectrum
from jaxreg.engine.tasks import blocks
from jaxreg.engine.views import View
from jaxreg.objective.families import Array


class TrainingSums:
    """By compiled steps, on any device."""

    def __init__(self, view: View, weights: np.ndarray, removed: np.ndarray | None) -> None:
        """`removed` are the rows that `weights` leave out, if that is all that they change."""
        self.view, self.host_weights = view, weights
        problem = view.space.problem
        size = view.space.dtype.itemsize * max(view.width, 1024)
        self.room = problem.layout.block_bytes // size // 8
        """How many lanes to solve at once."""
        self.output_blocks = list(blocks(problem.outputs, even_block(problem.outputs, self.room)))
        self.shared = removed is not None and (
            view.on_host
            or not view.design.sparse
            or view.design.share().dense_rows_pay(len(removed))
        )
        self.removed = removed if self.shared and removed is not None and len(removed) else None

    @functools.cached_property
    def weights(self) -> jax.Array:
        if self.shared and self.removed is None:
            return self._all_weights()
        return self.view.space.weights(self.host_weights)

    def moments(self) -> tuple[Any, Any, Any]:
        """AᵀWA, the diagonal that sets the size of its rounding errors, and the penalty."""
        design, penalty = self.view.design, self.view.penalty
        whole = self._whole("gram", lambda: ridge.moments(design, self._base_weights(), penalty))
        if self.removed is None:
            return whole
        per_row = self.weights, self._all_weights(), self._subset.local
        return ridge.moments_without(design, per_row, penalty, whole[0], self._subset.used)

    def projection(self, outputs: np.ndarray, spectrum: Spectrum) -> Array:
        """AᵀWy in the spectrum's basis, (1, 1, outputs, width)."""
        design, rows = self.view.design, self.view.space.rows(self._base_weights(), outputs)
        whole = self._whole(outputs.tobytes(), lambda: ridge.correlate(design, rows))
        if self.removed is None:
            return ridge.project(design, None, spectrum, whole, None)
        return ridge.project(design, (rows, self._subset.local), spectrum, whole, self._subset.used)

    def coefficients(
        self,
        outputs: np.ndarray,
        lanes: Lanes,
        spectrum: Spectrum,
        projection: Array,
        inflation: np.ndarray,
    ) -> tuple[Array, ...]:
        """`ridge.refined` for these lanes."""
        space = self.view.space
        return ridge.coefficients(
            self.view.design,
            space.rows(self.weights, outputs),
            spectrum,
            projection,
            lanes,
            space.dtype.type(space.problem.tol),
            family=space.problem.family,
        )

    @functools.cached_property
    def _subset(self) -> Subsets:
        assert self.removed is not None
        return self.view.space.placement.subsets([self.removed])

    def _base_weights(self) -> jax.Array:
        """Those of the sums that `removed` is taken from."""
        return self._all_weights() if self.shared else self.weights

    def _all_weights(self) -> jax.Array:
        space = self.view.space
        return self._whole("weights", lambda: space.weights(space.problem.weights))

    def _whole(self, key: Any, compute: Callable[[], Any]) -> Any:
        """Kept for the other folds, where they can use it."""
        if not self.shared:
            return compute()
        if key not in self.view.cache:
            self.view.cache[key] = compute()
        return self.view.cache[key]
