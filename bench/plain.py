"""The obvious JAX program as a peer: `vmap` of `optax.lbfgs` over classes and λ."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from bench.job import Contender, Fit, Job


def vmap_lbfgs(
    job: Job, tol: float = 1e-6, steps: int = 5000, chunk: int | None = None
) -> Contender:
    """For dense classification. `chunk` is how many λ go at once, where all would not fit."""
    jax.config.update("jax_enable_x64", job.X.dtype == np.float64)
    jax.config.update("jax_default_matmul_precision", "highest")
    solver = optax.lbfgs()

    def lane(X: jax.Array, y: jax.Array, w: jax.Array, lam: jax.Array) -> jax.Array:
        def cost(theta: jax.Array) -> jax.Array:
            z = X @ theta[..., 1:].T + theta[..., 0]
            loss = (
                optax.softmax_cross_entropy if y.ndim == 2 else optax.sigmoid_binary_cross_entropy
            )
            return (w @ loss(z, y) + lam / 2 * jnp.sum(theta[..., 1:] ** 2)) / w.sum()

        def step(carry: tuple) -> tuple:
            theta, state = carry
            value, grad = optax.value_and_grad_from_state(cost)(theta, state=state)
            update, state = solver.update(grad, state, theta, value=value, grad=grad, value_fn=cost)
            return theta + update, state

        def going(carry: tuple) -> jax.Array:
            count, grad = (optax.tree.get(carry[1], name) for name in ("count", "grad"))
            return (count == 0) | ((count < steps) & (jnp.abs(grad).max() > tol))

        theta = jnp.zeros((*y.shape[1:], X.shape[1] + 1), X.dtype)
        return jax.lax.while_loop(going, step, (theta, solver.init(theta)))[0]

    @jax.jit
    def solve(X: jax.Array, Y: jax.Array, W: jax.Array, lams: jax.Array) -> jax.Array:
        classes = lane if job.family == "softmax" else jax.vmap(lane, (None, 1, None, None))
        folds = jax.vmap(classes, (None, None, 0, None))
        Y = Y.astype(X.dtype)
        return jax.lax.map(lambda lam: folds(X, Y, W, lam), lams, batch_size=chunk or len(lams))

    def run() -> np.ndarray:
        W = np.zeros((len(job.fold_ids), len(job.y)), job.X.dtype)
        for fold in job.fold_ids:
            W[fold, job.training(fold)] = 1
        return np.asarray(solve(job.X, job.targets(), W, job.lams))

    def fits(theta: Any) -> list[Fit]:
        return [Fit(lam, theta[i, f], f) for f in job.fold_ids for i, lam in enumerate(job.lams)]

    return Contender(run, fits)
