"""The coordinates that a fit is solved in: the columns, their row space, or an orthogonal basis."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import scipy.sparse

from jaxreg.engine import host, host_row_space, row_space
from jaxreg.engine.columns import (
    Penalty,
    column_squares,
    column_variances,
    standardized,
    variance_of,
)
from jaxreg.engine.design import Design
from jaxreg.engine.orthogonal import Orthogonaliser, triangles
from jaxreg.engine.placement import bucket
from jaxreg.engine.programs import jit_recent
from jaxreg.engine.sharding import on_shards
from jaxreg.engine.workspace import Workspace

FEW_ROWS = 256
"""Up to this many, iterating in the row space is cheap however it is done."""
_DROWNING = 1e6
"""A column this much heavier than the lightest that the rows need stays out of the row space."""


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    space: Workspace
    derived: Design | None
    """None for the workspace's own design."""
    penalty: Penalty
    lift: Callable[[np.ndarray], np.ndarray]
    """From these coordinates to those of the workspace's design."""
    least_lam: float = 0
    """Below this λ, rounding in the view itself would show in the answer."""
    cache: dict = dataclasses.field(default_factory=dict)

    @property
    def design(self) -> Design:
        return self.derived or self.space.design

    @property
    def width(self) -> int:
        """Like `on_host` and `host_rows`, this makes no working copy."""
        return len(self.penalty.factor)

    @property
    def on_host(self) -> bool:
        return self._reads_x or host.holds(self.design)

    @property
    def _reads_x(self) -> bool:
        return self.derived is None and self.space.matrix is None and self.space.problem.on_host

    def host_rows(self) -> Callable[[Any], np.ndarray]:
        """A reader of the design's rows, which may leave out columns of padding."""
        if self._reads_x:
            return self.space.centred_rows
        return np.asarray(self.design.matrix).__getitem__

    def variances(self, weights: np.ndarray) -> np.ndarray:
        """Of the columns, under these weights."""
        if not self.on_host:
            return np.asarray(_variances(self.design, self.space.weights(weights)))
        weights = (weights / self.space.unit).astype(self.space.dtype)
        mass = weights.sum(dtype=np.float64)
        first, second = self._host_moments(weights) / mass
        if not (first**2 <= 0.9 * second)[1:].all():  # the centre is far from some mean
            first, second = self._host_moments(weights, first) / mass
        return variance_of(first, second).astype(self.space.dtype)

    def penalties(self, weights: np.ndarray) -> np.ndarray:
        """p for each column, in a fit with these weights."""
        if self.penalty.standardized is None:
            return np.asarray(self.penalty.factor)
        return np.asarray(standardized(self.penalty, self.variances(weights)))

    def squares(self) -> np.ndarray:
        """Each column's sum of squares over all rows."""
        ones = np.ones(self.space.placement.rows)
        if self.on_host:
            return self._host_moments(ones)[1]
        return np.asarray(_squares(self.design, self.space.placement.per_row(ones, np.float64)))

    def _host_moments(self, weights: np.ndarray, origin: Any = None) -> np.ndarray:
        room = self.space.problem.layout.block_bytes
        return host.column_moments(self.host_rows(), weights, self.width, room, origin)

    def theta(self, u: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return self.space.theta(self.lift(u), outputs)


def plain_view(space: Workspace) -> View:
    return View(space, None, space.penalty, lambda u: u)


@on_shards()
def _variances(design: Design, weights: jax.Array) -> jax.Array:
    return column_variances(design, weights[0])


_squares = on_shards()(column_squares)


def reduced_view(view: View, weights: np.ndarray) -> View:
    """In the row space. `weights` matter only for a standardized penalty."""
    space, penalty = view.space, view.penalties(weights)
    rows = space.placement.rows
    weight = row_space.column_weights(view.squares(), penalty)
    lightest = np.partition(weight, -rows)[-rows] if np.count_nonzero(weight) > rows else 0
    if not 0 < lightest < np.inf:
        return dataclasses.replace(view, least_lam=np.inf)
    # Column 0 is kept even if it is empty, as it is without an intercept.
    count = bucket(1 + int((weight[1:] > _DROWNING * lightest).sum()))
    kept = np.argpartition(-weight[1:], min(count, len(weight) - 1) - 1)[: count - 1] + 1
    kept = np.concatenate([[0], kept]).astype(np.int32)
    if view.on_host:
        reduced, basis = host_row_space.reduce(space, penalty, kept)
        expand = functools.partial(host_row_space.expand, space, basis)
    else:
        reduced, basis = row_space.reduce(view.design, None, penalty, kept)
        expand = functools.partial(_expand_on_device, view.design, basis)

    def lift(u: np.ndarray) -> np.ndarray:
        return expand(u.reshape(-1, u.shape[-1])).reshape(*u.shape[:-1], -1)

    # Rows that are nearly dependent leave directions in L that are only rounding errors.
    dependent = np.diagonal(np.asarray(basis.lower)).min() < 1e-3
    least_lam = 1e-7 * np.asarray(basis.norms).max() ** 2 * space.unit if dependent else 0
    factor = row_space.reduced_penalty(penalty, kept, reduced.height)
    view = View(space, reduced, Penalty(factor, None, view.penalty.intercept), lift, least_lam)
    dense = not scipy.sparse.issparse(space.problem.X)
    pays = rows > FEW_ROWS and not space.problem.family.quadratic and dense
    return _decorrelated(view) if pays else view


def _expand_on_device(design: Design, basis: row_space.RowSpace, lanes: np.ndarray) -> np.ndarray:
    padded = np.pad(lanes, ((0, bucket(len(lanes)) - len(lanes)), (0, 0)))
    return np.asarray(row_space.expand(design, None, basis, padded))[: len(lanes)]


def _decorrelated(view: View) -> View:
    """L's first columns hold most of its variance. Uncorrelated, they suit a diagonal Hessian."""
    first = view.design.width - view.design.height
    span = first, first + view.design.height // 4
    design, axes = row_space.decorrelate(view.design, None, span=span)
    lift, back = view.lift, np.asarray(axes).T

    def turned_lift(u: np.ndarray) -> np.ndarray:
        before, head, after = np.split(u, span, -1)
        return lift(np.concatenate([before, head @ back, after], -1))

    return dataclasses.replace(view, derived=design, lift=turned_lift)


def in_float32(view: View) -> View:
    """A row space needs float64 to be found. Rounding it then costs what rounding X did."""
    matrix, factor = _rounded(view.design.matrix, view.penalty.factor)
    return View(
        view.space.with_rows_in(np.float32),
        dataclasses.replace(view.design, matrix=matrix),
        view.penalty._replace(factor=factor),
        lambda u: view.lift(u.astype(np.float64)),
        # Beside a smaller λ, columns whose squares underflow could count.
        max(view.least_lam, 1e-24 * view.space.unit),
    )


@jit_recent
def _rounded(*arrays: jax.Array) -> list[jax.Array]:
    return [a.astype(np.float32) for a in arrays]


def orthogonal_views(view: View, weights: np.ndarray) -> Callable[[float], View]:
    """For the fit with these weights: the view that suits a band around any λ."""
    space = view.space
    centre = np.zeros(view.design.width - 1)
    if view.derived is None:
        centre[: len(space.centre)] = space.centre
    stacked = np.asarray(triangles(view.design, space.weights(weights)[0]))
    finder = Orthogonaliser(stacked, view.penalties(weights), centre, space.placement.rows)

    def at(lam: float) -> View:
        rotation, penalty = finder.basis(lam / space.unit)
        return View(
            space,
            dataclasses.replace(view.design, rotation=rotation),
            Penalty(penalty, None, view.penalty.intercept),
            lambda u: view.lift(u @ rotation.T),
        )

    return at
