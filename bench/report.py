"""What every command prints and saves: Markdown tables and JSON files of records."""

import argparse
import fnmatch
import json
import math
import os
import platform
import shutil
import subprocess
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

from bench.measure import Record

PACKAGES = ("jax", "numpy", "scikit-learn", "glum", "himalaya", "torch")


def parser(usage: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=usage, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--json", help="also write the records to this file")
    return parser


def chosen(parser: argparse.ArgumentParser, patterns: list[str], known: dict) -> dict:
    """The items whose names match a shell-style pattern; all of them if there is none."""
    for pattern in patterns:
        if not fnmatch.filter(known, pattern):
            parser.error(f"nothing matches {pattern!r}; there are {', '.join(known)}")
    return {name: known[name] for p in patterns or ["*"] for name in fnmatch.filter(known, p)}


def setting() -> str:
    """The machine and the versions that a run used."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    installed = {d.name: d.version for d in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in PACKAGES if name in installed)
    machine = f"{os.cpu_count()} cores of {next(names, platform.machine())}"
    if shutil.which("nvidia-smi"):
        cards = subprocess.getoutput("nvidia-smi --query-gpu=name --format=csv,noheader")
        machine = ", ".join([machine, *cards.splitlines()])
    return f"{machine}; Python {platform.python_version()}, {versions}"


def cell(key: str, value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if math.isnan(value):
        return "NaN"
    if key in ("warm", "first", "peer warm"):
        return f"{_short(value)} s" if value >= 1 else f"{_short(value * 1e3)} ms"
    if key in ("peak", "bound"):
        return f"{value / 1e9:.2f} GB"
    if key in ("gap", "peer gap", "score error"):
        return f"{value:.1e}"
    return f"{_short(value)}×" if key.endswith(("ratio", "target", "growth")) else f"{value:g}"


def header(columns: list[str]) -> str:
    return f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}"


def line(columns: list[str], record: Record) -> str:
    if "over" in record or "error" in record:
        where = "warm" if "warm" in columns else columns[-1]
        record = {**record, where: record.get("error") or f"stopped at {record['over']:g} s"}
    return f"| {' | '.join(cell(key, record.get(key)) for key in columns)} |"


def table(columns: list[str], records: Iterable[Record]) -> list[Record]:
    """Print each record as it arrives, and return them all."""
    print("\n" + header(columns), flush=True)
    seen = []
    for record in records:
        print(line(columns, record), flush=True)
        seen.append(record)
    return seen


def save(path: str | None, records: list[Record], **more: Any) -> None:
    if path:
        content = {"setting": setting(), "records": records, **more}
        Path(path).write_text(json.dumps(content, indent=1))


def _short(value: float) -> str:
    return f"{value:.3g}" if value < 999 else f"{value:,.0f}"
