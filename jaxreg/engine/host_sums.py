"""A ridge fold's sums by NumPy. They need no working copy of X, and compile nothing."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.engine import host, ridge
from jaxreg.engine.lanes import Lanes, penalised
from jaxreg.engine.path import default_tol
from jaxreg.engine.spectrum import Spectrum
from jaxreg.engine.streams import host_product
from jaxreg.engine.sums import TrainingSums
from jaxreg.objective.families import Array

_MOST_INFLATION = {4: 1e7, 8: 8}
"""By bytes per number of the result. Up to this, coefficients from float64 sums are right to
float32's last digit, or within a digit of those from a QR factorisation."""
_COST_ERROR = 400 * np.finfo(np.float64).eps
"""A hundred times what a cost from float64 sums is off by, as a share of the terms that cancel."""


class _Sums(NamedTuple):
    correlations: np.ndarray
    """AᵀWy, (outputs, width)."""
    squares: np.ndarray
    """yᵀWy."""
    gram: Any = None


class HostSums(TrainingSums):
    """For a view that is `on_host`."""

    _latest: tuple[np.ndarray, _Sums] | None = None

    def moments(self) -> tuple[Any, Any, Any]:
        whole, own = self._first
        return own.gram, whole.gram.diagonal(), self.view.penalties(self.host_weights)[None]

    def projection(self, outputs: np.ndarray, spectrum: Spectrum) -> Array:
        return jax.device_get(spectrum).enter(self._own(outputs).correlations[None, None])

    def coefficients(
        self,
        outputs: np.ndarray,
        lanes: Lanes,
        spectrum: Spectrum,
        projection: Array,
        inflation: np.ndarray,
    ) -> tuple[Array, ...]:
        spectrum = jax.device_get(spectrum)
        enough = self._sums_suffice(outputs, lanes.lam, spectrum, projection, inflation)
        loss = self._loss_from_sums if enough else self._loss

        def measure(u: np.ndarray) -> tuple[Array, Array]:
            return penalised(lanes, u, self.view.space.problem.family, *loss(outputs, u))

        tol = self.view.space.problem.tol
        return ridge.refined(measure, spectrum, projection, lanes.lam, tol, host.while_loop)

    def _sums_suffice(
        self, outputs: np.ndarray, lam: Array, spectrum: Spectrum, projection: Array, inflation: Any
    ) -> bool:
        """Whether refining against the sums is as good as against X."""
        problem = self.view.space.problem
        precise = self.view.space.dtype == np.float64 and self.removed is None
        if not (precise and inflation <= _MOST_INFLATION[problem.dtype.itemsize]):
            return False
        shrunk, squares = projection * spectrum.filters(lam), self._own(outputs).squares
        terms = squares + np.einsum("...d,...d,d", shrunk, shrunk, ridge.direction_scales(spectrum))
        tol = min(problem.tol, default_tol(problem.dtype))
        return bool((_COST_ERROR * terms <= tol * (squares - np.vecdot(shrunk, projection))).all())

    def _loss_from_sums(self, outputs: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (correlations, squares, _), gram = self._own(outputs), self._first[1].gram
        gradient = host_product(u.reshape(-1, len(gram)), gram).reshape(u.shape) - correlations
        return (squares + np.vecdot(u, gradient - correlations))[..., None] / 2, gradient

    def _loss(self, outputs: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lanes = u.reshape(-1, u.shape[-1])

        def residuals(index: Any, chunk: np.ndarray) -> np.ndarray:
            z = chunk @ lanes[:, : chunk.shape[1]].T
            by_lam = z.reshape(len(z), -1, len(outputs))
            by_lam -= self.view.space.centred_targets(index, outputs)[:, None]
            return z

        gradient, squares, _ = self._pass(self.host_weights, residuals, len(lanes), with_gram=False)
        return squares.reshape(*u.shape[:-1], 1) / 2, gradient.reshape(u.shape)

    @functools.cached_property
    def _first(self) -> tuple[_Sums, _Sums]:
        """The pass that forms AᵀWA also serves the first block of outputs."""
        return self._sums(self.output_blocks[0], with_gram=True)

    def _own(self, outputs: np.ndarray) -> _Sums:
        if outputs is self.output_blocks[0]:
            return self._first[1]
        if self._latest is None or self._latest[0] is not outputs:
            self._latest = outputs, self._sums(outputs, with_gram=False)[1]
        return self._latest[1]

    def _sums(self, outputs: np.ndarray, *, with_gram: bool) -> tuple[_Sums, _Sums]:
        """Those that the fold's are taken from, and the fold's."""
        space = self.view.space

        def over(weights: np.ndarray) -> _Sums:
            def targets(index: Any, _: np.ndarray) -> np.ndarray:
                return space.centred_targets(index, outputs)

            return self._pass(weights, targets, len(outputs), with_gram=with_gram)

        base = space.problem.weights if self.shared else self.host_weights
        whole = self._whole((outputs.tobytes(), with_gram), lambda: over(base))
        if self.removed is None:
            return whole, whole
        part = over(base - self.host_weights)
        gram = ridge.less(whole.gram, part.gram) if with_gram else None
        return whole, _Sums(whole[0] - part[0], whole[1] - part[1], gram)

    def _pass(self, weights: np.ndarray, y: Callable, count: int, *, with_gram: bool) -> _Sums:
        """For the `count` columns of y(some rows, the design's)."""
        space, width, read = self.view.space, self.view.width, self.view.host_rows()

        def part(index: Any, weigh: Callable) -> list[np.ndarray]:
            chunk = read(index)
            chunk, targets = weigh(chunk), weigh(y(index, chunk))
            squares = np.einsum("rt,rt->t", targets, targets, dtype=np.float64)
            return [targets.T @ chunk, squares, *([chunk.T @ chunk] if with_gram else [])]

        weights = weights if space.unit == 1 else weights / space.unit
        weights = weights.astype(space.dtype, copy=False)
        sides = width, count + with_gram * width
        correlations, squares, *gram = host.sum_rows(
            part, weights, sides, space.problem.layout.block_bytes
        )
        return _Sums(
            host.padded(correlations, (count, width), space.dtype),
            squares.astype(space.dtype),
            *(host.padded(a, (width, width), space.dtype) for a in gram),
        )
