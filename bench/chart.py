"""A bar chart of the race's ratios.

python -m bench --json race.json && python -m bench.chart race.json race.svg
"""

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.measure import Record
from bench.report import cell


def draw(records: list[Record]) -> Figure:
    records = sorted(records, key=lambda record: record["ratio"])
    ratios = [record["ratio"] for record in records]
    figure = Figure(figsize=(8, 1 + 0.32 * len(records)), layout="constrained")
    ax = figure.subplots()
    colors = ["#2b6cb0" if ratio >= 1 else "#c05621" for ratio in ratios]
    # Bars start at parity, so a loss points left.
    ax.barh([r["workload"] for r in records], [ratio - 1 for ratio in ratios], left=1, color=colors)
    for i, r in enumerate(records):
        times = (
            f"{cell('warm', r['warm'])}; {r['peer'].split(' (')[0]} {cell('warm', r['peer warm'])}"
        )
        ax.annotate(f" {cell('ratio', r['ratio'])}", (max(r["ratio"], 1), i), va="center")
        ax.text(
            1.02, i, times, transform=ax.get_yaxis_transform(), va="center", color="0.35", size=9
        )
    limits = min(1, 0.8 * ratios[0]), 1.8 * max(ratios[-1], 1)
    ax.set(xscale="log", xlabel="jaxreg's speed over the fastest peer, warm")
    ticks = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100]
    ax.set_xticks(ticks, [cell("ratio", tick) for tick in ticks])
    ax.set_xlim(limits)
    ax.minorticks_off()
    ax.axvline(1, color="black", linewidth=0.8)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.tick_params(left=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("race", type=Path, help="a file from python -m bench --json")
    parser.add_argument("chart", type=Path, help="the SVG to write")
    options = parser.parse_args()
    records = [r for r in json.loads(options.race.read_text())["records"] if "ratio" in r]
    if not records:
        parser.error(f"{options.race} holds no ratios: run the race with peers")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "jaxreg"}):
        draw(records).savefig(options.chart, metadata={"Date": None})


if __name__ == "__main__":
    main()
