"""The race: jaxreg beside its peers, each in a fresh process. Prints Markdown.

    python -m bench                                   # every workload, against its fastest peer
    python -m bench ova cv-tall --data DIR --json race.json
    python -m bench ova --peers none                  # jaxreg alone
    python -m bench ova --peers all                   # every pinned peer, and one at its defaults

A peer qualifies when all the fits that it shows are within 1e-5 of the optimal cost. `gap` is the
worst (J − J*)/J*; for jaxreg's cross-validation it covers `best` and `path`, and `score error` is
the largest error in `fold_scores`. `peak` is the whole process and its workers, data included.
The first run also computes the optima, which takes a minute or two, and caches them.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

from bench import glmnet, optima, report
from bench.entries import Entry, compare, qualifies
from bench.job import Job
from bench.measure import Record, isolated
from bench.pinned import AT_DEFAULTS, TUNED
from bench.workloads import WORKLOADS

DETAIL = ["workload", "contender", "warm", "first", "gap", "score error", "peak"]
SUMMARY = ["workload", "warm", "peer warm", "ratio", "target", "first", "first ratio", "gap"]
SUMMARY += ["peak", "peer", "data"]


def peers(name: str, which: str) -> list[Entry]:
    if which == "none":
        return []
    tuned = [entry for entry in TUNED[name] if entry.name != "glmnet" or glmnet.available()]
    if which == "all":
        return [*tuned, AT_DEFAULTS[name]]
    return tuned[: 2 if tuned[0].name == "glmnet" else 1]  # always show the best Python peer


def prime(load: Callable[[], Job]) -> Record:
    job = load()
    optima.reference(job)
    return {"data": job.source}


def race(name: str, options: argparse.Namespace) -> Iterator[Record]:
    load = partial(WORKLOADS[name].load, options.data)
    about = {"workload": name, **isolated(prime, load)}

    def run(entry: Entry, cap: float | None = options.cap) -> Record:
        return {**about, "contender": str(entry), **isolated(entry.measure, load, cap=cap)}

    yield {**run(Entry("jaxreg"), None), "target": WORKLOADS[name].target}
    for entry in peers(name, options.peers):
        for _ in range(5):  # on other data or versions, a pinned tolerance may be too loose
            yield (record := run(entry))
            if qualifies(record) or "gap" not in record or not (entry := entry.tighter()):
                break


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("workloads", nargs="*", help=", ".join(WORKLOADS))
    parser.add_argument("--data", help="the folder of real data; without it, data is made")
    parser.add_argument("--peers", choices=["none", "best", "all"], default="best")
    parser.add_argument("--cap", type=float, default=120, help="seconds for a peer's process")
    options = parser.parse_args()
    names = report.chosen(parser, options.workloads, WORKLOADS)

    print(report.setting())
    records = report.table(DETAIL, (record for name in names for record in race(name, options)))
    groups = [[r for r in records if r["workload"] == name] for name in names]
    summary = report.table(SUMMARY, (compare(ours, others) for ours, *others in groups))
    if made := [record["workload"] for record in summary if record.get("data") == "made"]:
        print(f"\nOn made data with correlated columns: {', '.join(made)}.")
    report.save(options.json, summary, runs=records)


if __name__ == "__main__":
    main()
