"""Draws each tool's time and memory: python -m benchmarks.chart TITLE JSON TARGET"""

import json
import sys
from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.process import Cost


def draw(title: str, costs: Mapping[str, Cost], target: Path) -> None:
    tools = sorted(costs, key=lambda tool: -costs[tool].seconds)
    colours = ["#1f6feb" if tool == "gekernel" else "#afb8c1" for tool in tools]
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    figure.suptitle(title, x=0.01, horizontalalignment="left")
    panels = {
        "Wall time (s)": ([costs[tool].seconds for tool in tools], "{:.1f}"),
        "Peak memory (MiB)": ([costs[tool].mebibytes for tool in tools], "{:,.0f}"),
    }
    for axes, label in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        values, pattern = panels[label]
        axes.bar_label(axes.barh(tools, values, color=colours), fmt=pattern, padding=3)
        axes.set(xlabel=label, xticks=[])
        axes.margins(x=0.15)
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(target, dpi=110)


if __name__ == "__main__":
    title, bars, target = sys.argv[1:]
    draw(title, {tool: Cost(*each) for tool, each in json.loads(bars).items()}, Path(target))
