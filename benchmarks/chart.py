"""The chart in docs/performance.md, drawn from the first table there."""

from __future__ import annotations

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parent.parent / "docs"


def draw() -> None:
    text = (DOCS / "performance.md").read_text(encoding="utf-8").replace("`", "")
    rows = re.findall(
        r"^\| ([^|]+) \| [\d.]+ \| ([^|]+) \| [\d.]+ \| \*\*([\d.]+)\N{MULTIPLICATION SIGN}\*\*", text, re.M
    )
    figure = Figure(figsize=(9, 0.36 * len(rows) + 1), layout="constrained")
    axes, ratios = figure.subplots(), [float(ratio) for *_, ratio in rows]
    bars = axes.barh([f"{job}, against {rival}" for job, rival, _ in rows], [ratio - 1 for ratio in ratios], left=1)
    axes.bar_label(bars, [f"{ratio:g}\N{MULTIPLICATION SIGN}" for ratio in ratios], padding=3)
    axes.set(xscale="log", xlim=(min(ratios) / 3, 3 * max(ratios)), xlabel="The rival's time over distenc's")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "performance.png", dpi=90)
