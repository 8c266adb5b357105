"""A slow, accurate solver for one fit at a time, which shares no code with jaxreg.

    J(θ) = (Σᵢ wᵢ ℓ(zᵢ, yᵢ) + λ/2 Σⱼ pⱼ θⱼ²) / Σw,    z = θ₀ + x·θ₁..ₙ + offset

For "linear" and "logistic", y is m numbers and theta is (n+1,). For "softmax", y is one-hot and
theta is (K, n+1). Margins and gradients are summed in long double, so that a shifted column
costs no digits; answers are float64.
"""

import numpy as np
from scipy import linalg, sparse

LONG = np.longdouble


def cost(theta, X, y, lam, family, *, fit_intercept=True, **options):
    """J(θ). Takes the keywords of `optimum`."""
    X, y, w, offset, penalty = _problem(X, y, lam, **options)
    theta = np.atleast_2d(np.asarray(theta)).astype(LONG)
    z = X @ theta[:, 1:].T + theta[:, 0] + offset
    return float(_total(z, y, w, theta[:, 1:].T, penalty, family) / w.sum())


def optimum(X, y, lam, family, *, fit_intercept=True, **options):
    """The θ that minimises J; where there are many, the one with the least slopes.

    The other keywords are `sample_weight`, `offset`, `penalty_factor` and `standardize`.
    """
    X, y, w, offset, penalty = _problem(X, y, lam, **options)
    centre = _mean(X, w) if fit_intercept else np.zeros(X.shape[1], LONG)
    X = X - centre
    used = X.any(axis=0)
    thinned = used & (penalty > 0)
    if thinned.sum() <= max(len(X), 300):
        thinned[:] = False
    direct = used & ~thinned
    basis = _row_space(X[:, thinned], penalty[thinned])
    first = int(fit_intercept)
    # Long doubles get no BLAS, and `inner` along memory is the quickest of NumPy's own loops.
    turned = np.inner(X[:, thinned].copy("C"), basis.T.astype(LONG, "C"))
    A = np.hstack([np.ones((len(X), first)), X[:, direct], turned])
    ridge = np.concatenate([np.zeros(first), penalty[direct], np.ones(basis.shape[1])])
    solved = _least_norm_fit(A, y, w, offset, ridge, family)

    slopes = np.zeros((X.shape[1], y.shape[1]), LONG)
    slopes[direct], rest = np.split(solved[first:], [direct.sum()])
    slopes[thinned] = basis @ rest
    slopes = slopes.astype(float)  # round first, so that the intercept makes up for it
    intercept = solved[:first].sum(axis=0) - centre @ slopes
    theta = np.vstack([intercept, slopes]).T.astype(float)
    return theta if family == "softmax" else theta[0]


def gap(theta, X, y, lam, family, **options):
    """(J(θ) − J*) / J*."""
    best = cost(optimum(X, y, lam, family, **options), X, y, lam, family, **options)
    return (cost(theta, X, y, lam, family, **options) - best) / max(best, np.finfo(float).tiny)


def _problem(X, y, lam, sample_weight=None, offset=None, penalty_factor=None, standardize=False):
    """The rows with any weight, y and offset as columns, and λpⱼ."""
    X = np.asarray(X.toarray() if sparse.issparse(X) else X).astype(LONG)
    m, n = X.shape
    y = np.asarray(y).astype(LONG).reshape(m, -1)
    w = np.ones(m, LONG) if sample_weight is None else np.asarray(sample_weight).astype(LONG)
    offset = np.zeros(m) if offset is None else np.asarray(offset, float)
    X, y, w, offset = (a[w > 0] for a in (X, y, w, offset.reshape(m, -1)))
    penalty = np.full(n, float(lam), LONG)
    if penalty_factor is not None:
        penalty *= np.asarray(penalty_factor, float)
    if standardize:
        penalty *= _mean((X - _mean(X, w)) ** 2, w)
    return X, y, w, offset, penalty


def _mean(X, w):
    return X[0] + w @ (X - X[0]) / w.sum()  # exact for a constant column


def _total(z, y, w, slopes, penalty, family):
    if family == "linear":
        loss = (z - y)[:, 0] ** 2 / 2
    elif family == "logistic":
        loss = (y * np.logaddexp(0, -z) + (1 - y) * np.logaddexp(0, z))[:, 0]
    elif family == "softmax":
        z = z - z.max(axis=1, keepdims=True)
        loss = np.log1p(np.exp(np.sort(z)[:, :-1]).sum(axis=1)) - (y * z).sum(axis=1)
    else:
        raise ValueError(f"unknown family {family!r}")
    return w @ loss + (penalty @ slopes**2).sum() / 2


