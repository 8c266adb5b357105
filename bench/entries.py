"""A contender with its settings, and how one is timed and judged."""

import pkgutil
import warnings
from collections.abc import Callable
from typing import Any

from bench import optima
from bench.job import Contender, Job
from bench.measure import Record, timed

QUALIFYING_GAP = 1e-5

# Imported by name, so that a process holds only the library that it measures.
CONTENDERS = {
    "jaxreg": "bench.job:ours",
    "LogisticRegression": "bench.peers:logistic",
    "LogisticRegressionCV": "bench.peers:logistic_cv",
    "RidgeCV": "bench.peers:ridge_cv",
    "himalaya": "bench.peers:himalaya",
    "glum": "bench.peers:glum",
    "glmnet": "bench.glmnet:glmnet",
    "vmap(optax.lbfgs)": "bench.plain:vmap_lbfgs",
    "torch.optim.LBFGS": "bench.torch_peers:lbfgs",
    "LogisticRegression on tensors": "bench.torch_peers:logistic",
}
COMPILED = ("jaxreg", "vmap(optax.lbfgs)")


class Entry:
    def __init__(self, name: str, **settings: Any) -> None:
        self.name, self.settings = name, settings

    def __str__(self) -> str:
        settings = ", ".join(f"{key}={value}" for key, value in self.settings.items())
        return self.name if self.name == "jaxreg" else f"{self.name} ({settings or 'defaults'})"

    def tighter(self) -> "Entry | None":
        """The same entry at a third of its tolerance, if it has one."""
        keys = self.settings.keys() & {"tol", "thresh", "gradient_tol"}
        changed = {key: float(f"{self.settings[key] / 3:.1g}") for key in keys}
        return Entry(self.name, **self.settings | changed) if changed else None

    def prepare(self, job: Job) -> Contender:
        return pkgutil.resolve_name(CONTENDERS[self.name])(job, **self.settings)

    def time(self, job: Job, once_over: float = 10.0) -> tuple[Contender, Any, Record]:
        """Also gives the last result. A slow peer that compiles nothing runs only once."""
        if self.name != "jaxreg":
            warnings.simplefilter("ignore")
        contender = self.prepare(job)
        limit = float("inf") if self.name in COMPILED else once_over
        return contender, *timed(contender.run, budget=5.0, once_over=limit)

    def measure(self, load: Callable[[], Job], once_over: float = 10.0) -> Record:
        """Times, peak memory and worst gap."""
        job = load()
        contender, result, record = self.time(job, once_over)
        record["gap"] = optima.worst_gap(job, contender.fits(result))
        if contender.scores:
            record["score error"] = optima.score_error(job, contender.scores(result))
        return record


def qualifies(record: Record) -> bool:
    return record.get("gap", 1) <= QUALIFYING_GAP


def compare(ours: Record, peers: list[Record]) -> Record:
    """jaxreg's record, with its ratios against the fastest peer that qualifies."""
    best = min(filter(qualifies, peers), key=lambda record: record["warm"], default=None)
    if best is None or "warm" not in ours:
        return ours
    ratios = {"ratio": best["warm"] / ours["warm"], "first ratio": best["warm"] / ours["first"]}
    return {**ours, **ratios, "peer": best["contender"], "peer warm": best["warm"]}
