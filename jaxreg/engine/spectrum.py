"""One factorisation of a Hessian H that inverts H + λ·diag(p) for many λ."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.engine.cholesky import inverse_cholesky, shifted
from jaxreg.engine.products import diagonal_of, matmul, row_products
from jaxreg.objective.families import Array


class Spectrum(NamedTuple):
    """(H + λP)⁻¹ = Bᵀ·diag(1 / (data + λ·penalty))·B. Leading axes are (folds, outputs or 1)."""

    basis: jax.Array
    """B. Where H is only a diagonal, the column means that B takes off by way of the intercept."""
    data: Array
    penalty: Array
    diagonal: jax.Array
    """Of H."""
    lam: jax.Array
    """The λ that it was built at."""
    inflation: jax.Array
    """The largest variance inflation factor of H + λP: how much rounding errors grow."""

    @property
    def dense(self) -> bool:
        return self.basis.ndim > self.data.ndim

    def filters(self, lam: Array) -> Array:
        """1 / (data + λ·penalty), as (folds, λ, outputs, width); 0 for an empty direction."""
        scale = self.data[:, None] + lam[:, :, None] * self.penalty[:, None]
        return reciprocal(scale)

    def enter(self, g: jax.Array) -> jax.Array:
        """B·g, for g (folds, λ, outputs, width)."""
        if self.dense:
            return self._by_group(row_products, g)
        return g - self.basis[:, None] * g[..., :1]

    def leave(self, c: jax.Array) -> jax.Array:
        """Bᵀ·c."""
        if self.dense:
            return self._by_group(matmul, c)
        shift = (self.basis[:, None] * c).sum(-1, keepdims=True)
        return c - jnp.where(jnp.arange(c.shape[-1]) == 0, shift, 0)

    def solve(self, g: jax.Array, lam: jax.Array) -> jax.Array:
        return self.leave(self.enter(g) * self.filters(lam))

    def _by_group(self, product: Callable, vectors: jax.Array) -> jax.Array:
        # Spelled out: `einsum` may put the basis on the left, where XLA transposes it every time.
        vectors = vectors.swapaxes(1, 2)
        grouped = vectors.reshape(*self.basis.shape[:2], -1, vectors.shape[-1])
        return product(grouped, self.basis).reshape(vectors.shape).swapaxes(1, 2)


def reciprocal(a: Array) -> Array:
    return a.__array_namespace__().where(a > jnp.finfo(a.dtype).tiny ** 0.8, 1 / a, 0)


def factorise(hessian: jax.Array, penalty: jax.Array, lam: jax.Array, exact: bool) -> Spectrum:
    """Whiten H + λP. `exact` also diagonalises P, so that the result holds at every other λ.

    An `eigh` of H itself would lose the columns of small scale. Here the error depends only on
    how collinear the columns are, and on how far another λ lies from this one.
    """
    diagonal = diagonal_of(hessian)
    scale = jnp.sqrt(reciprocal(diagonal + lam * penalty))
    inverse, shift = shifted(inverse_cholesky, hessian * scale * scale[:, None])
    # A shift that had to grow hides how near to singular the matrix is.
    inflation = (inverse**2).sum(0).max()
    inflation = jnp.where(shift > 2 * jnp.finfo(shift.dtype).eps, jnp.inf, inflation)
    basis = inverse * scale
    spectrum = Spectrum(basis, *_shares(basis, penalty, lam), diagonal, lam, inflation)
    if not exact:
        return spectrum
    vectors, _ = jax.lax.linalg.eigh(coupling(spectrum, penalty), symmetrize_input=False)
    return rotated(spectrum, penalty, vectors.T)


def coupling(spectrum: Spectrum, penalty: jax.Array) -> jax.Array:
    """λP in the spectrum's basis."""
    root = spectrum.basis * jnp.sqrt(spectrum.lam * penalty)
    return jnp.inner(root, root)


def rotated(spectrum: Spectrum, penalty: jax.Array, rotation: jax.Array) -> Spectrum:
    basis = rotation @ spectrum.basis
    data, share = _shares(basis, penalty, spectrum.lam)
    return spectrum._replace(basis=basis, data=data, penalty=share)


def _shares(basis: jax.Array, penalty: jax.Array, lam: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The diagonals of H and P in a basis that whitens H + λP."""
    share = (basis**2 * penalty).sum(1)
    return jnp.maximum(1 - lam * share, jnp.finfo(share.dtype).eps), share