def _derivatives(z, y, family):
    """∂ℓ/∂z, m × K, and ∂²ℓ/∂z², m × K × K."""
    if family == "linear":
        return z - y, np.ones((len(z), 1, 1))
    if family == "logistic":
        h, rest = np.exp(-np.logaddexp(0, -z)), np.exp(-np.logaddexp(0, z))
        return (1 - y) * h - y * rest, (h * rest)[:, None]
    h = np.exp(z - np.logaddexp.reduce(z, axis=1, keepdims=True))
    return h - y, h[:, :, None] * (np.eye(z.shape[1]) - h[:, None])


def _row_space(X, penalty):
    """A basis B that holds the optimal slopes, with Bᵀ diag(penalty) B = I."""
    if not X.size:
        return np.zeros((0, 0))
    root = np.sqrt(penalty).astype(float)[:, None]
    Z = X.T.astype(float) / root
    order = np.argsort(-np.abs(Z).max(axis=1))  # QR keeps small rows accurate when they come last
    Q = linalg.qr(Z[order], mode="economic", pivoting=True)[0]
    return Q[np.argsort(order)] / root


def _least_norm_fit(A, y, w, offset, ridge, family):
    """Fit an independent set of columns, then spread the fit over those that depend on them."""
    theta = np.zeros((A.shape[1], y.shape[1]), LONG)
    if not theta.size:
        return theta
    stacked = np.vstack([np.sqrt(w)[:, None] * A, np.diag(np.sqrt(ridge))]).astype(float)
    scale = np.linalg.norm(stacked, axis=0)
    R, order = linalg.qr(stacked / scale, mode="r", pivoting=True)
    rank = np.sum(np.abs(np.diag(R)) > 1e-13)
    kept, dropped, top = order[:rank], order[rank:], R[:rank, :rank]
    whiten = linalg.solve_triangular(top, np.eye(rank)) / scale[kept, None]
    theta[kept] = _newton(A[:, kept], y, w, offset, ridge[kept], family, whiten)
    if dropped.size:
        null = np.zeros((len(theta), dropped.size))
        null[kept] = linalg.solve_triangular(top, R[:rank, rank:])
        null[dropped] = -np.eye(dropped.size)
        null[np.abs(null) < 1e-12] = 0  # rounding here would couple columns of unlike scale
        rows = null.any(axis=1)
        null = (null / scale[:, None])[rows]
        null /= np.linalg.norm(null, axis=0)
        theta[rows] -= null @ linalg.lstsq(null, theta[rows].astype(float))[0]
    return theta


def _newton(A, y, w, offset, ridge, family, whiten):
    """Damped Newton, with each step solved in the well-conditioned basis `whiten`."""
    n, K = A.shape[1], y.shape[1]
    # Softmax ignores a shift common to all classes, so keep to steps that sum to zero.
    C = linalg.null_space(np.ones((1, K))) if family == "softmax" else np.eye(1)
    B = A.astype(float) @ whiten
    prior = np.kron(np.eye(C.shape[1]), whiten.T * ridge.astype(float) @ whiten)
    theta, polished = np.zeros((n, K), LONG), 0
    for _ in range(300):
        z = A @ theta + offset
        value = _total(z, y, w, theta, ridge, family)
        slope, curve = _derivatives(z, y, family)
        gradient = (w[:, None] * slope).T @ A + ridge * theta.T
        gradient = (C.T @ gradient @ whiten).astype(float).ravel()
        curve = C.T @ (w[:, None, None] * curve).astype(float) @ C
        H = prior + np.block([[B.T * c @ B for c in row] for row in curve.transpose(1, 2, 0)])
        d = 1 / np.sqrt(np.maximum(np.diag(H), 1e-300))
        solved = d * linalg.lstsq(d[:, None] * H * d, d * gradient, lapack_driver="gelsy")[0]
        step = whiten.astype(LONG) @ solved.reshape(-1, n).T @ C.T
        decrement, dz, t = gradient @ solved, A @ step, 1.0
        close = decrement <= 1e-15 * value
        while not close and t > 1e-30:
            if _total(z - t * dz, y, w, theta - t * step, ridge, family) < value:
                break
            t /= 2
        theta -= t * step
        polished += close or t <= 1e-30 or family == "linear"
        if polished == 4:
            break
    return theta
