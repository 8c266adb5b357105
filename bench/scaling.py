"""How time, memory and compilation grow with the job.

    python -m bench.scaling                       # all four parts
    python -m bench.scaling growth compiles       # some of them
    python -m bench.scaling --shrink 100          # a hundredth of the rows, to try it out

growth    rows, columns, classes and λ, each ×10
large     a million rows; 10,000 lanes; 1,000 softmax classes
fashion   all of Fashion-MNIST, 10 classes × 20 λ, with λ chosen on a hold-out
compiles  how often growing rows and new λ values compile

`peak` is the whole process, X included, less y and the result. `bound` is what that may reach:
3 × X + 8 min(m, n)² numbers + 1 GB.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bench import data, report
from bench.job import ALL_ROWS, Job
from bench.measure import Record, isolated, timed


class Size(NamedTuple):
    rows: int
    columns: int
    classes: int
    lams: int
    family: str = "logistic"

    def shrunk(self, factor: int) -> "Size":
        return self._replace(rows=max(self.rows // factor, 2 * self.classes))

    def job(self) -> Job:
        X, y = data.classification(self.rows, self.columns, self.classes, np.float32)
        return Job(X, y, self.family, np.geomspace(1e3, 0.1, self.lams))


BASE = Size(20_000, 100, 10, 20)
LARGE = {
    "a million rows": Size(1_000_000, 256, 10, 20),
    "10,000 lanes": Size(30_000, 64, 100, 100),
    "1,000 softmax classes": Size(20_000, 64, 1000, 5, "softmax"),
}
COLUMNS = ["case", *Size._fields, "first", "warm", "growth", "peak", "bound", "converged"]


def measure(job: Job, run: Callable[[], Any]) -> Record:
    """Time `run`, which returns a model. A very long first call stands for the warm one too."""
    model, record = timed(run, once_over=60)
    record["peak"] -= job.y.nbytes + model.theta.nbytes
    bound = 3 * job.X.nbytes + 8 * min(job.X.shape) ** 2 * job.X.itemsize + 1e9
    return {
        **record,
        "bound": bound,
        "converged": f"{np.sum(model.converged)} of {np.size(model.converged)}",
    }


def sweep(name: str, size: Size, cap: float) -> Record:
    def task() -> Record:
        job = size.job()
        return measure(job, job.call)

    return {"case": name, **size._asdict(), **isolated(task, cap=cap)}


def growth(shrink: int, cap: float) -> Iterator[Record]:
    size = BASE.shrunk(shrink)
    yield (base := sweep("base", size, cap))
    for axis in Size._fields[:4]:
        record = sweep(f"{axis} ×10", size._replace(**{axis: 10 * getattr(size, axis)}), cap)
        if "warm" in record and "warm" in base:
            record["growth"] = record["warm"] / base["warm"]
        yield record


def large(shrink: int, cap: float) -> Iterator[Record]:
    return (sweep(name, size.shrunk(shrink), cap) for name, size in LARGE.items())


def fashion(shrink: int, cap: float) -> Iterator[Record]:
    """The sweep on all rows is timed; λ is chosen by the same sweep on five sixths of them."""

    def task() -> Record:
        job = Job(*data.fashion(60_000 // shrink), "logistic", np.geomspace(1e3, 0.1, 20))
        record = measure(job, job.call)
        held_out = np.where(np.arange(len(job.y)) % 6, ALL_ROWS, 0)
        best = replace(job, folds=held_out).call().best
        accuracy = float(best.score(*data.fashion(10_000, "t10k")))
        return {
            **record,
            "rows": len(job.y),
            "chosen λ": float(best.lam),
            "test accuracy": accuracy,
        }

    missing = {"error": "needs Debian's dataset-fashion-mnist"}
    yield {
        "case": "Fashion-MNIST",
        **(isolated(task, cap=cap) if data.FASHION.exists() else missing),
    }


def compiles(shrink: int, cap: float) -> Iterator[Record]:
    def task(family: str, folds: bool) -> Record:
        import jax.monitoring

        events: list[str] = []
        jax.monitoring.register_event_duration_secs_listener(
            lambda name, *_, **__: events.append(name)
        )
        start = max(2000 // shrink, 100)
        whole = Size(2 * start, 20, 3, 10, family).job()

        def count(rows: int, scale: float = 1.0) -> int:
            events.clear()
            ids = np.arange(rows) % 5 if folds else None
            Job(whole.X[:rows], whole.y[:rows], family, whole.lams * scale, ids).call()
            return events.count("/jax/core/compile/backend_compile_duration")

        first, fresh = count(start), sum(count(start, scale) for scale in (0.7, 1.3, 10))
        grown = sum(count(rows) > 0 for rows in np.linspace(start, 2 * start, 21, dtype=int)[1:])
        return dict(zip(COMPILES[1:], (first, fresh, grown), strict=True))

    for family in ("linear", "logistic", "softmax"):
        for call in ("sweep", "cross_validate"):
            yield {"case": f"{call}, {family}", **isolated(task, family, call != "sweep", cap=cap)}


COMPILES = ["case", "programs at first", "programs for 3 new grids"]
COMPILES += ["of 20 steps to twice the rows, those that compile"]
PARTS = {
    "growth": (growth, COLUMNS),
    "large": (large, [column for column in COLUMNS if column != "growth"]),
    "fashion": (
        fashion,
        [
            "case",
            "rows",
            "first",
            "warm",
            "peak",
            "bound",
            "converged",
            "chosen λ",
            "test accuracy",
        ],
    ),
    "compiles": (compiles, COMPILES),
}


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--shrink", type=int, default=1, help="divide the rows by this")
    parser.add_argument("--cap", type=float, default=300, help="seconds for one case")
    options = parser.parse_args()
    print(report.setting())
    records = []
    for part, columns in report.chosen(parser, options.parts, PARTS).values():
        records += report.table(columns, part(options.shrink, options.cap))
    report.save(options.json, records)


if __name__ == "__main__":
    main()
