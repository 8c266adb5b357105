"""Polynomial features."""

import functools
import numbers

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxreg.objective.arrays import as_floats, check_design


@functools.partial(jax.jit, static_argnames="degree")
def polynomial_features(X: ArrayLike, degree: int) -> jax.Array:
    """Every product of 1 to `degree` columns of X, by degree: x₁, x₂, x₁², x₁x₂, x₂², …

    There is no column of ones, so n columns become C(n + degree, degree) − 1.

    >>> print(polynomial_features(jnp.array([[2, 3]]), 2))
    [[2. 3. 4. 6. 9.]]
    """
    if not isinstance(degree, numbers.Integral) or degree < 1:
        raise ValueError(f"degree must be an integer of at least 1; got {degree!r}")
    (X,) = as_floats(X)
    check_design(X)
    columns = np.arange(X.shape[1])
    blocks, last_factor = [X], columns
    for _ in range(degree - 1):
        # Extending a product only by columns from its last factor on lists each product once.
        product, last_factor = np.nonzero(last_factor[:, None] <= columns)
        blocks.append(blocks[-1][:, product] * X[:, last_factor])
    return jnp.concatenate(blocks, axis=1)
