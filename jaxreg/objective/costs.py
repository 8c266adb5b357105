"""The three costs: J(θ) = (1/m) Σᵢ ℓ(zᵢ, yᵢ) + (λ / 2m) Σⱼ₌₁..ₙ θⱼ², with z = θ₀ + x·θ₁..ₙ."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxreg.objective.arrays import as_floats, check_targets, one_lambda
from jaxreg.objective.families import LINEAR, LOGISTIC, SOFTMAX, Family
from jaxreg.objective.predictions import margins


@jax.jit
def linear_cost(theta: ArrayLike, X: ArrayLike, y: ArrayLike, lam: ArrayLike = 0.0) -> jax.Array:
    """J = (1/2m) Σᵢ (zᵢ − yᵢ)² + (λ / 2m) Σⱼ₌₁..ₙ θⱼ², with z = θ₀ + x·θ₁..ₙ.

    An m × K y takes a K × (n + 1) theta and gives the sum of the K costs, so row k of `jax.grad`
    is the gradient of target k. A negative λ gives NaN.

    >>> print(linear_cost(jnp.array([0, 1]), jnp.array([[1], [2]]), jnp.array([1, 4]), 2))
    1.5
    """
    return _cost(LINEAR, theta, X, y, lam)


@jax.jit
def logistic_cost(theta: ArrayLike, X: ArrayLike, y: ArrayLike, lam: ArrayLike = 0.0) -> jax.Array:
    """J = −(1/m) Σᵢ [yᵢ log hᵢ + (1 − yᵢ) log(1 − hᵢ)] + (λ / 2m) Σⱼ₌₁..ₙ θⱼ², h = sigmoid(z).

    It stays finite where h rounds to 0 or 1. An m × K y takes a K × (n + 1) theta and gives the
    sum of the K costs. A negative λ, or a y outside [0, 1], gives NaN.

    >>> print(f"{logistic_cost(jnp.zeros(2), jnp.array([[1], [2]]), jnp.array([0, 1])):.3f}")
    0.693
    """
    return _cost(LOGISTIC, theta, X, y, lam)


@jax.jit
def softmax_cost(theta: ArrayLike, X: ArrayLike, y: ArrayLike, lam: ArrayLike = 0.0) -> jax.Array:
    """J = (1/m) Σᵢ [logsumexp(zᵢ) − yᵢ·zᵢ] + (λ / 2m) Σₖ Σⱼ₌₁..ₙ θₖⱼ².

    theta is K × (n + 1) and y is m × K, one-hot. A negative λ, or a row of y that is not a set of
    probabilities summing to 1, gives NaN.

    >>> print(f"{softmax_cost(jnp.zeros((3, 2)), jnp.ones((3, 1)), jnp.eye(3)):.3f}")  # log 3
    1.099
    """
    return _cost(SOFTMAX, theta, X, y, lam)


def _cost(
    family: Family, theta: ArrayLike, X: ArrayLike, y: ArrayLike, lam: ArrayLike
) -> jax.Array:
    theta, X, y = as_floats(theta, X, y)
    lam = one_lambda(lam, X)
    check_targets(X, y)
    z, targets = jnp.atleast_2d(margins(theta, X)), jnp.atleast_2d(y.T)
    if family.coupled and len(targets) == 1:
        raise ValueError(f"y must be one-hot, m × K; got shape {y.shape}. See jax.nn.one_hot")
    if z.shape != targets.shape:
        raise ValueError(
            f"theta needs one row per column of y; got theta {theta.shape} and y {y.shape}. "
            "Use jax.vmap for the costs of several models"
        )
    cost = (family.loss(z, targets).sum() + lam / 2 * (theta[..., 1:] ** 2).sum()) / len(X)
    # A factor, unlike a `where` on the result, carries the NaN into the gradient too.
    return cost * jnp.where((lam >= 0) & _in_range(family, targets), 1, jnp.nan)


def _in_range(family: Family, targets: jax.Array) -> jax.Array | bool:
    if not family.classifies:
        return True
    valid = (targets >= 0) & (targets <= 1)
    if family.coupled:
        # The slack admits probabilities that were rounded to half precision.
        valid &= abs(targets.sum(0, keepdims=True) - 1) < 0.01
    return valid.all()
