"""A fold's sums over its training rows, where possible as those of all rows less its test rows."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg.engine import host, ridge
from jaxreg.engine.spectrum import Spectrum
from jaxreg.engine.views import View


class TrainingSums:
    def __init__(self, view: View, weights: jax.Array, removed: np.ndarray | None) -> None:
        """`removed` are the rows that `weights` leave out, if that is all that they change."""
        self.view, self.weights, self.removed = view, weights, None
        self.shared = removed is not None and (
            not view.design.sparse or view.design.share().dense_rows_pay(len(removed))
        )
        if self.shared and removed is not None and len(removed):
            self.removed = view.space.placement.subsets([removed])
        elif self.shared:
            view.cache["weights"] = weights

    def moments(self) -> tuple[Any, Any, Any]:
        """AᵀWA, the diagonal that sets the size of its rounding errors, and the penalty."""
        design, penalty = self.view.design, self.view.penalty
        if host.holds(design):
            return *self._host_moments(), ridge.penalties(design, self.weights, penalty)
        whole = self._whole("gram", lambda weights: ridge.moments(design, weights, penalty))
        if self.removed is None:
            return whole
        per_row = self.weights, self._all_weights(), self.removed.local
        return ridge.moments_without(design, per_row, penalty, whole[0], self.removed.used)

    def projection(self, outputs: np.ndarray, spectrum: Spectrum) -> jax.Array:
        """AᵀWy in the spectrum's basis, (1, 1, outputs, width)."""
        design, rows = self.view.design, self.view.space.rows
        whole = self._whole(outputs.tobytes(), lambda w: ridge.correlate(design, rows(w, outputs)))
        if self.removed is None:
            return ridge.project(design, None, spectrum, whole, None)
        per_row = rows(self._all_weights(), outputs), self.removed.local
        return ridge.project(design, per_row, spectrum, whole, self.removed.used)

    def _host_moments(self) -> tuple[np.ndarray, np.ndarray]:
        design = self.view.design

        def gram(weights: Any) -> np.ndarray:
            matrix, room = np.asarray(design.matrix), design.layout.block_bytes
            return host.gram(matrix, np.asarray(weights)[0], room)

        whole = self._whole("gram", gram)
        if self.removed is None:
            return whole, whole.diagonal()
        removed = np.subtract(self._all_weights(), np.asarray(self.weights))
        return ridge.less(whole, gram(removed)), whole.diagonal()

    def _all_weights(self) -> jax.Array:
        cache, space = self.view.cache, self.view.space
        if "weights" not in cache:
            cache["weights"] = space.weights(space.problem.weights)
        return cache["weights"]

    def _whole(self, key: Any, compute: Callable[[jax.Array], Any]) -> Any:
        if not self.shared:
            return compute(self.weights)
        if key not in self.view.cache:
            self.view.cache[key] = compute(self._all_weights())
        return self.view.cache[key]
