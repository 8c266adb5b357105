"""One GPU: 1,000,000 × 768 float32, 100 classes × 20 λ, one-vs-all, with the transfer.

    python -m bench.gpu                                           # needs no files; under 8 minutes
    python -m bench.gpu --rows 2000 --columns 20 --classes 3      # small enough for a CPU

The peers need PyTorch. A float64 optimum of every fit would take longer than the race, so `gap`
covers the first class at the weakest λ and the strongest. scikit-learn fits a class at a time: it
is timed on the first and multiplied up, less the transfer. A peer that is stopped gives no ratio,
but was slower than its cap. The peers' tolerances have not been tuned on a GPU.
"""

import argparse
import os
from dataclasses import replace
from functools import partial

import numpy as np

from bench import data, optima, report
from bench.entries import Entry, compare
from bench.job import Fit, Job
from bench.measure import Record, isolated, timed

BY_CLASS = Entry("LogisticRegression on tensors", solver="lbfgs", tol=1e-7)
ENTRIES = [
    Entry("jaxreg"),
    Entry("torch.optim.LBFGS", tol=1e-7),
    BY_CLASS,
    Entry("vmap(optax.lbfgs)", tol=1e-7, steps=1000, chunk=2),
]
COLUMNS = ["contender", "device", "warm", "first", "gap", "peak"]


def load(options: argparse.Namespace) -> Job:
    X, y = data.classification(options.rows, options.columns, options.classes, np.float32)
    return Job(X, y, "logistic", np.geomspace(1e3, 0.1, 20))


def first_class(job: Job) -> Job:
    return replace(job, y=(job.y == 0).astype(int))


def measure(entry: Entry, options: argparse.Namespace) -> Record:
    """The record, with the first class's coefficients at both ends of the path as `ends`."""
    job = load(options)
    by_class = entry.name == BY_CLASS.name
    contender, result, record = entry.time(first_class(job) if by_class else job)
    ends = [fit.theta[:1] for fit in contender.fits(result)][:: len(job.lams) - 1]
    if "optax" in entry.name or entry.name == "jaxreg":
        import jax

        return {**record, "ends": ends, "device": jax.devices()[0].device_kind}
    from bench.torch_peers import DEVICE, put

    if by_class:
        transfer = timed(lambda: put(job.X)[0, 0].item(), budget=0)[1]["warm"]
        record["warm"] = record["first"] = (record["warm"] - transfer) * options.classes + transfer
    return {**record, "ends": ends, "device": DEVICE}


def judge(options: argparse.Namespace, ends: dict[str, list]) -> Record:
    job = first_class(load(options))
    job = replace(job, lams=job.lams[[0, -1]])
    return {name: optima.worst_gap(job, map(Fit, job.lams, pair)) for name, pair in ends.items()}


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=768)
    parser.add_argument("--classes", type=int, default=100, help="three or more")
    parser.add_argument("--cap", type=float, default=90, help="seconds for each of five processes")
    options = parser.parse_args()
    os.environ["SCIPY_ARRAY_API"] = "1"
    print(report.setting())

    run = partial(isolated, cap=options.cap)
    records = [{"contender": str(entry), **run(measure, entry, options)} for entry in ENTRIES]
    gaps = run(judge, options, {r["contender"]: r.pop("ends") for r in records if "ends" in r})
    if "over" in gaps or "error" in gaps:
        print(f"The reference did not finish, so there are no gaps or ratio: {gaps}")
    ours, *peers = [
        r | {"gap": gaps[r["contender"]]} if r["contender"] in gaps else r for r in records
    ]
    records = report.table([*COLUMNS, "ratio"], [compare(ours, peers), *peers])
    report.save(options.json, records)


if __name__ == "__main__":
    main()
