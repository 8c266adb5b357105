"""Optimal costs and held-out scores in float64, from code that jaxreg does not share.

Costs here are sums, m·J, with one value per output (one in all for softmax). The solvers suit
large, fairly scaled data and λ > 0; `tests/reference.py` is the one for hard numerics.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy import linalg, sparse, special
from scipy.sparse.linalg import LinearOperator, cg

from bench.cache import Arrays, cached
from bench.job import ALL_ROWS, Fit, Job


def reference(job: Job) -> Arrays:
    """`costs`, (folds + 1) × L × K, and `scores`, shaped like jaxreg's `fold_scores`."""
    return cached("optima", job, _ridge if job.family == "linear" else _classifier)


def worst_gap(job: Job, fits: Iterable[Fit]) -> float:
    """The largest (J − J*)/J*."""
    costs = reference(job)["costs"]
    X, Y = job.X.astype(float), job.targets().astype(float)
    gaps, current = [], None
    for lam, theta, fold in fits:
        if fold != current:
            current, rows = fold, (X[job.training(fold)], Y[job.training(fold)])
        at = np.abs(np.log(np.reshape(lam, (-1, 1)) / job.lams)).argmin(axis=1)
        best = costs[fold, at, np.arange(costs.shape[2])]
        gaps.append(np.max(_cost(theta.astype(float), *rows, job.lams[at], job.family) / best - 1))
    return float(np.max(gaps))


def score_error(job: Job, fold_scores: np.ndarray) -> float:
    """The largest difference from the optimum's held-out scores."""
    return float(np.abs(fold_scores - reference(job)["scores"]).max())


def log_loss(Z: np.ndarray, Y: np.ndarray, family: str) -> float:
    """The mean held-out log loss of margins Z."""
    if family == "logistic" and Z.shape[1] > 1:
        Z, family = special.log_expit(Z), "softmax"  # one-vs-all predicts h/Σh
    return np.minimum(_losses(Z, Y, family), -np.log(1e-15)).mean()


def margins(theta: np.ndarray, X: Any) -> np.ndarray:
    return X @ theta[:, 1:].T + theta[:, 0]


def _losses(Z: np.ndarray, Y: np.ndarray, family: str) -> np.ndarray:
    if family == "linear":
        return (Z - Y) ** 2 / 2
    if family == "logistic":
        return np.logaddexp(0, np.where(Y, -Z, Z))
    return special.logsumexp(Z - (Y * Z).sum(axis=1, keepdims=True), axis=1, keepdims=True)


def _cost(theta: np.ndarray, X: Any, Y: np.ndarray, lam: Any, family: str) -> np.ndarray:
    penalty = lam / 2 * (theta[:, 1:] ** 2).sum(axis=1)
    losses = _losses(margins(theta, X), Y, family).sum(axis=0)
    return losses + (penalty.sum() if family == "softmax" else penalty)


def _columns(job: Job) -> Any:
    """X in float64; wide X is rotated into its row space, which changes no cost or margin."""
    X = job.X.astype(float)
    if sparse.issparse(X) or X.shape[1] <= X.shape[0]:
        return X
    values, vectors = linalg.eigh(X @ X.T)
    return vectors * np.sqrt(values.clip(0))


def _ridge(job: Job) -> Arrays:
    X, Y = _columns(job), job.targets().astype(float)
    costs, scores = [], []
    for fold in job.fold_ids:
        rows = job.training(fold)
        A, B = X - X[rows].mean(axis=0), Y - Y[rows].mean(axis=0)
        values, vectors = linalg.eigh(A[rows].T @ A[rows], driver="evd")
        A = A @ vectors
        moments = A[rows].T @ B[rows]
        shrink = 1 / (values + job.lams[:, None])
        costs.append(((B[rows] ** 2).sum(axis=0) - shrink @ moments**2) / 2)
        if fold != ALL_ROWS:
            A, B = A[job.held_out(fold)], B[job.held_out(fold)]
            errors = np.array([((A * s @ moments - B) ** 2).mean(axis=0) for s in shrink])
            scores.append(errors if job.per_target else errors.mean(axis=1))
        elif job.loo:
            free = 1 - 1 / len(A) - shrink @ (A**2).T
            errors = [((A @ (s[:, None] * moments) - B) ** 2).mean(axis=1) for s in shrink]
            scores = (errors / free**2).T
    return {"costs": np.array(costs), "scores": np.array(scores)}


