"""Reliability diagrams: how often the model is right, against how sure it says it is."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup

from shiftproof.report import charts, wording
from shiftproof.report.results import Method, Record, Results, mean

_MOST_LINES = 4
# A bin with fewer images is mostly noise: it gets its mark, but the line passes it by.
_LEAST_ON_LINE = 20


@dataclass(frozen=True)
class Bin:
    n: int
    confidence: float
    accuracy: float


def view(results: Results) -> dict[str, Any] | None:
    if not results.labelled_sets:
        return None
    drawn = results.methods
    if len(drawn) > _MOST_LINES:
        drawn = [m for m in drawn if m is results.baseline or m is results.chosen]
    finding_set = results.hardest_set(results.chosen) or results.labelled_sets[0]
    bins = pooled_bins(results.chosen, finding_set)
    return {
        "drawn": drawn,
        "panels": [
            (name, _diagram(drawn, name, f"reliability{index}"))
            for index, name in enumerate(results.labelled_sets)
        ],
        "finding_set": finding_set,
        "overall": _merged([vars(entry) for entry in bins]) if bins else None,
        "unscaled_ece": {
            (method.name, name): mean(
                (measured["uncalibrated"] or {}).get("ece")
                for measured in method.measurements(name)
            )
            for method in results.methods
            for name in results.labelled_sets
        },
    }


def pooled_bins(method: Method, set_name: str) -> list[Bin]:
    """The bins of all seeds together, from the least confident to the most."""
    by_edge: defaultdict[float, list[Record]] = defaultdict(list)
    for measured in method.measurements(set_name):
        for entry in measured["reliability"]:
            if entry["n"] and None not in entry.values():
                by_edge[entry["low"]].append(entry)
    return [_merged(by_edge[edge]) for edge in sorted(by_edge)]


def _merged(bins: list[Record]) -> Bin:
    n = sum(entry["n"] for entry in bins)
    return Bin(
        n,
        confidence=sum(entry["n"] * entry["confidence"] for entry in bins) / n,
        accuracy=sum(entry["n"] * entry["accuracy"] for entry in bins) / n,
    )


def _diagram(methods: list[Method], set_name: str, chart_name: str) -> Markup:
    axes = charts.new_axes(3.7, 3.0)
    axes.plot([0, 100], [0, 100], color=charts.MUTED, linewidth=1, linestyle="--")
    for method in methods:
        bins, look = pooled_bins(method, set_name), charts.look(method)
        if not bins:
            continue
        n, confidence, accuracy = np.array([(b.n, b.confidence, b.accuracy) for b in bins]).T
        full = n >= _LEAST_ON_LINE
        axes.plot(100 * confidence[full], 100 * accuracy[full], color=look["color"], linewidth=1.1)
        sizes = 6 + 130 * n / n.sum()
        axes.scatter(100 * confidence, 100 * accuracy, sizes, clip_on=False, zorder=3, **look)
    axes.text(98, 4, "too sure", color=charts.MUTED, style="italic", ha="right")
    axes.text(3, 91, "too modest", color=charts.MUTED, style="italic")
    axes.set(xlabel="How sure it is (%)", ylabel="How often it is right (%)")
    axes.set(xlim=(0, 100), ylim=(0, 100), xticks=range(0, 101, 25), yticks=range(0, 101, 25))
    description = f"Accuracy against confidence on {wording.set_phrase(set_name)}."
    return charts.inline_svg(axes, chart_name, description)
