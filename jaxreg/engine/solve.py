"""`solve` and `one_vs_all`: the engine as a pure function of arrays."""

import functools
import math
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxreg.engine.design import Layout
from jaxreg.engine.options import METHODS, check_block_bytes, check_choice, check_flag
from jaxreg.engine.plan import layout_for
from jaxreg.engine.programs import jit_recent
from jaxreg.engine.sharding import row_axes
from jaxreg.engine.traced import arguments
from jaxreg.engine.traced.arguments import Data, Options, Settings, as_array
from jaxreg.engine.traced.job import run
from jaxreg.objective.families import LOGISTIC, Family, family_named
from jaxreg.solvers.solution import Solution


def solve(
    X: Any,
    y: ArrayLike,
    lams: ArrayLike,
    *,
    family: str,
    sample_weight: ArrayLike | None = None,
    class_weight: Any = None,
    offset: ArrayLike | None = None,
    penalty_factor: ArrayLike | None = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    method: str = "auto",
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
    theta0: ArrayLike | None = None,
    block_bytes: int | None = None,
) -> Solution:
    """Minimise J(θ) = (1/m) Σᵢ wᵢ ℓ(zᵢ, yᵢ) + (λ / 2m) Σⱼ pⱼ θⱼ² at each λ, with m = Σw.

    X is m × n: dense, sharded by rows, or a JAX BCOO or BCSR. y is m or m × K numbers, one-hot for
    "softmax". `lams` is a number, or 1-D in any order. theta is ([L,] [K,] n + 1); the cost, status
    and iterations are ([L,] [K]), without K for "softmax".

    It runs under `jit`, `vmap` and `grad`. Bad values give `Status.BAD_INPUT` and a theta of 0 in
    the fits they touch. theta and the cost have the derivatives of the exact minimum, whatever
    `theta0` it started from; those of an unconverged fit are NaN.

    >>> X, y = np.array([[0.0], [2.0]]), np.array([0.0, 4.0])
    >>> print(np.round(solve(X, y, np.array([0.0, 2.0]), family="linear").theta[:, 1], 3))
    [2. 1.]
    >>> print(f"{jax.grad(lambda lam: solve(X, y, lam, family='linear').theta[1])(2.0):.3f}")
    -0.250
    """
    return _call(
        family_named(family),
        None,
        Data(X, y, sample_weight, offset),
        Settings(lams, penalty_factor, class_weight, theta0, tol, max_iter),
        fit_intercept,
        standardize,
        method,
        block_bytes,
    )


def one_vs_all(
    X: Any,
    labels: ArrayLike,
    lams: ArrayLike,
    *,
    num_classes: int,
    sample_weight: ArrayLike | None = None,
    class_weight: Any = None,
    offset: ArrayLike | None = None,
    penalty_factor: ArrayLike | None = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    method: str = "auto",
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
    theta0: ArrayLike | None = None,
    block_bytes: int | None = None,
) -> Solution:
    """`solve` for a logistic fit of each class against the rest, from labels 0 to K − 1.

    theta is ([L,] K, n + 1). Two classes need only one fit, of class 1, and have no K axis.

    >>> X = np.array([[1.0, 0.0], [0.0, 1.0], [-1.0, -1.0]])
    >>> one_vs_all(X, np.arange(3), np.array([1.0, 0.1]), num_classes=3).theta.shape
    (2, 3, 3)
    """
    if not isinstance(num_classes, int | np.integer) or num_classes < 2:
        raise ValueError(f"num_classes must be a Python integer of at least 2; got {num_classes!r}")
    return _call(
        LOGISTIC,
        int(num_classes),
        Data(X, labels, sample_weight, offset),
        Settings(lams, penalty_factor, class_weight, theta0, tol, max_iter),
        fit_intercept,
        standardize,
        method,
        block_bytes,
    )


def _call(
    family: Family,
    num_classes: int | None,
    data: Data,
    settings: Settings,
    fit_intercept: bool,
    standardize: bool,
    method: str,
    block_bytes: int | None,
) -> Solution:
    """What must happen outside `jit`: reading the static options, and where X lives."""
    check_flag("fit_intercept", fit_intercept)
    check_flag("standardize", standardize)
    check_choice("method", method, METHODS)
    check_block_bytes(block_bytes)
    balanced = isinstance(settings.class_weight, str)
    options = Options(family, num_classes, balanced, bool(fit_intercept), bool(standardize), method)
    data = Data(*map(as_array, data, Data._fields))
    if settings.class_weight is not None:
        if not (classes := arguments.class_count(data.y, options)):
            raise ValueError("class_weight needs a y of one class per row; use sample_weight")
        listed = arguments.listed_class_weight(settings.class_weight, classes)
        settings = settings._replace(class_weight=listed)
    settings = Settings(*map(as_array, settings, Settings._fields))
    layout = layout_for(block_bytes, *_mesh_of(data.X))
    return _solve(data, settings, options=options, layout=layout)


def _mesh_of(X: Any) -> tuple[Any, tuple[str, ...]]:
    """A tracer's type does not say how Auto axes split it, so its rows go over all of them."""
    if not isinstance(X, jax.Array) or X.ndim != 2:
        return None, ()
    mesh, axes = row_axes(jax.typeof(X) if isinstance(X, jax.core.Tracer) else X)
    if mesh is None or mesh.manual_axes:
        return None, ()
    while len(X) % math.prod(mesh.shape[axis] for axis in axes):
        axes = axes[:-1]
    return (mesh, axes) if axes else (None, ())


@functools.partial(jit_recent, most=12)  # each, with its derivatives, is as large as several waves
def _solve(data: Data, settings: Settings, *, options: Options, layout: Layout) -> Solution:
    lams, outputs = settings.lams.shape, arguments.output_axis(data.y, options)
    data, settings = arguments.conform(data, settings, options)
    local = functools.partial(run, options=options, layout=layout, outputs=math.prod(outputs))
    if layout.axes:
        split, whole = jax.P(layout.axes), jax.P()
        if layout.mesh.explicit_axes:
            data = jax.reshard(data, jax.NamedSharding(layout.mesh, split))
            settings = jax.reshard(settings, jax.NamedSharding(layout.mesh, whole))
        specs: Any = {"in_specs": (split, whole), "out_specs": whole}
        local = jax.shard_map(local, mesh=layout.mesh, check_vma=False, **specs)
    with jax.default_matmul_precision("highest"):
        theta, *others = local(data, settings)
    per_fit = lams if options.family.coupled else lams + outputs
    return Solution(theta.reshape(*lams, *outputs, -1), *(a.reshape(per_fit) for a in others))
