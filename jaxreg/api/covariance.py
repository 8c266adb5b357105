"""The diagonal of the inverse penalised Hessian, in float64 however the columns are scaled."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import scipy.linalg
import scipy.sparse

from jaxreg.selection.categories import to_numpy


def column_moments(X: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weighted means and variances; exactly 0 is the variance of a constant column."""
    shares, first = weights / weights.sum(), int(weights.argmax())
    origin = _dense(X[first : first + 1])[0]
    mean = origin + sum(shares[rows] @ (block - origin) for rows, block in _blocks(X))
    return mean, np.sum([shares[rows] @ (block - mean) ** 2 for rows, block in _blocks(X)], 0)


def variances(
    X: Any, centre: np.ndarray | None, roots: np.ndarray, penalty: np.ndarray
) -> tuple[np.ndarray, float]:
    """diag(H⁻¹) as (outputs, n + 1), and the effective number of parameters.

    H = Σᵢ BᵢᵀBᵢ ⊗ aᵢaᵢᵀ + diag(0, penalty), with aᵢ = (1, xᵢ). For one output, `roots` is (1, rows)
    and holds Bᵢ. For softmax it holds √(wᵢhᵢₖ), and coefficients sum to zero over the outputs.
    `centre` is the columns' means, or None without an intercept. A coefficient that the data and
    the penalty leave undetermined gets ∞.
    """
    outputs, width = len(roots), X.shape[1] + 1
    contrasts = scipy.linalg.helmert(outputs).T if outputs > 1 else np.ones((1, 1))
    free = contrasts.shape[1]
    prior = np.tile(np.append(0, penalty), free)
    factor = _hessian_root(X, centre, roots, contrasts, prior)

    scale = np.linalg.norm(factor, axis=0)
    scale[scale == 0] = 1
    _, singular, directions = np.linalg.svd(factor / scale)
    # Softmax's root comes from H itself, and so has half the digits.
    known = singular > singular[0] * (1e-6 if outputs > 1 else 1e-12)
    directions /= scale
    whitened = directions[known] / singular[known, None]
    effective = known.sum() - (whitened**2 @ prior).sum()

    def in_user_terms(vectors: np.ndarray, sign: Any = lambda x: x) -> np.ndarray:
        vectors = sign(contrasts) @ sign(vectors).reshape(-1, free, width)
        if centre is not None:
            vectors[..., 0] += vectors[..., 1:] @ sign(-centre)
        return vectors

    result = (in_user_terms(whitened) ** 2).sum(0)
    # A coefficient is undetermined if a null direction moves it by more than rounding could.
    moved = np.linalg.norm(in_user_terms(directions[~known]), axis=0)
    result[moved > 1e-7 * in_user_terms(1 / scale, abs)[0]] = np.inf
    return result, float(effective)


def _hessian_root(
    X: Any, centre: np.ndarray | None, roots: np.ndarray, contrasts: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """A square F with FᵀF = H, for centred columns and in the basis of the contrasts."""
    designs = (
        (roots[:, rows], np.insert(block, 0, 0, 1) if centre is None else _centred(block, centre))
        for rows, block in _blocks(X)
    )
    if len(roots) == 1:
        # QR, because forming H would square the condition number of polynomial columns.
        factor = np.diag(np.sqrt(prior))
        for root, A in designs:
            factor = np.linalg.qr(np.vstack([factor, root.T * A]), mode="r")
        return factor
    width = X.shape[1] + 1
    hessian = np.zeros((len(roots), width, len(roots), width))
    for root, A in designs:
        weighted = root**2
        shares = weighted / np.maximum(weighted.sum(0), np.finfo(float).tiny)
        for k, j in zip(*np.triu_indices(len(roots), 1), strict=True):
            # diag(h) − hhᵀ = Σₖ<ⱼ hₖhⱼ (eₖ − eⱼ)(eₖ − eⱼ)ᵀ, in which nothing cancels.
            pair = A.T * (weighted[k] * shares[j]) @ A
            hessian[[k, j], :, [k, j]] += pair
            hessian[[k, j], :, [j, k]] -= pair
    reduced = np.einsum("ka,kilj,lb->aibj", contrasts, hessian, contrasts, optimize=True)
    reduced = reduced.reshape(len(prior), -1) + np.diag(prior)
    scale = np.sqrt(reduced.diagonal())
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(reduced / scale / scale[:, None])
    return np.sqrt(values.clip(0))[:, None] * vectors.T * scale * (reduced.diagonal() > 0)


def _centred(block: np.ndarray, centre: np.ndarray) -> np.ndarray:
    return np.insert(block - centre, 0, 1, axis=1)


def _dense(X: Any) -> np.ndarray:
    return np.asarray(X.toarray() if scipy.sparse.issparse(X) else X, np.float64)


def _blocks(X: Any) -> Iterator[tuple[slice, np.ndarray]]:
    X = to_numpy(X, "X") if isinstance(X, jax.Array) else X
    step = max(4 * X.shape[1], 4096)
    for start in range(0, X.shape[0], step):
        yield slice(start, start + step), _dense(X[start : start + step])
