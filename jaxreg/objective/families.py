"""The families: a loss on one row's margins, and the traits that other code branches on."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

Array = Any
"""A NumPy or a JAX array. Code that takes either finds its functions by `__array_namespace__`."""


@dataclasses.dataclass(frozen=True)
class Family:
    """A loss and its traits. Margins and targets are (..., outputs, rows), rows last."""

    name: str
    loss: Callable[[jax.Array, jax.Array], jax.Array]
    """ℓ(z, y). A coupled family reduces the outputs axis to length 1."""
    link: Callable[[jax.Array, jax.Array], jax.Array]
    """The constant margin that best fits targets with these means of y and of 1 − y."""
    log_mean: Callable[[Array], Array] | None
    """log h(z), up to a constant per row if coupled. None where there are no classes."""
    default_metric: str
    quadratic: bool = False
    coupled: bool = False

    @property
    def classifies(self) -> bool:
        return self.log_mean is not None

    def slope(self, z: jax.Array, y: jax.Array) -> jax.Array:
        """∂ℓ/∂z."""
        return jax.grad(lambda z: self.loss(z, y).sum())(z)

    def curvature(self, z: jax.Array, y: jax.Array) -> jax.Array:
        """∂²ℓ/∂z² of each output on its own: the diagonal, where outputs are coupled."""
        if self.coupled:
            # Probing each output would cost outputs² a row. With y = 0 the slope is h.
            h = self.slope(z, jnp.zeros_like(z))
            return h * (1 - h)
        return jax.jvp(lambda z: self.slope(z, y), (z,), (jnp.ones_like(z),))[1]


def _squared_loss(z: jax.Array, y: jax.Array) -> jax.Array:
    return (z - y) ** 2 / 2


def _logistic_loss(z: jax.Array, y: jax.Array) -> jax.Array:
    # y·softplus(−z) + (1 − y)·softplus(z), with the one exponential that both terms share.
    # Branching with `where`, unlike `abs` and `maximum`, keeps the derivatives right at z = 0.
    positive = z >= 0
    return jnp.where(positive, 1 - y, -y) * z + jnp.log1p(jnp.exp(jnp.where(positive, -z, z)))


def _softmax_loss(z: jax.Array, y: jax.Array) -> jax.Array:
    shifted = z - jax.lax.stop_gradient(z.max(-2, keepdims=True))
    # The largest term of the sum is 1. Taking it out first keeps a tiny loss accurate.
    top = (shifted == 0).astype(z.dtype)
    rest = (jnp.exp(shifted) - top).sum(-2, keepdims=True) + (top.sum(-2, keepdims=True) - 1)
    return jnp.log1p(rest) - (y * shifted).sum(-2, keepdims=True)


def _log_share(share: jax.Array) -> jax.Array:
    # An absent class gets a finite margin whose probability is below float64's resolution.
    return jnp.log(jnp.maximum(share, 1e-18))


def _log_sigmoid(z: Array) -> Array:
    xp = z.__array_namespace__()
    return xp.minimum(z, 0) - xp.log1p(xp.exp(-xp.abs(z)))


LINEAR = Family("linear", _squared_loss, lambda mean, _: mean, None, "mse", quadratic=True)
LOGISTIC = Family(
    "logistic",
    _logistic_loss,
    lambda mean, rest: _log_share(mean) - _log_share(rest),
    _log_sigmoid,
    "log_loss",
)
SOFTMAX = Family(
    "softmax",
    _softmax_loss,
    lambda mean, _: _log_share(mean),
    lambda z: z,
    "log_loss",
    coupled=True,
)
FAMILIES = {family.name: family for family in (LINEAR, LOGISTIC, SOFTMAX)}


def family_named(name: str) -> Family:
    if not isinstance(name, str) or name not in FAMILIES:
        raise ValueError(f"family must be one of {', '.join(map(repr, FAMILIES))}; got {name!r}")
    return FAMILIES[name]
