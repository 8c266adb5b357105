"""From coefficients to margins, and from margins to classes and probabilities."""

import functools

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxreg.objective.arrays import as_floats, check_design
from jaxreg.objective.families import Array, Family, family_named


@jax.jit
def sigmoid(z: ArrayLike) -> jax.Array:
    """g(z) = 1 / (1 + e⁻ᶻ), elementwise and without overflow.

    >>> print(sigmoid(jnp.array([-1000, 0, 1000])))
    [0.  0.5 1. ]
    """
    return jax.nn.sigmoid(*as_floats(z))


@jax.jit
def margins(theta: ArrayLike, X: ArrayLike) -> jax.Array:
    """z = θ₀ + x·θ₁..ₙ for each row x of X. theta is (..., n + 1) and z is (..., m).

    >>> print(margins(jnp.array([1, 2]), jnp.array([[0], [3]])))
    [1. 7.]
    """
    theta, X = as_floats(theta, X)
    check_design(X)
    _check_width(theta, X.shape[1])
    return theta[..., :1] + jnp.matmul(theta[..., 1:], X.T, precision="highest")


@functools.partial(jax.jit, static_argnames="family")
def predict(theta: ArrayLike, X: ArrayLike, *, family: str) -> jax.Array:
    """What one model predicts for each row of X.

    "linear" gives z = θ₀ + x·θ₁..ₙ, with a column per row of a 2-D theta. The other families give
    class indices: 1 where sigmoid(z) ≥ 0.5 for a 1-D theta, and the largest z for K × (n + 1).
    Use `jax.vmap` for a path of models.

    >>> print(predict(jnp.array([-1, 1]), jnp.array([[0], [1], [2]]), family="logistic"))
    [0 1 1]
    """
    traits, z = family_named(family), margins(theta, X)
    if z.ndim > 2:
        raise ValueError("predict takes one model, so theta is 1-D or 2-D; jax.vmap it over λ")
    if traits.coupled and z.ndim == 1:
        raise ValueError(f"family={family!r} needs a K × (n + 1) theta, with a row per class")
    return decide(traits, jnp.atleast_2d(z)) if traits.classifies else z.T


def decide(family: Family, z: Array, multilabel: bool = False) -> Array:
    """Class indices (..., rows) from margins (..., outputs, rows); 0/1 per output if multilabel."""
    xp = z.__array_namespace__()
    if multilabel:
        return (z >= 0).astype(int)
    if _is_binary(family, z):
        return (z[..., 0, :] >= 0).astype(int)
    return xp.argmax(z, axis=-2)


def probabilities(family: Family, z: Array, multilabel: bool = False) -> Array:
    """Probabilities (..., classes, rows) from margins (..., outputs, rows).

    One output gives two classes, several give h / Σh, and multilabel gives each h as it is.
    """
    if family.log_mean is None:
        raise ValueError(f"family={family.name!r} has no classes, and so no probabilities")
    xp = z.__array_namespace__()
    if multilabel:
        return xp.exp(family.log_mean(z))
    if _is_binary(family, z):
        z = xp.concat([-z, z], axis=-2)
    # Normalising the logarithms keeps h / Σh defined where every h underflows.
    log_h = family.log_mean(z)
    h = xp.exp(log_h - log_h.max(axis=-2, keepdims=True))
    return h / h.sum(axis=-2, keepdims=True)


def _is_binary(family: Family, z: Array) -> bool:
    return z.shape[-2] == 1 and not family.coupled


def _check_width(theta: jax.Array, n: int) -> None:
    if theta.shape[-1:] == (n + 1,):
        return
    hint = ""
    if theta.shape == (n + 1, 1):
        hint = " Pass a column vector as theta.ravel()."
    elif theta.shape[-1:] == (n,) or theta.shape == (n, 1):
        hint = (
            " This theta fits only an X that has a column of ones. Drop that column:"
            " theta[0] is the intercept, and X never carries one."
        )
    raise ValueError(
        f"X has {n} columns, so theta needs {n + 1} entries on its last axis; "
        f"got shape {theta.shape}.{hint}"
    )
