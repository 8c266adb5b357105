"""`fit` and `sweep`."""

from typing import Any

import numpy as np

from jaxreg.api.job import Job, settle
from jaxreg.api.model import Model
from jaxreg.api.options import read_lams


def fit(
    X: Any,
    y: Any,
    lam: Any,
    *,
    family: str,
    sample_weight: Any = None,
    class_weight: Any = None,
    offset: Any = None,
    penalty_factor: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    method: str = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    progress: bool | None = None,
    mesh: Any = None,
    block_bytes: int | None = None,
) -> Model:
    """Minimise J(θ) = (1/m) Σ wᵢ ℓ(zᵢ, yᵢ) + (λ/2m) Σ pⱼ θⱼ², where m = Σw.

    Args:
        X: m × n, without a column of ones: an array, a sparse matrix or a data frame.
        y: Numbers or class labels; m × K for K targets or K labels a row.
        lam: λ ≥ 0: one value, or one per target.
        family: "linear", "logistic" (one-vs-all for three or more classes) or "softmax".
        sample_weight: w. A weight of 2 is the row twice.
        class_weight: A dict from label to factor, or "balanced".
        offset: Added to each row's margin z.
        penalty_factor: p, per column; 0 leaves a column unpenalised.
        fit_intercept: Whether to fit θ₀, which is never penalised.
        standardize: Multiply pⱼ by the variance of column j. θ stays in the units of X.
        method: "auto", or "lbfgs" or "bfgs" to take the steps with that solver.
        tol: The bound on (J − J*) / J*: by default 1e-6 for float32 X, and 1e-10 otherwise.
        max_iter: The most steps for one fit.
        progress: Force the progress bar on or off.
        mesh: A `jax.sharding.Mesh` to split the rows over. If it spans several processes, each
            makes the same call with its own rows.
        block_bytes: The scratch memory for one block of fits; by default from the device's.

    >>> model = fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0], 0.0, family="linear")
    >>> model.theta.round(6)
    array([1., 2.])
    """
    arguments = settle(dict(locals()))
    lams = read_lams(lam, "lam")
    job = Job.read(arguments)
    data = job.dataset
    separate = data.output_axis and not data.family.coupled
    if separate and np.ndim(lam) and len(lams) == data.outputs:
        return job.fit(job.all_rows, lams)
    if len(lams) > 1:
        per_target = f", or one for each of the {data.outputs} targets" if separate else ""
        raise ValueError(
            f"lam must be one value{per_target}; got {len(lams)}. To fit each, use sweep"
        )
    return job.fit(job.all_rows, lams.reshape(()))


def sweep(
    X: Any,
    y: Any,
    lams: Any = None,
    *,
    family: str,
    sample_weight: Any = None,
    class_weight: Any = None,
    offset: Any = None,
    penalty_factor: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    method: str = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    progress: bool | None = None,
    mesh: Any = None,
    block_bytes: int | None = None,
) -> Model:
    """`fit` at each λ, as one model whose leading axis follows `lams`.

    `lams` may be in any order. Left out, it is a descending grid taken from the data.

    >>> path = sweep([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0], [0.0, 2.0], family="linear")
    >>> path.coef.round(6)
    array([[2.],
           [1.]])
    """
    arguments = settle(dict(locals()))
    grid = None if lams is None else read_lams(lams, "lams")
    job = Job.read(arguments)
    if grid is not None and not np.ndim(lams):
        return job.fit(job.all_rows, grid.reshape(()))
    return job.sweep(job.all_rows, job.default_grid() if grid is None else grid)
