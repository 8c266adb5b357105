"""A basis in which nearly or exactly dependent columns are orthogonal.

XᵀX squares the condition number, so it cannot tell a degree-10 polynomial from a repeated column.
This works from a QR factorisation instead. The rank sets the shapes, so after the pass over X the
small matrices are handled on the host.
"""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import linalg

from jaxreg.engine.design import Design
from jaxreg.engine.row_space import column_weights
from jaxreg.engine.sharding import on_shards

_EPS = np.finfo(float).eps
_LOOSE = 1e8
"""A column with this many times the usual squares for its penalty is as good as unpenalised."""


@on_shards()
def triangles(design: Design, weights: jax.Array) -> jax.Array:
    """A matrix with the same column inner products as √W·A: each device's R, stacked."""

    def triangle(*stack: jax.Array) -> jax.Array:
        return jnp.linalg.qr(jnp.vstack(stack), mode="r")

    def part(chunk: Design, weights: jax.Array) -> jax.Array:
        rank = min(design.height, design.width)
        r = triangle(chunk.matrix * jnp.sqrt(weights)[:, None])
        return jnp.pad(r, ((0, rank - len(r)), (0, 0)))

    local = design.in_dense_chunks().fold_rows(part, weights, triangle)
    axes = design.layout.axes
    return jax.lax.all_gather(local, axes, tiled=True) if axes else local


class Orthogonaliser:
    """Finds the rank once, then a basis for any band of λ."""

    def __init__(
        self, stacked: np.ndarray, penalty: np.ndarray, centre: np.ndarray, rows: int
    ) -> None:
        """Column 0 is the intercept's, and `centre` is what was subtracted from the others."""
        r = linalg.qr(stacked, mode="r")[0][: stacked.shape[1]] if stacked[0, 0] else stacked
        self.root_mass = r[0, 0]
        self.mean = r[0, 1:] / r[0, 0] if r[0, 0] else np.zeros(r.shape[1] - 1)
        self.slopes = r[1:, 1:] if r[0, 0] else r[:, 1:]
        self.penalty = penalty[1:]
        # Rounding in the data is relative to its size before centring.
        norms = np.linalg.norm(r[:, 1:], axis=0)
        noise = 4 * _EPS * np.sqrt(rows + 100) * (norms + abs(r[0, 0] * centre))
        noise, free = np.minimum(noise, 1e-7 * norms), self.penalty == 0
        self.span = _least_penalty_span(self.slopes, self.penalty, noise)
        own = _least_norm_span(self.slopes[:, free], self.penalty[free], noise[free])
        self.unpenalised = own.shape[1]
        """How many directions no penalty holds."""

    def basis(self, lam: float) -> tuple[np.ndarray, np.ndarray]:
        """T and q such that A·T has orthogonal columns and the penalty on T·u is Σ q·u²."""
        width, rank = len(self.penalty) + 1, self.span.shape[1]
        columns = min(width, rank + 1 + -(rank + 1) % 8)
        rotation, penalty = np.zeros((width, columns)), np.ones(columns)
        rotation[0, 0], penalty[0] = 1, 0
        if rank:
            root = np.sqrt(self.penalty)[:, None]
            stack = [self.slopes @ self.span] + ([np.sqrt(lam) * root * self.span] if lam else [])
            r = linalg.qr(np.vstack(stack), mode="r")[0][:rank]
            whitened = linalg.solve_triangular(r, self.span.T, trans="T").T
            _, values, turn = linalg.svd(root * whitened, full_matrices=False)
            values[max(rank - self.unpenalised, 0) :] = 0
            rotation[1:, 1 : rank + 1] = whitened @ turn.T
            rotation[0, 1:] = -self.mean @ rotation[1:, 1:]
            penalty[1 : rank + 1] = values**2
        return rotation, penalty


def _least_penalty_span(r: np.ndarray, penalty: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """A basis of the slopes that have the least penalty among all that fit equally well.

    Columns that their penalty hardly holds are first made independent of each other. Otherwise what
    rounding leaves of their difference would pass for a column, whose huge slopes cost nothing.
    """
    weight = column_weights(noise**2, penalty)
    held = weight[(weight > 0) & (penalty > 0)]
    loose = weight > (_LOOSE * np.median(held) if len(held) else np.inf)
    if loose.sum() < 2:
        return _least_norm_span(r, penalty, noise)
    mix = _least_norm_span(r[:, loose], penalty[loose], noise[loose])
    mix /= np.linalg.norm(mix, axis=0)
    mixed = _least_norm_span(
        np.hstack([r[:, loose] @ mix, r[:, ~loose]]),
        np.concatenate([penalty[loose] @ mix**2, penalty[~loose]]),
        np.concatenate([noise[loose] @ np.abs(mix), noise[~loose]]),
    )
    span = np.empty((len(penalty), mixed.shape[1]))
    span[loose], span[~loose] = mix @ mixed[: mix.shape[1]], mixed[mix.shape[1] :]
    return span


def _least_norm_span(r: np.ndarray, penalty: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The same, with a slight penalty standing in for none."""
    width = r.shape[1]
    alive = np.flatnonzero(noise > 0)
    if not len(alive) or not len(r):
        return np.zeros((width, 0))
    pivoted, order = linalg.qr(r[:, alive] / noise[alive], mode="r", pivoting=True)
    # A column is independent if what is left of it exceeds the noise of all that was taken off.
    rank = int((np.abs(np.diagonal(pivoted)) > 1).sum())
    inverse = linalg.solve_triangular(pivoted[:rank, :rank], np.eye(rank))
    rank = int(np.cumprod(np.linalg.norm(inverse, axis=0) < 1).sum())
    order = alive[order]
    span = np.zeros((width, rank))
    span[order[:rank], np.arange(rank)] = 1
    if rank in (0, len(alive)):
        return span

    # How the other columns follow from the independent ones. Rounding errors in it are removed,
    # or a large repeated column would seem to depend on a small unrelated one.
    dependence = linalg.solve_triangular(pivoted[:rank, :rank], pivoted[:rank, rank:])
    error = np.linalg.norm(inverse[:rank, :rank], axis=1)[:, None]
    dependence[np.abs(dependence) < error * np.hypot(1, np.linalg.norm(dependence, axis=0))] = 0
    span[order[rank:]] = dependence.T
    span *= noise[:, None]

    # Independent columns that nothing depends on keep their own coordinate.
    tied = dependence.any(1)
    if tied.any():
        involved = np.flatnonzero(span[:, tied].any(1))
        root = _penalty_roots(penalty[involved], noise[involved])[:, None]
        scaled = span[np.ix_(involved, tied)] / root
        # Householder QR keeps small rows accurate only when they come last.
        rows = np.argsort(-np.abs(scaled).max(1))
        q = linalg.qr(scaled[rows], mode="economic", pivoting=True)[0]
        span[np.ix_(involved[rows], tied)] = q / root[rows]
    return span


def _penalty_roots(penalty: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """√p. Unpenalised columns share one that is slight even for the smallest of them."""
    root, held = np.sqrt(penalty), penalty > 0
    if held.all() or not held.any():
        return np.where(held, root, 1)
    usual = noise[~held].min() * np.median(root[held] / noise[held])
    return np.where(held, root, 1e-10 * min(root[held].min(), usual))
