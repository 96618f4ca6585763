"""Draws the `models` suite's ratios.

usage: python -m bench.chart build/bench/results/models.json docs/performance.svg
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

SERIES = {1: ("1 stream", "#9ecae1"), 64: ("64 streams", "#08519c")}


def main(results: str, out: str) -> None:
    rows = json.loads(Path(results).read_text())["rows"]
    ratios = {(row["model"], row["streams"]): row["ratio"] for row in rows if row["ratio"]}
    models = sorted({model for model, _ in ratios}, key=lambda model: ratios[model, 64])

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "runnel", "font.size": 9}
    figure, axes = plt.subplots(figsize=(7, 0.32 * len(models) + 0.8), layout="constrained")
    for offset, (streams, (label, colour)) in zip([0.2, -0.2], SERIES.items(), strict=True):
        places = [i + offset for i in range(len(models))]
        values = [ratios[model, streams] for model in models]
        bars = axes.barh(places, [v - 1 for v in values], 0.4, left=1, color=colour, label=label)
        axes.bar_label(bars, [f"{value:.1f}" for value in values], padding=2, fontsize=7)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(models)), models)
    axes.set_xlabel("Times as fast as the fastest peer, on one thread")
    axes.use_sticky_edges = False
    axes.margins(x=0.07, y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(out, metadata={"Date": None})


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
