"""The arguments of `solve`: their dtypes, and the shapes that can be checked while tracing."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.objective.arrays import as_floats, check_design
from jaxreg.objective.families import Family


class Data(NamedTuple):
    """What has one entry per row, rows first."""

    X: Any
    """Dense, or a BCOO."""
    y: Any
    """(m, outputs) numbers, or (m,) class indices."""
    sample_weight: Any
    offset: Any
    """None, or (m, outputs or 1)."""


class Settings(NamedTuple):
    """The other traced arguments. All but `lams` may be None."""

    lams: Any
    penalty_factor: Any
    class_weight: Any
    theta0: Any
    tol: Any
    max_iter: Any


class Options(NamedTuple):
    """What the compiled code depends on, besides shapes."""

    family: Family
    num_classes: int | None
    """Given where y holds class indices."""
    balanced: bool
    fit_intercept: bool
    standardize: bool
    method: str


def is_sparse(X: Any) -> bool:
    return hasattr(X, "nse")  # `isinstance` would need a slow import


def as_array(value: Any, name: str) -> Any:
    """Something that `jit` takes as one array."""
    if value is None or isinstance(value, jax.Array) or is_sparse(value):
        return value
    if hasattr(value, "tocsr"):
        raise TypeError(
            f"{name} is a SciPy sparse matrix; use jaxreg.fit, or convert X with "
            "jax.experimental.sparse.BCOO.from_scipy_sparse"
        )
    try:
        array = np.asarray(value)
    except jax.errors.TracerArrayConversionError:
        return jnp.asarray(value)
    if array.dtype.kind in "OSUMm":
        raise TypeError(f"{name} must hold numbers; got {array.dtype}. jaxreg.fit takes any labels")
    # JAX would wrap a large 64-bit integer around.
    narrowed = (
        array.dtype.kind in "iu" and jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype
    )
    return array.astype(np.float32) if narrowed else array


def listed_class_weight(class_weight: Any, classes: int) -> Any:
    """A dict as a factor per class, and "balanced" as None; a class left out gets 1."""
    if isinstance(class_weight, str):
        if class_weight != "balanced":
            raise ValueError(
                "class_weight must be 'balanced', a dict from class index to weight, or a weight "
                f"per class; got {class_weight!r}"
            )
        return None
    if not isinstance(class_weight, Mapping):
        return class_weight
    if unknown := [label for label in class_weight if label not in range(classes)]:
        raise ValueError(f"class_weight has {unknown[0]!r}; the classes are 0 to {classes - 1}")
    return [class_weight.get(label, 1.0) for label in range(classes)]


def output_axis(y: Any, options: Options) -> tuple[int, ...]:
    """(K,) where the result has an axis of classes or targets, and otherwise ()."""
    if options.num_classes is not None:
        return (options.num_classes,) if options.num_classes > 2 else ()
    return () if options.family.classifies and y.shape[1:] == (1,) else y.shape[1:]


def class_count(y: Any, options: Options) -> int:
    """How many classes a row can be in; 0 unless each row is in exactly one."""
    family, outputs = options.family, output_axis(y, options)
    if not family.classifies or (outputs and not (family.coupled or options.num_classes)):
        return 0
    return outputs[0] if outputs else 2


def conform(data: Data, settings: Settings, options: Options) -> tuple[Data, Settings]:
    """All arrays in the working dtype, with every optional axis present."""
    X, y, weights, offset = data
    check_design(X)
    (m, n), outputs = X.shape, output_axis(y, options)
    _check_targets(y, m, options)
    if is_sparse(X):
        dtype = as_floats(X.data, y)[0].dtype
        X = _coordinates(X).astype(dtype)
    else:
        X, _ = as_floats(X, y)
        dtype = X.dtype

    def read(value: Any, name: str, *shapes: tuple[int, ...]) -> Any:
        if value is None:
            return None
        if value.shape not in shapes:
            allowed = " or ".join(map(str, dict.fromkeys(shapes)))
            raise ValueError(f"{name} must have shape {allowed}; got {value.shape}")
        return as_floats(value)[0].astype(dtype)

    lams, factor, class_weight, theta0, tol, max_iter = settings
    if lams.ndim > 1 or not lams.size:
        raise ValueError(f"lams must be a number, or 1-D and not empty; got shape {lams.shape}")
    if max_iter is not None and max_iter.ndim:
        raise ValueError(f"max_iter must be one number; got shape {max_iter.shape}")
    weights = read(weights, "sample_weight", (m,), ())
    offset = read(offset, "offset", (m,), (m, 1), (m, *outputs), ())
    factor = read(factor, "penalty_factor", (n,), ())
    theta0 = read(theta0, "theta0", (*lams.shape, *outputs, n + 1), (*outputs, n + 1))
    count = outputs[0] if outputs else 1
    if offset is not None:
        offset = offset.reshape(m, -1) if offset.ndim else jnp.full((m, 1), offset)
    if theta0 is not None:
        theta0 = jnp.broadcast_to(theta0.reshape(-1, count, n + 1), (lams.size, count, n + 1))
    data = Data(
        X,
        y.astype(dtype).reshape((m,) if options.num_classes else (m, count)),
        jnp.ones(m, dtype) if weights is None else jnp.broadcast_to(weights, m),
        offset,
    )
    return data, Settings(
        read(lams, "lams", lams.shape).ravel(),
        jnp.ones(n, dtype) if factor is None else jnp.broadcast_to(factor, n),
        read(class_weight, "class_weight", (class_count(y, options),)),
        theta0,
        read(tol, "tol", ()),
        None if max_iter is None else max_iter.astype(jnp.int32),
    )


def _check_targets(y: jax.Array, m: int, options: Options) -> None:
    if m == 0:
        raise ValueError("X has no rows")
    if options.num_classes:
        if y.shape not in ((m,), (m, 1)):
            raise ValueError(f"labels must have shape {(m,)}, as X has {m} rows; got {y.shape}")
    elif y.ndim not in (1, 2) or len(y) != m or not y.size:
        raise ValueError(f"y must be m or m × K, where X has m = {m} rows; got {y.shape}")
    elif options.family.coupled and y.size == m:
        raise ValueError(f"y must be one-hot, m × K; got shape {y.shape}. See jax.nn.one_hot")


def _coordinates(X: Any) -> Any:
    if X.n_batch or X.n_dense:
        raise ValueError("a sparse X must have n_batch = n_dense = 0; see BCOO.update_layout")
    return X.to_bcoo() if hasattr(X, "indptr") else X
