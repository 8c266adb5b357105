"""What a model keeps of its training call, to read later data the same way."""

import dataclasses
from typing import Any

import numpy as np

from jaxreg.api.arrays import as_matrix
from jaxreg.api.dataset import Dataset
from jaxreg.api.frames import Schema, as_frame, encode_frame, learn_frame, match_columns
from jaxreg.api.inputs import (
    check_aligned,
    check_rows,
    read_offset,
    read_sample_weight,
    read_targets,
)
from jaxreg.api.labels import match_labels
from jaxreg.api.options import refuse_tracers
from jaxreg.objective.families import FAMILIES

_SHARED = (
    "outputs",
    "output_axis",
    "classes",
    "multilabel",
    "class_weight",
    "penalty_factor",
    "standardized",
    "fit_intercept",
    "schema",
    "targets",
)


@dataclasses.dataclass(frozen=True, eq=False)
class Setup:
    """A `Dataset` without its rows; the fields mean the same."""

    family: str
    has_offset: bool
    outputs: int
    output_axis: bool
    classes: np.ndarray | None
    multilabel: bool
    class_weight: np.ndarray | str | None
    penalty_factor: np.ndarray
    standardized: np.ndarray
    fit_intercept: bool
    schema: Schema | None
    targets: tuple[str, ...] | None

    def __post_init__(self) -> None:
        freeze_arrays(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Setup, tuple(vars(self).values())

    @classmethod
    def of(cls, dataset: Dataset) -> "Setup":
        shared = {name: getattr(dataset, name) for name in _SHARED}
        return cls(dataset.family.name, dataset.offset is not None, **shared)

    def read_rows(self, X: Any, offset: Any) -> tuple[Any, np.ndarray | None]:
        """New rows as a matrix with the training columns, and their offset."""
        refuse_tracers(X, offset)
        frame, width = as_frame(X), len(self.penalty_factor)
        if frame is None:
            X = as_matrix(X)
        else:
            check_aligned(X, offset=offset)
            X = _by_position(frame) if self.schema is None else encode_frame(frame, self.schema)
        if X.shape[1] != width:
            encoded = self.schema is not None and any(self.schema.levels)
            advice = ", with text columns encoded; pass a data frame" if encoded else ""
            raise ValueError(
                f"X has {X.shape[1]} columns, but the model was fitted on {width}{advice}"
            )
        if self.has_offset and offset is None:
            raise ValueError("the model was fitted with an offset, so pass offset= (0 for none)")
        return X, read_offset(offset, X.shape[0], self.outputs)

    def read_dataset(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Dataset:
        """New labelled rows, with the training columns and classes."""
        refuse_tracers(y, sample_weight)
        check_aligned(X, y=y, sample_weight=sample_weight)
        X, offset = self.read_rows(X, offset)
        rows, family = X.shape[0], FAMILIES[self.family]
        if not rows:
            raise ValueError("X is empty: it has 0 rows")
        if self.classes is None:
            values = read_targets(y, rows).reshape(rows, -1)
            if values.shape[1] != self.outputs:
                raise ValueError(
                    f"y has {values.shape[1]} columns, but the model was fitted on {self.outputs}"
                )
            y = values if self.targets is None else values[:, match_columns(y, self.targets)]
        else:
            y = match_labels(y, family, self.classes, self.multilabel)
            check_rows(y, "y", rows)
        return Dataset(
            family=family,
            X=X,
            dtype=np.dtype(np.float64),
            y=y if y.ndim == 1 else y.astype(np.float64, copy=False),
            sample_weight=read_sample_weight(sample_weight, rows),
            offset=offset,
            **{name: getattr(self, name) for name in _SHARED},
        )


def freeze_arrays(instance: Any) -> None:
    for value in vars(instance).values():
        if isinstance(value, np.ndarray):
            value.flags.writeable = False


def _by_position(frame: Any) -> Any:
    X, schema = learn_frame(frame)
    for name, levels in zip(schema.columns, schema.levels, strict=True):
        if levels is not None:
            raise ValueError(f"X column {name!r} holds text, but the model was fitted on an array")
    return X
