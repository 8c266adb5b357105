"""Class labels: from whatever the user holds to codes, and back to a fitted model's classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse

from jaxreg.api.arrays import read_numbers
from jaxreg.api.frames import column_names, match_columns
from jaxreg.objective.families import Family
from jaxreg.selection.categories import encode, position, to_numpy


def read_labels(y: Any, family: Family) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and either each row's int32 code or, for multilabel y, its 0/1 columns."""
    array = y.toarray() if scipy.sparse.issparse(y) else to_numpy(y, "y")
    if array.ndim == 2 and array.shape[1] > 1:
        names = column_names(y)
        classes = np.arange(array.shape[1]) if names is None else np.array(names)
        return classes, _read_indicators(array, family)
    if array.ndim not in (1, 2) or array.size != len(array):
        raise ValueError(f"y must hold a label per row; got shape {array.shape}")
    classes, codes = encode(array.ravel(), "y")
    if classes.dtype.kind in "fc":
        fractional = ~np.isfinite(classes) | (classes != classes.real.round())
        if fractional.any():
            bad = fractional[codes]
            raise ValueError(
                f"y must hold class labels for family={family.name!r}, but it has "
                f"{classes[codes[bad.argmax()]]}{position(bad)}; for a continuous target use "
                "family='linear'"
            )
    return classes, codes


def check_classes(classes: np.ndarray, rows: int) -> None:
    """Refuse training labels that are probably not the classes that they seem to be."""
    count = len(classes)
    # Consecutive integers are spared: few-shot learning has about a class per row.
    scattered = classes.dtype.kind in "iuf" and float(classes[-1]) - float(classes[0]) >= count
    if scattered and count > max(20, rows / 3):
        raise ValueError(
            f"y looks continuous: it has {count} different numbers in {rows} rows; use "
            "family='linear', or pass the labels as text if they are classes"
        )
    if classes.dtype.kind in "OUT":
        spellings: dict[str, str] = {}
        for label in classes.tolist():
            if isinstance(label, str) and spellings.setdefault(label.strip(), label) != label:
                raise ValueError(
                    f"y has labels that differ only in spaces, {spellings[label.strip()]!r} and "
                    f"{label!r}; strip them"
                )


def match_labels(y: Any, family: Family, classes: np.ndarray, multilabel: bool) -> np.ndarray:
    """New labels, coded as `read_labels` coded those that gave `classes`."""
    found, codes = read_labels(y, family)
    if (codes.ndim == 2) != multilabel or (multilabel and len(found) != len(classes)):
        expected = f"{len(classes)} columns of 0 and 1" if multilabel else "one label per row"
        raise ValueError(f"y must have {expected}, as in training; got shape {np.shape(y)}")
    if np.shape(y)[1:] == classes.shape:  # indicator columns
        order = match_columns(y, classes.tolist())
        return codes[:, order] if multilabel else order.argsort().astype(np.int32)[codes]
    index = {label: code for code, label in enumerate(classes.tolist())}
    recode = np.array([index.get(label, -1) for label in found.tolist()], np.int32)
    unknown = recode[codes] < 0
    if unknown.any():
        label = found.tolist()[codes[unknown.argmax()]]
        raise ValueError(
            f"y has the label {label!r}{position(unknown)}, which is not among the model's "
            f"classes ({_listed(classes)})"
        )
    return recode[codes]


def read_class_weight(class_weight: Any, classes: np.ndarray) -> np.ndarray | str:
    """Either "balanced" or one factor per class; a class left out of a dict gets 1."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return class_weight
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f"class_weight must be 'balanced' or a dict from label to weight; got {class_weight!r}"
        )
    factors = dict.fromkeys(classes.tolist(), 1.0)
    for label, value in class_weight.items():
        if label not in factors:
            raise ValueError(
                f"class_weight has the label {label!r}, which is not in y ({_listed(classes)})"
            )
        factor = read_numbers(value, f"class_weight[{label!r}]")
        if factor.ndim or factor < 0:
            raise ValueError(
                f"class_weight[{label!r}] must be one number, not negative; got {value!r}"
            )
        factors[label] = float(factor)
    return np.array(list(factors.values()))


def _read_indicators(array: np.ndarray, family: Family) -> np.ndarray:
    array = read_numbers(array, "y")
    ones = array == 1
    other = ~ones & (array != 0)
    if other.any():
        raise ValueError(
            f"a y of several columns must hold only 0 and 1 for family={family.name!r}; "
            f"got {array[other][0]}{position(other)}"
        )
    if not family.coupled:
        return ones
    ambiguous = ones.sum(1) != 1
    if ambiguous.any():
        raise ValueError(
            f"a y of several columns must be one-hot for family={family.name!r}, but it has "
            f"{ones[ambiguous.argmax()].sum()} ones{position(ambiguous)}; for multilabel data "
            "use family='logistic'"
        )
    return ones.argmax(1).astype(np.int32)


def _listed(classes: np.ndarray) -> str:
    return ", ".join(map(repr, classes[:10].tolist())) + (", …" if len(classes) > 10 else "")
