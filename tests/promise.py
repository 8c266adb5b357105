"""Seeded problems, and the accuracy promise as a check against the reference.

Every new shape compiles anew, so most tests use `ROWS` × `COLUMNS` and as many λ as `LAMS`.
"""

import numpy as np
from scipy import sparse, special

import jaxreg
from tests import reference

ROWS, COLUMNS, CLASSES = 240, 7, 3
LAMS = np.array([1e12, 1e4, 30, 1, 1e-3, 1e-9, 0])
POSITIVE_LAMS = np.array([1e12, 1e4, 30, 1, 1e-2, 1e-4, 1e-6])
TOL = {np.dtype(np.float32): 1e-6, np.dtype(np.float64): 1e-10}
FAMILY = {
    "linear": "linear",
    "targets": "linear",
    "binary": "logistic",
    "one-vs-all": "logistic",
    "multilabel": "logistic",
    "softmax": "softmax",
}
"""The family of each kind of y."""


def problem(kind, dtype=np.float64, rows=ROWS, columns=COLUMNS, seed=0):
    """Correlated columns of about unit scale, and a noisy y of that kind."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    return X.astype(dtype), response(kind, X, rng)


def response(kind, X, rng):
    z = X @ rng.normal(size=(X.shape[1], CLASSES))
    z = 1.5 * (z - z.mean(0)) / z.std(0)
    if FAMILY[kind] == "linear":
        y = 3 + z + rng.normal(size=z.shape)
    elif kind in ("binary", "multilabel"):
        y = (rng.random(z.shape) < special.expit(z - 0.3)).astype(int)
    else:
        return (z + rng.gumbel(size=z.shape)).argmax(1)
    return y[:, 0] if kind in ("linear", "binary") else y


def targets(y, family):
    """y as the reference takes it, for each separate fit."""
    y = np.asarray(y)
    if family == "linear" or y.ndim == 2:
        return list(y.reshape(len(y), -1).T)
    indicators = y[:, None] == np.unique(y)
    if family == "softmax":
        return [indicators]
    return list(indicators.T[1:] if indicators.shape[1] == 2 else indicators.T)


def separate_fits(model, y, options):
    """(index, theta, target, λ, options) of each fit in a model or path."""
    parts = targets(y, model.family)
    several, is_path = len(parts) > 1, np.ndim(model.cost) > (len(parts) > 1)
    for i in range(len(model) if is_path else 1):
        for k, target in enumerate(parts):
            index, own = (i,) * is_path + (k,) * several, dict(options)
            if several and np.ndim(own.get("offset")) == 2:
                own["offset"] = own["offset"][:, k]
            lam = np.broadcast_to(model.lam[i] if is_path else model.lam, len(parts))[k]
            yield index, model.theta[index], target, lam, own


def rounding_cost(best, dtype, cost):
    """The cost at θ* rounded to `dtype`, or moved by as much as such a rounding can move it."""
    rounded = best.astype(dtype)
    half = np.spacing(np.abs(rounded)).astype(reference.LONG) / 2
    if best.ndim == 2:
        half[::2] *= -1  # Softmax would not notice a move common to all classes.
    return max(cost(theta) for theta in (rounded, best + half, best - half))


def assert_promise(model, X, y, tol=None, **options):
    """Each fit is converged, within `tol` of the optimal cost, and reports its cost."""
    X = X.toarray() if sparse.issparse(X) else np.asarray(X)
    dtype, faults = model.theta.dtype, []
    assert dtype == (np.float32 if X.dtype in (np.float16, np.float32) else np.float64)
    tol = tol or TOL[dtype]
    for index, theta, target, lam, own in separate_fits(model, y, options):

        def cost(theta, target=target, lam=lam, own=own):
            return reference.cost(theta, X, target, lam, model.family, **own)

        best = reference.optimum(X, target, lam, model.family, **own)
        least, reached = cost(best), cost(theta)
        reported, status = float(np.asarray(model.cost)[index]), np.asarray(model.status)[index]
        allowed = tol * least
        if max(abs(reached - least), abs(reported - reached)) > allowed:
            allowed += max(rounding_cost(best, dtype, cost) - least, 0)
        # The reported cost is itself a rounded sum, of residuals that were rounded against y.
        blur = 10 * allowed + np.finfo(float).eps * np.sqrt(reached * cost(0 * theta))
        blur += float(np.spacing(dtype.type(reported)))
        if status or not (abs(reached - least) <= allowed and abs(reported - reached) <= blur):
            faults.append(
                f"fit {index} at λ={lam:g}, {jaxreg.Status(status).name}: J*={least:.3g}, "
                f"J−J*={reached - least:.2g}, cost−J={reported - reached:.2g}, "
                f"allowed {allowed:.2g}"
            )
    assert not faults, "\n".join(faults)


def checked_sweep(kind, X, y, lams=LAMS, *, method="auto", block_bytes=None, **options):
    """A path that has been held to the promise."""
    path = jaxreg.sweep(
        X, y, lams, family=FAMILY[kind], method=method, block_bytes=block_bytes, **options
    )
    assert_promise(path, X, y, **options)
    return path


def assert_near(actual, expected, tol):
    """Equal, relative to the largest expected value."""
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tol * np.abs(expected).max())
