"""z = θ₀ + x·θ for new rows, wherever they live, without losing digits to shifted columns."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.api.arrays import check_values
from jaxreg.selection.categories import to_numpy

_BLOCK = 1 << 16


def margins(theta: np.ndarray, X: Any) -> np.ndarray:
    """(fits, rows) from theta (fits, n + 1) and the result of `as_matrix`; refuses bad values."""
    intercepts, slopes = theta[:, :1].astype(np.float64), theta[:, 1:]
    with np.errstate(all="ignore"):
        if isinstance(X, np.ndarray):
            z = _dense(intercepts, slopes, X)
        elif isinstance(X, jax.Array):
            z = _on_devices(intercepts, slopes, X)
        else:
            z = (X @ slopes.T.astype(np.float64)).T + intercepts
    # A bad value in X shows in z, which is far cheaper to scan.
    if not np.isfinite(z).all():
        check_values(X, "X")
    return z


def _dense(intercepts: np.ndarray, slopes: np.ndarray, X: np.ndarray) -> np.ndarray:
    single = X.dtype == slopes.dtype == np.float32 and X.size > _BLOCK
    if single and _single_suffices(intercepts, slopes, X):
        z = slopes @ X.T
    elif X.dtype == np.float64 or X.size <= _BLOCK:
        z = slopes.astype(np.float64, copy=False) @ X.T
    else:
        slopes, z = slopes.astype(np.float64), np.empty((len(slopes), len(X)))
        step = max(_BLOCK // X.shape[1], 64)
        for start in range(0, len(X), step):
            z[:, start : start + step] = slopes @ X[start : start + step].T.astype(np.float64)
    z += intercepts.astype(z.dtype, copy=False)
    return z


def _single_suffices(intercepts: np.ndarray, slopes: np.ndarray, X: np.ndarray) -> bool:
    """Whether float32 sums keep five digits of z on a sample of rows; large terms may cancel."""
    sample = X[:: max(len(X) // 32, 1)].T
    exact = slopes.astype(np.float64) @ sample
    error = abs(slopes @ sample - exact).max(1)
    return bool((error <= 1e-5 * abs(exact + intercepts).mean(1)).all())


def _on_devices(intercepts: np.ndarray, slopes: np.ndarray, X: jax.Array) -> np.ndarray:
    with jax.enable_x64(True):
        centre, spread = _centred_product(slopes, X)
    at_centre = intercepts + slopes @ np.asarray(centre, np.float64)[:, None]
    return at_centre + to_numpy(spread, "X")


@jax.jit
def _centred_product(slopes: jax.Array, X: jax.Array) -> tuple[jax.Array, jax.Array]:
    X = X.astype(jnp.promote_types(X.dtype, slopes.dtype))
    centre = X.mean(0)
    return centre, jnp.matmul(slopes, (X - centre).T, precision="highest")
