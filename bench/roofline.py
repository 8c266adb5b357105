"""How far each workload is from the machine's limit.

    python -m bench.roofline --data DIR

It counts the flops of the products with X that jaxreg ran, and the bytes of X that they read.
`limit` is the longer of the two times at the rates that `bench.machine` measures. Hessians,
factorisations and the loss itself are left out, so no implementation could reach it.
"""

import warnings
from typing import Any, NamedTuple
from unittest import mock

from bench import machine, report
from bench.job import Job
from bench.measure import Record, isolated, timed
from bench.workloads import WORKLOADS, Folder


class Work(NamedTuple):
    flops: float
    read: float
    dtype: str


def ridge_work(job: Job) -> Work:
    from jaxreg.selection import scoring

    (m, n), targets = job.X.shape, job.targets().shape[1]
    terms, compress = [None], scoring.compress

    def kept(*arguments: Any) -> Any:
        terms.append(compress(*arguments))
        return terms[-1]

    with mock.patch.object(scoring, "compress", kept):
        job.call()
    last = terms[-1]
    per_prediction = n * len(job.lams) if last is None else last.shapes.size + last.mix.size
    # AᵀA by symmetry, every row rotated and predicted, then Aᵀy and the refinement.
    flops = 3 * m * n**2 + 2 * m * targets * (per_prediction + 3 * n)
    return Work(flops, 4 * job.X.nbytes, job.X.dtype.name)


def iterative_work(job: Job) -> Work:
    from jaxreg.engine import iterative

    waves, solve_wave = [], iterative.solve_wave

    def counted(design: Any, *arguments: Any, plan: Any) -> Any:
        result = solve_wave(design, *arguments, plan=plan)
        steps = int(result[0].iterations.max()) + 1
        entries = steps * (job.X.nnz if design.sparse else len(job.y) * design.width)
        entry_bytes = design.dtype.itemsize + 4 * design.sparse
        waves.append(Work(4 * entries * plan.fits, 2 * entries * entry_bytes, design.dtype.name))
        return result

    with mock.patch.object(iterative, "solve_wave", counted):
        job.call()
    return Work(sum(w.flops for w in waves), sum(w.read for w in waves), waves[0].dtype)


def measure(name: str, folder: Folder, rates: dict[str, Record]) -> Record:
    warnings.simplefilter("ignore")
    job = WORKLOADS[name].load(folder)
    flops, read, dtype = ridge_work(job) if job.family == "linear" else iterative_work(job)
    rate, warm = rates[dtype], timed(job.call, budget=0.5)[1]["warm"]
    limit = max(flops / rate["GFLOP/s"], read / rate["GB/s read"]) / 1e9
    shown = {"GFLOP": flops / 1e9, "GB": read / 1e9, "limit, ms": 1e3 * limit}
    return {key: float(f"{value:.3g}") for key, value in shown.items()} | {"ratio": warm / limit}


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("workloads", nargs="*", help=", ".join(WORKLOADS))
    parser.add_argument("--data", help="the folder of real data; without it, data is made")
    options = parser.parse_args()
    rates = {dtype: isolated(machine.rates, "jax", dtype, 2048) for dtype in ("float32", "float64")}
    print(report.setting(), rates, sep="\n")
    records = (
        {"workload": name, **isolated(measure, name, options.data, rates)}
        for name in report.chosen(parser, options.workloads, WORKLOADS)
    )
    columns = ["workload", "GFLOP", "GB", "limit, ms", "ratio"]
    report.save(options.json, report.table(columns, records))


if __name__ == "__main__":
    main()
