"""One factorisation of a Hessian H that inverts H + λ·diag(p) for many λ."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular


class Spectrum(NamedTuple):
    """(H + λP)⁻¹ = Bᵀ·diag(1 / (data + λ·penalty))·B. Leading axes are (folds, outputs or 1)."""

    basis: jax.Array | None
    """B; None stands for the identity."""
    data: jax.Array
    penalty: jax.Array
    diagonal: jax.Array
    """Of H."""
    lam: jax.Array
    """The λ that it was built at."""
    inflation: jax.Array
    """The largest variance inflation factor of H + λP: how much rounding errors grow."""

    def filters(self, lam: jax.Array) -> jax.Array:
        """1 / (data + λ·penalty), as (folds, λ, outputs, width); 0 for an empty direction."""
        scale = self.data[:, None] + lam[:, :, None] * self.penalty[:, None]
        return reciprocal(scale)

    def enter(self, g: jax.Array) -> jax.Array:
        return self._product("fwkn,fkrn->fwkr", g)

    def leave(self, c: jax.Array) -> jax.Array:
        return self._product("fwkr,fkrn->fwkn", c)

    def solve(self, g: jax.Array, lam: jax.Array) -> jax.Array:
        return self.leave(self.enter(g) * self.filters(lam))

    def _product(self, pattern: str, vectors: jax.Array) -> jax.Array:
        if self.basis is None:
            return vectors
        if self.basis.shape[1] == 1:
            return jnp.einsum(pattern.replace(",fk", ",f"), vectors, self.basis[:, 0])
        return jnp.einsum(pattern, vectors, self.basis)


def reciprocal(a: jax.Array) -> jax.Array:
    return jnp.where(a > jnp.finfo(a.dtype).tiny ** 0.8, 1 / a, 0)


def shifted_cholesky(unit: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The factor of a matrix with unit diagonal, plus the least shift that rounding allows."""
    identity = jnp.eye(len(unit), dtype=unit.dtype)

    def failed(state: tuple[jax.Array, jax.Array]) -> jax.Array:
        lower, shift = state
        return ~(lower[-1, -1] > 0) & (shift < 1)

    def retry(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        shift = state[1] * 16
        return jax.lax.linalg.cholesky(unit + shift * identity, symmetrize_input=False), shift

    first = jnp.asarray(jnp.finfo(unit.dtype).eps / 16)
    return jax.lax.while_loop(failed, retry, (jnp.zeros_like(unit), first))


def factorise(hessian: jax.Array, penalty: jax.Array, lam: jax.Array, exact: bool) -> Spectrum:
    """Whiten H + λP. `exact` also diagonalises P, so that the result holds at every other λ.

    An `eigh` of H itself would lose the columns of small scale. Here the error depends only on
    how collinear the columns are, and on how far another λ lies from this one.
    """
    diagonal = jnp.diagonal(hessian)
    scale = jnp.sqrt(reciprocal(diagonal + lam * penalty))
    identity = jnp.eye(len(scale), dtype=scale.dtype)
    lower, shift = shifted_cholesky(jnp.where(identity > 0, 1, hessian * scale * scale[:, None]))
    inverse = solve_triangular(lower, identity, lower=True)
    # A shift that had to grow hides how near to singular the matrix is.
    inflation = (inverse**2).sum(0).max()
    inflation = jnp.where(shift > 2 * jnp.finfo(shift.dtype).eps, jnp.inf, inflation)
    basis = inverse * scale
    if exact:
        root = basis * jnp.sqrt(lam * penalty)
        basis = jax.lax.linalg.eigh(jnp.inner(root, root), symmetrize_input=False)[0].T @ basis
    share = basis**2 @ penalty
    data = jnp.maximum(1 - lam * share, jnp.finfo(share.dtype).eps)
    return Spectrum(basis, data, share, diagonal, lam, inflation)
