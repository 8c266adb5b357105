"""One GPU: 1,000,000 × 768 float32, 100 classes × 20 λ, one-vs-all, with the transfer.

    python -m bench.gpu                                           # needs no files
    python -m bench.gpu --rows 2000 --columns 20 --classes 3      # small enough for a CPU

It needs PyTorch. `gap` is the worst of all fits. A peer's tolerance is tightened until that is
under 1e-5. scikit-learn fits a class at a time: it is timed and judged on the first, and its time
is multiplied up, less the transfer. A peer that is stopped gives no ratio.
"""

import argparse
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench import data, report
from bench.entries import Entry, compare, qualifies
from bench.job import Job
from bench.measure import Record, isolated, timed

PEERS = {
    "lbfgs": Entry("torch.optim.LBFGS", tol=1e-6, history_size=100),
    "sklearn": Entry("LogisticRegression on tensors", solver="lbfgs", tol=3e-6),
    "vmap": Entry("vmap(optax.lbfgs)", tol=1e-6, steps=1000, chunk=2),
}
COLUMNS = ["contender", "warm", "first", "gap", "peak", "ratio"]


def load(folder: Path) -> Job:
    X, y = np.load(folder / "X.npy"), np.load(folder / "y.npy")
    return Job(X, y, "logistic", np.geomspace(1e3, 0.1, 20))


def measure(entry: Entry, folder: Path) -> Record:
    """The record, with the coefficients as `thetas`."""
    job = load(folder)
    by_class = entry.name == PEERS["sklearn"].name
    timed_job = replace(job, y=(job.y == 0).astype(int)) if by_class else job
    contender, result, record = entry.time(timed_job, once_over=30)
    if by_class:
        from bench.torch_peers import put

        transfer = timed(lambda: put(job.X)[0, 0].item(), budget=0)[1]["warm"]
        others = (record["warm"] - transfer) * job.y.max()
        record["warm"], record["first"] = record["warm"] + others, record["first"] + others
    return {**record, "thetas": np.stack([fit.theta for fit in contender.fits(result)])}


def race(folder: Path, options: argparse.Namespace) -> Iterator[Record]:
    ours = isolated(measure, Entry("jaxreg"), folder)
    if "error" in ours:
        raise SystemExit(ours["error"])
    from bench.torch_optima import Judge  # here, so that the JAX processes never load PyTorch

    judge = Judge(load(folder), near=ours["thetas"])

    def judged(entry: Entry, record: Record) -> Record:
        gap = {"gap": judge.worst_gap(record.pop("thetas"))} if "thetas" in record else {}
        return {"contender": str(entry), **record, **gap}

    yield judged(Entry("jaxreg"), ours)
    for entry in map(PEERS.get, options.peers):
        for _ in range(4):
            yield (record := judged(entry, isolated(measure, entry, folder, cap=options.cap)))
            if qualifies(record) or "gap" not in record:
                break
            entry = entry.tighter()


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=768)
    parser.add_argument("--classes", type=int, default=100, help="three or more")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--cap", type=float, default=90, help="seconds for a peer's process")
    options = parser.parse_args()
    os.environ["SCIPY_ARRAY_API"] = "1"
    print(report.setting())

    with tempfile.TemporaryDirectory() as name:
        made = data.classification(options.rows, options.columns, options.classes, np.float32)
        for letter, array in zip("Xy", made, strict=True):
            np.save(Path(name, letter), array)
        ours, *peers = report.table(COLUMNS[:-1], race(Path(name), options))
    report.save(options.json, report.table(COLUMNS, [compare(ours, peers)]) + peers)


if __name__ == "__main__":
    main()
