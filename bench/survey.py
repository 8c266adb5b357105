"""Many calls, shapes and dtypes beside scikit-learn, worst ratio first.

    python -m bench.survey --data DIR
    python -m bench.survey 'cv-*' fit-tiny

Each case has a fresh process. scikit-learn runs in it too, on both cores' threads, with the
fastest solver and loosest tolerance that bring the case's unweighted path on all rows within 1e-5
of the optimum (`peer gap`). That search is cached, and is not counted in `--budget`.
"""

import argparse
import math
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bench import data, optima, peers, report
from bench.cache import Arrays, cached
from bench.cases import CASES, Case
from bench.entries import QUALIFYING_GAP
from bench.job import Job
from bench.measure import Record, isolated, timed
from bench.workloads import Folder

COLUMNS = ["case", "ratio", "warm", "peer warm", "first", "peer", "peer gap", "shape", "data"]
_SECONDS = 2.5
"""Of warm calls on each side. A few would not do: some spend half their time on fresh memory."""


def search(job: Job) -> Arrays:
    """The fastest solver and tolerance that qualify, or else the most accurate."""
    unknowns = job.X.shape[1] * (job.targets().shape[1] if job.family == "softmax" else 1)
    trials, fastest = [], math.inf
    for solver in ["newton-cholesky"] * (unknowns < 1000) + ["newton-cg", "lbfgs"]:
        for tol in 10.0 ** -np.arange(3, 11):
            peer = peers.logistic(job, solver=solver, tol=tol, max_iter=1000)
            fits, record = timed(peer.run, budget=0.05, once_over=0.1)
            gap = optima.worst_gap(job, fits)
            trials.append((max(gap, QUALIFYING_GAP), record["warm"], solver, tol, gap))
            if gap <= QUALIFYING_GAP:
                fastest = min(fastest, record["warm"])
            if record["warm"] >= fastest:
                break
    return dict(zip(("solver", "tol", "gap"), map(np.array, min(trials)[2:]), strict=True))


def tune(case: Case, folder: Folder) -> Record:
    job, _ = case.load(folder)
    if case.options.get("standardize"):
        job = replace(job, X=data.standardized(job.X))
    best = cached("settings", job, search)
    tuned = {"solver": str(best["solver"]), "tol": float(best["tol"]), "max_iter": 1000}
    peer = f"{tuned['solver']}, tol {tuned['tol']:.0e}"
    return {"tuned": tuned, "peer": peer, "peer gap": float(best["gap"])}


def measure(case: Case, folder: Folder, tuned: dict) -> Record:
    from bench import calls

    warnings.simplefilter("ignore")
    job, given = case.load(folder)
    ours, theirs = getattr(calls, case.call)(job, given, tuned, **case.options)
    record = timed(ours, budget=_SECONDS)[1]
    peer = timed(theirs, budget=_SECONDS, once_over=4.0)[1]["warm"]
    shape = f"{job.X.shape[0]:,} × {job.X.shape[1]:,} {job.X.dtype}"
    return record | {
        "peer warm": peer,
        "ratio": peer / record["warm"],
        "shape": shape,
        "data": job.source,
    }


def survey(cases: dict[str, Case], options: argparse.Namespace) -> Iterator[Record]:
    left = options.budget
    for name, case in cases.items():
        record = {"error": "beyond the budget"}
        if left > 0:
            record = (
                {"tuned": {}} if case.family == "linear" else isolated(tune, case, options.data)
            )
        if "tuned" in record:
            start = time.perf_counter()
            record |= isolated(measure, case, options.data, record.pop("tuned"), cap=options.cap)
            left -= time.perf_counter() - start
        yield {"case": name, **record}


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("cases", nargs="*", help="shell-style patterns of: " + ", ".join(CASES))
    parser.add_argument("--data", help="the folder of real data; without it, data is made")
    parser.add_argument("--cap", type=float, default=40, help="seconds for one case")
    parser.add_argument("--budget", type=float, default=200, help="start no case after this long")
    options = parser.parse_args()
    cases = report.chosen(parser, options.cases, CASES)
    print(report.setting())
    records = report.table(COLUMNS[:5], survey(cases, options))
    records = report.table(COLUMNS, sorted(records, key=lambda record: record.get("ratio", 0)))
    report.save(options.json, records)


if __name__ == "__main__":
    main()
