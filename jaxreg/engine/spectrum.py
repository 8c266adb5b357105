"""One factorisation of a Hessian H that inverts H + λ·diag(p) for many λ."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.cholesky import inverse_cholesky, shifted
from jaxreg.engine.products import diagonal_of, matmul, row_products
from jaxreg.engine.streams import host_product
from jaxreg.objective.families import Array

_FEW_COLUMNS = 8
"""A flat direction counts as if it were shared by no more columns than this."""


class Spectrum(NamedTuple):
    """(H + λP)⁻¹ = Bᵀ·diag(1 / (data + λ·penalty))·B. Leading axes are (folds, outputs or 1)."""

    basis: Array
    """B. Where H is only a diagonal, the column means that B takes off by way of the intercept."""
    data: Array
    penalty: Array
    diagonal: Array
    """Of H."""
    lam: Array
    """The λ that it was built at."""
    inflation: Array
    """The largest variance inflation factor of H + λP: how much rounding errors grow."""

    @property
    def dense(self) -> bool:
        return self.basis.ndim > self.data.ndim

    def filters(self, lam: Array) -> Array:
        """1 / (data + λ·penalty), as (folds, λ, outputs, width); 0 for an empty direction."""
        scale = self.data[:, None] + lam[:, :, None] * self.penalty[:, None]
        return reciprocal(scale)

    def enter(self, g: Array) -> Array:
        """B·g, for g (folds, λ, outputs, width)."""
        if self.dense:
            return self._by_group(g, transposed=True)
        return g - self.basis[:, None] * g[..., :1]

    def leave(self, c: Array) -> Array:
        """Bᵀ·c."""
        if self.dense:
            return self._by_group(c, transposed=False)
        shift = (self.basis[:, None] * c).sum(-1, keepdims=True)
        return c - jnp.where(jnp.arange(c.shape[-1]) == 0, shift, 0)

    def solve(self, g: Array, lam: Array) -> Array:
        return self.leave(self.enter(g) * self.filters(lam))

    def _by_group(self, vectors: Array, *, transposed: bool) -> Array:
        # Spelled out: `einsum` may put the basis on the left, where XLA transposes it every time.
        vectors = vectors.swapaxes(1, 2)
        grouped = vectors.reshape(*self.basis.shape[:2], -1, vectors.shape[-1])
        product: Array
        if isinstance(self.basis, np.ndarray) and isinstance(grouped, np.ndarray):
            ((basis,),), ((lanes,),) = self.basis, grouped  # ridge has one group
            product = host_product(lanes, basis.T if transposed else basis)
        else:
            multiply = row_products if transposed else matmul
            product = multiply(grouped.astype(self.basis.dtype), self.basis).astype(grouped.dtype)
        return product.reshape(vectors.shape).swapaxes(1, 2)


def reciprocal(a: Array) -> Array:
    return a.__array_namespace__().where(a > jnp.finfo(a.dtype).tiny ** 0.8, 1 / a, 0)


class Algebra(NamedTuple):
    """The two steps of a factorisation that depend on the library that runs it."""

    inverse_cholesky: Callable[[Array], tuple[Array, Array]]
    """L⁻¹, and the shift of the diagonal that it took."""
    turned: Callable[[Array, Array], Array]
    """From a lower triangle B and a matrix R: VᵀB, for the eigenvectors V of R·Rᵀ."""


def _turned(lower: jax.Array, root: jax.Array) -> jax.Array:
    return jax.lax.linalg.eigh(jnp.inner(root, root), symmetrize_input=False)[0].T @ lower


XLA = Algebra(functools.partial(shifted, inverse_cholesky), _turned)


def _inflation(inverse_factor: Array) -> Array:
    """A dependence among many columns inflates each only a little, but shows whole in one row."""
    squares = inverse_factor**2
    return (
        squares.__array_namespace__().maximum(squares.sum(0), squares.sum(1) / _FEW_COLUMNS).max()
    )


def factorise(
    hessian: Array, penalty: Array, lam: Array, exact: bool, algebra: Algebra = XLA
) -> Spectrum:
    """Whiten H + λP. `exact` also diagonalises P, so that the result holds at every other λ.

    An `eigh` of H itself would lose the columns of small scale. Here the error depends only on
    how collinear the columns are, and on how far another λ lies from this one.
    """
    xp, eps = hessian.__array_namespace__(), jnp.finfo(hessian.dtype).eps
    diagonal = diagonal_of(hessian)
    scale = xp.sqrt(reciprocal(diagonal + lam * penalty))
    basis = hessian * scale
    basis *= scale[:, None]  # in place for NumPy, where fresh memory costs more than arithmetic
    basis, shift = algebra.inverse_cholesky(basis)
    # A shift that had to grow hides how near to singular the matrix is.
    inflation = xp.where(shift > 2 * eps, xp.inf, _inflation(basis))
    basis *= scale
    if exact:
        basis = algebra.turned(basis, basis * xp.sqrt(lam * penalty))
    squares = basis**2
    squares *= penalty
    share = squares.sum(1)
    return Spectrum(basis, xp.maximum(1 - lam * share, eps), share, diagonal, lam, inflation)
