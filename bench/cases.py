"""The survey's cases: calls and data that the race does not cover."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench import data
from bench.job import Job
from bench.workloads import Folder, Source


@dataclass(frozen=True)
class Case:
    call: str  # a function of bench/calls.py
    source: Source
    family: str
    lams: int = 1  # how many
    options: dict[str, Any] = field(default_factory=dict)

    def load(self, folder: Folder) -> tuple[Job, Any]:
        """The job, on numbers, and X as it came, which may be a data frame."""
        (given, y), source = self.source.load(folder)
        X = pd.get_dummies(given).to_numpy(float) if isinstance(given, pd.DataFrame) else given
        lams = np.geomspace(1e3, 0.1, self.lams) if self.lams > 1 else np.ones(1)
        X = np.ascontiguousarray(X) if isinstance(X, np.ndarray) else X
        return Job(X, y, self.family, lams, source=source), given


def classes(m: int, n: int, count: int = 2, dtype: Any = np.float64, margin: float = 3) -> Source:
    return Source(partial(data.classification, m, n, count, dtype, margin))


def targets(m: int, n: int, dtype: Any = np.float64) -> Source:
    return Source(partial(data.regression, m, n, 1, dtype))


def framed(make: Callable[[], data.Pair], numbers: int) -> data.Pair:
    """A stand-in table: all but the first columns become text."""
    X, y = make()
    columns = [
        x if j < numbers else [f"level {v}" for v in (2 * x).astype(int)] for j, x in enumerate(X.T)
    ]
    return pd.DataFrame({f"x{j}": column for j, column in enumerate(columns)}), y


def table(target: str, file: Path) -> data.Pair:
    frame = pd.read_csv(file, skipinitialspace=True).dropna()
    y = frame.pop(target).to_numpy()
    return frame, y


def usps(file: Path) -> data.Pair:
    with np.load(file) as arrays:
        return arrays["X"].astype(np.float32), arrays["y"]


USPS = Source(classes(7291, 256, 10, np.float32).make, "usps/zip_train.npz", usps)
ADULT = Source(
    partial(framed, classes(30_162, 14).make, 6), "adult/adult.csv", partial(table, "class")
)
CALIFORNIA = Source(
    partial(framed, targets(20_433, 9).make, 8),
    "california/housing.csv",
    partial(table, "median_house_value"),
)
TEXT = Source(partial(data.documents, 10_000, 50_000))
TINY, MIDDLE, SINGLE = classes(100, 5), classes(10_000, 50), np.float32

CASES = {
    "fit-tiny": Case("fit", TINY, "logistic"),
    "fit-tiny-linear": Case("fit", targets(100, 5), "linear"),
    "fit-middle": Case("fit", MIDDLE, "logistic"),
    "fit-million-f32": Case("fit", classes(1_000_000, 100, 2, SINGLE), "logistic"),
    "fit-million-linear": Case("fit", targets(1_000_000, 100), "linear"),
    "fit-wide-f32": Case("fit", classes(2000, 50_000, 2, SINGLE), "logistic"),
    "fit-wide-linear-f32": Case("fit", targets(2000, 50_000, SINGLE), "linear"),
    "fit-wide": Case("fit", classes(500, 10_000), "logistic"),
    "fit-few-rows-f32": Case("fit", classes(1000, 2000, 2, SINGLE), "logistic"),
    "fit-narrow-linear": Case("fit", targets(1_000_000, 5), "linear"),
    "fit-sparse": Case("fit", TEXT, "logistic"),
    "fit-sparse-linear": Case("fit", TEXT, "linear"),
    "fit-square": Case("fit", classes(4000, 1500), "logistic"),
    "fit-square-linear": Case("fit", targets(4000, 1500), "linear"),
    "fit-usps-softmax": Case("fit", USPS, "softmax"),
    "fit-100-softmax": Case("fit", classes(5000, 50, 100), "softmax"),
    "fit-separable": Case("fit", classes(5000, 100, margin=300), "logistic"),
    "sweep-tiny": Case("fit", TINY, "logistic", 20),
    "sweep-linear": Case("fit", targets(50_000, 200), "linear", 20),
    "sweep-middle": Case("fit", MIDDLE, "logistic", 20),
    "sweep-tall": Case("fit", classes(300_000, 20), "logistic", 10),
    "sweep-wide-linear": Case("fit", targets(500, 10_000), "linear", 20),
    "sweep-wide-f32": Case("fit", classes(1000, 4096, 5, SINGLE), "logistic", 10),
    "sweep-usps": Case("fit", USPS, "logistic", 10),
    "sweep-100-classes-f32": Case("fit", classes(5000, 30, 100, SINGLE), "logistic", 10),
    "sweep-separable-f32": Case("fit", classes(5000, 100, 2, SINGLE, 300), "logistic", 20),
    "sweep-adult": Case("fit", ADULT, "logistic", 10),
    "cv-count": Case("validate", MIDDLE, "logistic", 10),
    "cv-square": Case("validate", classes(800, 1000), "logistic", 10),
    "cv-softmax-f32": Case("validate", classes(3000, 30, 5, SINGLE), "softmax", 10),
    "cv-groups-auc": Case("validate", MIDDLE, "logistic", 10, {"cv": "groups", "metric": "auc"}),
    "cv-mask-accuracy": Case(
        "validate", MIDDLE, "logistic", 10, {"cv": "mask", "metric": "accuracy"}
    ),
    "cv-ids-weights": Case("validate", MIDDLE, "logistic", 10, {"cv": "ids", "weights": True}),
    "cv-splitter-standardize": Case(
        "validate", MIDDLE, "logistic", 10, {"cv": "splitter", "standardize": True}
    ),
    "cv-loo-logistic": Case("validate", TINY, "logistic", 5, {"cv": "loo", "metric": "accuracy"}),
    "cv-california": Case("validate", CALIFORNIA, "linear", 20),
    "cv-pairs-r2-standardize": Case(
        "validate", CALIFORNIA, "linear", 20, {"cv": "pairs", "metric": "r2", "standardize": True}
    ),
    "cv-loo-weights": Case("validate", CALIFORNIA, "linear", 20, {"cv": "loo", "weights": True}),
    "cv-loo-wide": Case("validate", targets(1000, 5000), "linear", 20, {"cv": "loo"}),
    "solve-linear-f32": Case("solve", targets(100_000, 100, SINGLE), "linear"),
    "solve-f32": Case("solve", classes(10_000, 50, 2, SINGLE), "logistic", 20),
    "solve-gradient": Case("gradient", MIDDLE, "logistic"),
    "predict-row": Case("predict", MIDDLE, "logistic", 1, {"rows": 1}),
    "predict-million": Case("predict", MIDDLE, "logistic", 1, {"rows": 1_000_000}),
    "frame-adult": Case("frame", ADULT, "logistic"),
    "frame-california": Case("frame", CALIFORNIA, "linear"),
    "estimator-logistic": Case("estimator", MIDDLE, "logistic"),
    "estimator-logistic-cv": Case("estimator", MIDDLE, "logistic", 10),
    "estimator-ridge": Case("estimator", targets(50_000, 200), "linear"),
    "estimator-ridge-cv": Case("estimator", targets(10_000, 50), "linear", 20),
}
