"""One-vs-all peers on PyTorch, on the GPU where there is one. Each pays for its own transfer."""

import os
from functools import partial
from typing import Any

import numpy as np
import torch

from bench.job import Contender, Fit, Job

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def lbfgs(job: Job, tol: float = 1e-6, history_size: int = 100) -> Contender:
    """All classes as one problem, so that they share products, warm-started down the path."""

    def run() -> list[np.ndarray]:
        X, Y = put(job.X), put(job.targets()).float()
        theta = torch.zeros(Y.shape[1], X.shape[1] + 1, device=DEVICE)

        def cost(lam: float) -> torch.Tensor:
            Z = torch.addmm(theta[:, 0], X, theta[:, 1:].contiguous().T)
            loss = torch.nn.functional.binary_cross_entropy_with_logits(Z, Y, reduction="none")
            # In float64: a float32 total is too coarse for the line search near the optimum.
            total = loss.sum(dtype=torch.float64) + lam / 2 * theta[:, 1:].square().sum()
            theta.grad = None
            (total / len(X)).backward()
            return total.detach() / len(X)

        theta.requires_grad_()
        thetas = []
        for lam in job.lams.tolist():
            torch.optim.LBFGS(
                [theta],
                max_iter=5000,
                tolerance_grad=tol,
                tolerance_change=1e-12,
                history_size=history_size,
                line_search_fn="strong_wolfe",
            ).step(partial(cost, lam))
            thetas.append(theta.detach().cpu().numpy().copy())
        return thetas

    return Contender(run, partial(map, Fit, job.lams))


def logistic(job: Job, **settings: Any) -> Contender:
    """scikit-learn through the array API, a class at a time, warm-started.

    In float64, since in float32 it stops about 3e-5 above the optimal cost at any tolerance.
    """
    if os.environ.get("SCIPY_ARRAY_API") != "1":
        raise RuntimeError("set SCIPY_ARRAY_API=1 before SciPy is imported")
    from sklearn import set_config
    from sklearn.linear_model import LogisticRegression

    set_config(array_api_dispatch=True)

    def run() -> np.ndarray:
        X, Y = put(job.X).double(), put(job.targets())
        thetas = np.empty((len(job.lams), Y.shape[1], X.shape[1] + 1))
        for k in range(Y.shape[1]):
            model = LogisticRegression(warm_start=True, max_iter=5000, **settings)
            for i, lam in enumerate(job.lams.tolist()):
                strength = {"alpha": lam} if hasattr(model, "alpha") else {"C": 1 / lam}
                model.set_params(**strength).fit(X, Y[:, k].long())
                thetas[i, k] = torch.cat([model.intercept_, model.coef_[0]]).cpu().numpy()
        return thetas

    return Contender(run, partial(map, Fit, job.lams))


def put(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(array).to(DEVICE)
