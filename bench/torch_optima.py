"""One-vs-all costs and optima in float64 on PyTorch, for jobs too large for `bench/optima.py`."""

import numpy as np
import torch

from bench.job import Job
from bench.torch_peers import put


class Judge:
    """Costs are sums, m·J. Coefficients are λ × classes × (n + 1), for the first few or all."""

    def __init__(self, job: Job, near: np.ndarray) -> None:
        """`near` only starts the search for the optima, which ends by its own test."""
        self.lams, self.Y = job.lams.tolist(), put(job.targets())
        self.A = torch.nn.functional.pad(put(job.X), (1, 0), value=1.0).double()
        self.penalty = put(np.arange(self.A.shape[1]) > 0).double()
        self.least = self.costs(self._optima(put(near).double()))
        torch.cuda.empty_cache()

    def worst_gap(self, thetas: np.ndarray) -> float:
        """The largest (J − J*)/J*."""
        costs = self.costs(put(thetas).double())
        torch.cuda.empty_cache()
        return float((costs / self.least[:, : costs.shape[1]] - 1).max())

    def costs(self, thetas: torch.Tensor) -> torch.Tensor:
        return torch.stack([self._cost(*pair) for pair in zip(thetas, self.lams, strict=True)])

    def _cost(self, theta: torch.Tensor, lam: float) -> torch.Tensor:
        Z = self.A @ theta.T
        losses = -torch.nn.functional.logsigmoid(torch.where(self.Y[:, : len(theta)], Z, -Z))
        return losses.sum(0) + lam / 2 * theta**2 @ self.penalty

    def _optima(self, thetas: torch.Tensor) -> torch.Tensor:
        """By Newton's method, with Hessians that are kept for as long as they work."""
        hessians = None
        for theta, lam in zip(thetas, self.lams, strict=True):
            for count in range(60):
                P = torch.sigmoid(self.A @ theta.T)
                if hessians is None or count % 6 == 5:
                    hessians = torch.stack([(self.A.T * (p * (1 - p))) @ self.A for p in P.T])
                gradient = (P - self.Y.double()).T @ self.A + lam * self.penalty * theta
                factors = torch.linalg.cholesky(hessians + lam * self.penalty.diag())
                step = torch.cholesky_solve(gradient[..., None], factors)[..., 0]
                theta -= step
                if ((gradient * step).sum(1) < 1e-9 * self._cost(theta, lam)).all():
                    break
            else:
                raise RuntimeError(f"the reference did not converge at λ = {lam}")
        return thetas
