"""Values cannot raise under trace. So bad ones are replaced, and the fits they touch are marked."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxreg.engine.traced.arguments import Options, Settings


@jax.custom_jvp
def patched(value: jax.Array, good: jax.Array, fill: Any) -> jax.Array:
    """A `where` that lets derivatives through, so that a bad fit's NaN reaches its cause."""
    return jnp.where(good, value, fill)


patched.defjvps(lambda tangent, *_: tangent, None, None)


def finite(value: jax.Array, axis: Any = None) -> tuple[jax.Array, jax.Array]:
    """The value without NaN or infinity, and whether it had none along `axis`."""
    good = jnp.isfinite(value)
    return patched(value, good, 0), good.all(axis)


def nonnegative(value: jax.Array) -> tuple[jax.Array, jax.Array]:
    good = jnp.isfinite(value) & (value >= 0)
    return patched(value, good, 1), good.all()


def clean_targets(y: jax.Array, options: Options) -> tuple[jax.Array, jax.Array]:
    """y, and which outputs it is fit for."""
    family = options.family
    if options.num_classes:
        good = (y >= 0) & (y < options.num_classes) & (y == jnp.round(y))
        return jnp.where(good, y, 0).astype(jnp.int32), good.all()
    if not family.classifies:
        return finite(y, 0)
    good = (y >= 0) & (y <= 1)
    if not family.coupled:
        return patched(y, good, 0.5), good.all(0)
    # The slack admits probabilities that were rounded to half precision.
    good = good.all(1, keepdims=True) & (abs(y.sum(1, keepdims=True) - 1) < 0.01)
    y = patched(y, good, 1)
    return y / y.sum(1, keepdims=True), good.all()


def clean_settings(settings: Settings) -> tuple[Settings, jax.Array]:
    """The settings, and which fits (λ, outputs or 1) they are good for."""
    lams, theta0, class_weight = settings.lams, settings.theta0, settings.class_weight
    usable = jnp.isfinite(lams) & (lams >= 0)
    # A repeat of the largest λ is quick to fit, and misleads no neighbour on the path.
    lams = patched(lams, usable, jnp.where(usable, lams, 0).max() + ~usable.any())
    factor, good = nonnegative(settings.penalty_factor)
    good &= usable[:, None]
    if class_weight is not None:
        class_weight, good_classes = nonnegative(class_weight)
        good &= good_classes
    if theta0 is not None:
        theta0, good_start = finite(theta0, -1)
        good &= good_start
    if settings.tol is not None:
        good &= jnp.isfinite(settings.tol) & (settings.tol > 0)
    return Settings(lams, factor, class_weight, theta0, settings.tol, settings.max_iter), good


def training_weights(
    weights: jax.Array, y: jax.Array, class_weight: Any, options: Options, total: Any
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The weights over a unit that brings them near 1, that unit, and whether they are valid."""
    weights, good = nonnegative(weights)
    weights = _by_class(weights, y, class_weight, options, total)
    largest = total(jax.lax.stop_gradient(weights).max(), jax.lax.pmax)
    usable = jnp.isfinite(largest) & (largest > 0)
    # Dividing the weights and λ by one power of two changes no digit of the answer.
    unit = jnp.ldexp(jnp.ones_like(largest), jnp.frexp(jnp.where(usable, largest, 1))[1] - 1)
    return patched(weights / unit, usable, 1), unit, good & usable


def _by_class(
    weights: jax.Array, y: jax.Array, class_weight: Any, options: Options, total: Any
) -> jax.Array:
    """Each row's weight times its class's. A row of probabilities gets their mix."""
    if class_weight is None and not options.balanced:
        return weights
    if y.ndim == 2 and y.shape[1] == 1:
        y = jnp.hstack([1 - y, y])
    if options.balanced:
        mass = weights @ y if y.ndim == 2 else jnp.bincount(y, weights, length=options.num_classes)
        mass = total(mass)
        class_weight = mass.sum() / jnp.maximum((mass > 0).sum(), 1) / jnp.where(mass > 0, mass, 1)
    return weights * (y @ class_weight if y.ndim == 2 else class_weight[y])
