"""From the front door's arguments to a `Dataset`, or to an error that names the cause."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np

from jaxreg.api.arrays import as_matrix, check_values, read_numbers, refuse_negative, result_dtype
from jaxreg.api.dataset import Dataset
from jaxreg.api.frames import Schema, as_frame, learn_frame, target_names
from jaxreg.api.labels import check_classes, read_class_weight, read_labels
from jaxreg.api.options import refuse_tracers
from jaxreg.engine.options import check_flag
from jaxreg.objective.families import Family, family_named


def read_dataset(
    X: Any,
    y: Any,
    *,
    family: str | Family,
    sample_weight: Any = None,
    class_weight: Any = None,
    offset: Any = None,
    penalty_factor: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
) -> Dataset:
    """Check the training data. X is not copied unless its type or layout requires it."""
    refuse_tracers(X, y, sample_weight, offset, penalty_factor)
    family = family if isinstance(family, Family) else family_named(family)
    check_flag("fit_intercept", fit_intercept)
    check_flag("standardize", standardize)
    check_aligned(X, y=y, sample_weight=sample_weight, offset=offset)
    X, schema = _read_features(X)
    rows, width = X.shape
    dtype = result_dtype(X.dtype)

    targets = None if family.classifies else target_names(y)
    if family.classifies:
        classes, y = read_labels(y, family)
        check_rows(y, "y", rows)
        multilabel = y.ndim == 2
        output_axis = multilabel or family.coupled or len(classes) > 2
        outputs = len(classes) if output_axis else 1
        if multilabel:
            y = y.astype(dtype)
        else:
            check_classes(classes, rows)
    else:
        classes, multilabel, y = None, False, read_targets(y, rows)
        output_axis = y.ndim == 2
        y = y.reshape(rows, -1).astype(np.promote_types(dtype, result_dtype(y.dtype)), copy=False)
        outputs = y.shape[1]

    if class_weight is not None:
        if classes is None or multilabel:
            raise ValueError("class_weight needs a y of one class per row; use sample_weight")
        class_weight = read_class_weight(class_weight, classes)
    dataset = Dataset(
        family=family,
        X=X,
        dtype=dtype,
        y=y,
        outputs=outputs,
        output_axis=output_axis,
        classes=classes,
        multilabel=multilabel,
        sample_weight=read_sample_weight(sample_weight, rows),
        class_weight=class_weight,
        offset=read_offset(offset, rows, outputs),
        penalty_factor=_read_penalty_factor(penalty_factor, width, schema),
        standardized=np.full(width, standardize) & (True if schema is None else schema.numeric),
        fit_intercept=bool(fit_intercept),
        schema=schema,
        targets=targets,
    )
    if classes is not None and not multilabel:
        _refuse_single_class(dataset, classes)
    return dataset


def read_targets(y: Any, rows: int) -> np.ndarray:
    y = read_numbers(y, "y")
    check_rows(y, "y", rows)
    if y.ndim > 2 or not y.size:
        raise ValueError(f"y must be 1-D, or 2-D with a column per target; got shape {y.shape}")
    return y


def read_sample_weight(sample_weight: Any, rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(rows)
    weights = _per_row(sample_weight, "sample_weight", rows)
    if weights.size != rows:
        raise ValueError(f"sample_weight must have one value per row; got shape {weights.shape}")
    weights = weights.reshape(rows)
    refuse_negative(weights, "sample_weight")
    if not weights.any():
        raise ValueError("sample_weight is zero in every row")
    return weights


def read_offset(offset: Any, rows: int, outputs: int) -> np.ndarray | None:
    if offset is None:
        return None
    values = _per_row(offset, "offset", rows)
    if values.shape[1:] not in ((), (1,), (outputs,)):
        per_output = f" or {(rows, outputs)}" if outputs > 1 else ""
        raise ValueError(f"offset must have shape {(rows,)}{per_output}; got {values.shape}")
    return values if values.ndim == 2 else values[:, None]


def check_rows(array: np.ndarray, name: str, rows: int) -> None:
    if array.shape[:1] != (rows,):
        got = f"has {len(array)} rows" if array.ndim else "is a single value"
        raise ValueError(f"{name} {got}, but X has {rows} rows")


def check_aligned(X: Any, **others: Any) -> None:
    """Refuse pandas objects with the same rows in different orders: either could be meant."""
    if not nw.dependencies.is_pandas_dataframe(X):
        return
    for name, other in others.items():
        index = getattr(other, "index", None)
        if not nw.dependencies.is_pandas_index(index) or index.equals(X.index):
            continue
        if len(index) == len(X) and index.is_unique and index.isin(X.index).all():
            raise ValueError(
                f"{name} has the index of X in another order; pass {name}.loc[X.index] to match "
                f"rows by index, or {name}.to_numpy() to match them by position"
            )


def _read_features(X: Any) -> tuple[Any, Schema | None]:
    frame = as_frame(X)
    X = as_matrix(X) if frame is None else frame
    if 0 in X.shape:
        raise ValueError(f"X is empty: it has {X.shape[0]} rows and {X.shape[1]} columns")
    if frame is not None:
        return learn_frame(frame)
    check_values(X, "X")
    return X, None


def _per_row(values: Any, name: str, rows: int) -> np.ndarray:
    array = read_numbers(values, name).astype(np.float64, copy=False)
    if not array.ndim:
        return np.full(rows, array)
    check_rows(array, name, rows)
    return array


def _read_penalty_factor(factors: Any, width: int, schema: Schema | None) -> np.ndarray:
    if factors is None:
        return np.ones(width)
    if nw.dependencies.is_pandas_series(factors) and schema:
        names = tuple(map(str, factors.index))
        if factors.index.dtype.kind == "O":
            factors = factors.to_dict()
        elif names != schema.columns and sorted(names) == sorted(schema.columns):
            raise ValueError(
                "penalty_factor has the columns of X in another order; pass it as a dict to match "
                "them by name, or as an array to match them by position"
            )
    if isinstance(factors, Mapping):
        by_name = dict.fromkeys(schema.columns if schema else map(str, range(width)), 1.0)
        for name, factor in factors.items():
            if str(name) not in by_name:
                raise ValueError(f"penalty_factor names {name!r}, which is not a column of X")
            by_name[str(name)] = factor
        factors = list(by_name.values())
    factors = read_numbers(factors, "penalty_factor").astype(np.float64)
    columns = width if schema is None else len(schema.columns)
    if factors.shape != (columns,):
        raise ValueError(
            f"penalty_factor must have one value for each of the {columns} columns of X; "
            f"got shape {factors.shape}"
        )
    refuse_negative(factors, "penalty_factor")
    return factors if schema is None else factors.repeat(schema.widths)


def _refuse_single_class(dataset: Dataset, classes: np.ndarray) -> None:
    weights = dataset.training_weights(1.0)
    present = classes[np.bincount(dataset.y, weights, len(classes)) > 0].tolist()
    if len(present) < 2:
        found = f"only one class ({present[0]!r})" if present else "no class"
        among = " among the rows of positive weight" if len(classes) > 1 else ""
        raise ValueError(f"y has {found}{among}; a classifier needs at least two")
