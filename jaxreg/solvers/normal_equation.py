"""Ridge regression in closed form."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jax.typing import ArrayLike

from jaxreg.objective.arrays import as_floats, check_targets, one_lambda
from jaxreg.solvers.echelon import echelon, lengths
from jaxreg.solvers.loop import dot


@jax.jit
def normal_equation(X: ArrayLike, y: ArrayLike, lam: ArrayLike = 0.0) -> jax.Array:
    """θ = (AᵀA + λ·diag(0, 1, …, 1))⁻¹ Aᵀy with A = [1 X], which minimises `linear_cost`.

    AᵀA is never formed, and the work is O(m·n·min(m, n)). At λ = 0 with dependent columns, the
    slopes are those of least norm. An m × K y gives a K × (n + 1) theta. A negative λ or data
    that is not finite gives NaN.

    >>> print(normal_equation(jnp.array([[0], [1], [2]]), jnp.array([1, 3, 5]), 2).round(4))
    [2. 1.]
    """
    X, y = as_floats(X, y)
    lam = one_lambda(lam, X)
    check_targets(X, y)
    Y = y.reshape(len(y), -1)
    slopes = _slopes(X, Y, lam) if len(X) > 1 and X.size else jnp.zeros_like(dot(X.T, Y))
    theta = jnp.vstack([Y.mean(0) - dot(X.mean(0), slopes), slopes]).T
    theta = jnp.where((lam >= 0) & jnp.isfinite(X).all(), theta, jnp.nan)
    return theta if y.ndim == 2 else theta[0]


@jax.custom_jvp
def _slopes(X: jax.Array, Y: jax.Array, lam: jax.Array) -> jax.Array:
    centred = _centre(X)
    # The rounding of the data as stored, and then of the sums that the factorisation takes.
    noise = jnp.finfo(X.dtype).eps * (lengths(X) + (8 + len(X) ** 0.5 / 2) * lengths(centred))
    R, C = echelon(centred, _centre(Y), noise)

    # θ = Rᵀ(RRᵀ + λI)⁻¹C. Each equation is scaled to unit size, and an empty one is replaced.
    size = lengths(R.T)
    root = jnp.where(size > 0, jnp.sqrt(lam), 1)
    unit = jnp.hypot(size, root)[:, None]
    R, C, root = R / unit, C / unit, root[:, None] / unit
    factor = jnp.linalg.qr(jnp.vstack([R.T, jnp.diag(root[:, 0])]), mode="r"), False
    dual = cho_solve(factor, C)
    slopes = dot(R.T, dual)
    correction = cho_solve(factor, C - dot(R, slopes) - root**2 * dual)
    return slopes + dot(R.T, correction)


@_slopes.defjvp
def _slopes_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    # Pivots and dropped columns are no path for a derivative, so take the plain formula's. Where
    # that formula is too ill conditioned to reproduce the slopes, its derivative is unusable too.
    slopes = _slopes(*primals)
    plain, change = jax.jvp(_plain_slopes, primals, tangents)
    spread = lengths(_centre(primals[0]))[:, None]
    slack = jnp.finfo(slopes.dtype).eps ** 0.25
    agree = lengths(spread * (plain - slopes)) <= slack * lengths(spread * slopes)
    return slopes, change * jnp.where(agree, 1, jnp.nan)


def _plain_slopes(X: jax.Array, Y: jax.Array, lam: jax.Array) -> jax.Array:
    (m, n), X, Y = X.shape, _centre(X), _centre(Y)
    gram = dot(X.T, X) if m > n else dot(X, X.T)
    if m <= n:
        # Centring made the vector of ones a null vector. Y has none of it, so any value will do.
        gram += jnp.trace(gram) / m**2
    factor = jnp.linalg.cholesky(gram + lam * jnp.eye(len(gram), dtype=X.dtype)), True
    return cho_solve(factor, dot(X.T, Y)) if m > n else dot(X.T, cho_solve(factor, Y))


def _centre(X: jax.Array) -> jax.Array:
    # The second pass removes the rounding error of a mean that dwarfs the spread.
    X = X - X.mean(0)
    return X - X.mean(0)