def _classifier(job: Job) -> Arrays:
    X, Y = _columns(job), job.targets().astype(float)
    costs, scores = [], []
    for fold in job.fold_ids:
        rows = job.training(fold)
        thetas, values = zip(*_path(X[rows], Y[rows], job.lams, job.family), strict=True)
        costs.append(values)
        if fold != ALL_ROWS:
            X_out, Y_out = X[job.held_out(fold)], Y[job.held_out(fold)]
            scores.append([log_loss(margins(t, X_out), Y_out, job.family) for t in thetas])
    return {"costs": np.array(costs), "scores": np.array(scores)}


def _path(X: Any, Y: np.ndarray, lams: np.ndarray, family: str) -> Iterator[tuple]:
    """θ* and its cost at each λ, by warm-started Newton with preconditioned CG."""
    theta = before = np.zeros((Y.shape[1], X.shape[1] + 1))
    for i, lam in enumerate(lams):
        theta, before = 2 * theta - before if i > 1 else theta, theta
        value, precondition = _cost(theta, X, Y, lam, family), None
        for count in range(200):
            gradient, hessian, curvature = _derivatives(theta, X, Y, lam, family)
            if count % 5 == 0:
                precondition = _preconditioner(X, curvature, lam, family)
            H, M = (_operator(f, theta.shape) for f in (hessian, precondition))
            step = cg(H, gradient.ravel(), rtol=1e-2, M=M)[0].reshape(theta.shape)
            done = np.vdot(gradient, step) < 1e-10 * value.min()
            while (trial := _cost(theta - step, X, Y, lam, family)).sum() > value.sum():
                step /= 2
            theta, value = theta - step, trial
            if done:
                break
        else:
            raise RuntimeError(f"the reference did not converge at λ = {lam}")
        yield theta, value


def _derivatives(theta: np.ndarray, X: Any, Y: np.ndarray, lam: float, family: str) -> tuple:
    """The gradient, the product with the Hessian, and each margin's own curvature."""
    Z = margins(theta, X)
    P = special.softmax(Z, axis=1) if family == "softmax" else special.expit(Z)
    curvature = P * (1 - P)

    def pull(R: np.ndarray, V: np.ndarray) -> np.ndarray:
        return np.column_stack([R.sum(axis=0), R.T @ X + lam * V[:, 1:]])

    def hessian(V: np.ndarray) -> np.ndarray:
        D = margins(V, X)
        if family == "softmax":
            return pull(P * (D - (P * D).sum(axis=1, keepdims=True)), V)
        return pull(curvature * D, V)

    return pull(P - Y, theta), hessian, curvature


def _preconditioner(X: Any, curvature: np.ndarray, lam: float, family: str) -> Callable:
    """Each output's own inverse Hessian, about its weighted mean row; its diagonal if sparse."""
    mass = curvature.sum(axis=0)
    centres = curvature.T @ X / mass[:, None]
    if sparse.issparse(X):
        diagonals = curvature.T @ X.power(2) - mass[:, None] * centres**2 + lam
        inverses = [sparse.diags_array(1 / d) for d in diagonals]
    else:
        inverses = []
        for c, centre in zip(curvature.T, centres, strict=True):
            rows = c > 1e-3 * c.mean()  # the rest add next to nothing
            A = X[rows] - centre
            A *= np.sqrt(c[rows, None])
            inverses.append(np.linalg.inv(A.T @ A + lam * np.eye(X.shape[1])))

    def precondition(G: np.ndarray) -> np.ndarray:
        centred = G[:, 1:] - G[:, :1] * centres
        slopes = np.array([M @ g for M, g in zip(inverses, centred, strict=True)])
        V = np.column_stack([G[:, 0] / mass - (slopes * centres).sum(axis=1), slopes])
        return V - V.mean(axis=0) if family == "softmax" else V

    return precondition


def _operator(apply: Callable, shape: tuple[int, int]) -> LinearOperator:
    size = shape[0] * shape[1]
    return LinearOperator((size, size), lambda v: apply(v.reshape(shape)).ravel(), dtype=float)
