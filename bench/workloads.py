"""The ten workloads of the race.

job = WORKLOADS["cv-tall"].load("path/to/data")   # job.X, job.y, job.lams, job.folds
result = job.call()                               # jaxreg's fit, sweep or cross_validate
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bench import data
from bench.job import Job, deal

Folder = str | Path | None


@dataclass(frozen=True)
class Source:
    """A data set, with a stand-in of the same shape for where its file is missing."""

    make: Callable[[], data.Pair]
    file: str | Path | None = None  # within the data folder, unless absolute
    read: Callable[[Path], data.Pair] | None = None

    def load(self, folder: Folder) -> tuple[data.Pair, str]:
        if self.file and self.read:
            path = Path(folder or "", self.file)
            if (folder or path.is_absolute()) and path.exists():
                return self.read(path), path.name
        return self.make(), "made"


@dataclass(frozen=True)
class Workload:
    source: Source
    family: str
    grid: tuple[float, float, int]  # from, to, count
    target: float  # times the fastest peer
    cv: int | str | None = None
    per_target: bool = False
    recode: Callable[[np.ndarray], np.ndarray] = np.asarray

    def load(self, folder: Folder = None) -> Job:
        (X, y), source = self.source.load(folder)
        y = self.recode(y)
        folds = deal(y, self.cv) if isinstance(self.cv, int) else None
        lams = np.geomspace(*self.grid)
        return Job(X, y, self.family, lams, folds, self.cv == "loo", self.per_target, source)


def fashion(rows: int) -> Source:
    make = partial(data.classification, rows, 784, 10, np.float32)
    return Source(make, data.FASHION, lambda _: data.fashion(rows))


COVERTYPE = Source(
    partial(data.classification, 58_102, 54), "covertype/covertype_10pct.csv", data.covertype
)
GOLUB = Source(partial(data.classification, 72, 7129), "golub/golub.csv", data.golub)
RCV1 = Source(partial(data.documents, 1000, 47_236), "rcv1/rcv1_train.svm", data.rcv1)
MICROCHIPS = Source(partial(data.classification, 118, 27), "course/ex2data2.txt", data.microchips)
TARGETS = Source(partial(data.regression, 3000, 1500, 5000, np.float32))
DOCUMENTS = Source(partial(data.documents, 100_000, 200_000))

WORKLOADS = {
    "ova": Workload(fashion(10_000), "logistic", (1e3, 0.1, 20), 25),
    "cv-tall": Workload(COVERTYPE, "logistic", (1e4, 0.01, 50), 8, cv=5),
    "softmax": Workload(fashion(10_000), "softmax", (1e3, 0.1, 20), 12),
    "ridge-loo": Workload(
        fashion(60_000),
        "linear",
        (1e5, 0.01, 100),
        20,
        cv="loo",
        recode=lambda y: np.eye(10, dtype=np.float32)[y],
    ),
    "ridge-targets": Workload(TARGETS, "linear", (1e6, 1, 20), 2.5, cv=5, per_target=True),
    "cv-wide": Workload(GOLUB, "logistic", (1e5, 0.1, 50), 30, cv=5),
    "cv-sparse": Workload(RCV1, "logistic", (10, 1e-4, 20), 3, cv=5),
    "sparse-large": Workload(DOCUMENTS, "logistic", (100, 0.01, 20), 2),
    "cv-small": Workload(MICROCHIPS, "logistic", (100, 1e-3, 100), 20, cv=5),
    "single": Workload(
        fashion(10_000), "logistic", (1, 1, 1), 3, recode=lambda y: (y == 0).astype(int)
    ),
}
