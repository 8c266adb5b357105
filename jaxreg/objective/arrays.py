"""The dtype and shape rules that the pure functions share."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


def as_floats(*values: ArrayLike) -> list[jax.Array]:
    """The values in one dtype: their widest float, at least float32, or JAX's default float."""
    arrays = [jnp.asarray(value) for value in values]
    if any(jnp.iscomplexobj(array) for array in arrays):
        raise TypeError("expected real numbers; got a complex array")
    floats = [array for array in arrays if jnp.issubdtype(array.dtype, jnp.floating)]
    # As in JAX, a Python float gives way to any array that has a dtype of its own.
    sizes = [array.dtype.itemsize for array in floats if not array.weak_type]
    dtype = jnp.float32 if sizes and max(sizes) <= 4 else jnp.result_type(float)
    return [array.astype(dtype) for array in arrays]


def check_design(X: jax.Array) -> None:
    if X.ndim != 2:
        raise ValueError(
            f"X must be m × n; got shape {X.shape}. Use X[:, None] for a single feature "
            "and X[None, :] for a single row"
        )


def check_targets(X: jax.Array, y: jax.Array) -> None:
    check_design(X)
    if y.ndim not in (1, 2) or len(y) != len(X):
        raise ValueError(f"y must be m or m × K, where X has m = {len(X)} rows; got {y.shape}")
    if len(X) == 0:
        raise ValueError("X and y have no rows")


def one_lambda(lam: ArrayLike, like: jax.Array) -> jax.Array:
    """λ as a scalar in the dtype of the data."""
    if jnp.asarray(lam).ndim:
        shape = jnp.asarray(lam).shape
        raise ValueError(f"lam must be one number; got shape {shape}. Use jax.vmap for several")
    return jnp.asarray(lam, like.dtype)
