"""What the thresholds promise, and what they deliver on each set."""

from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from shiftproof.report import charts, wording
from shiftproof.report.results import Record, Results, mean

_KEYS = ("rate", "unsure", "anomalous", "error", "set_coverage", "set_size")
_LINES = ("-", "--", ":", "-.")


def view(results: Results) -> dict[str, Any] | None:
    found = {name: results.covering(results.chosen, name) for name in results.all_sets}
    rows = [
        {"name": name, **_pooled(own), "weakest": weakest_class(own, results.classes)}
        for name, own in found.items()
        if own and all(one.get("abstention") for one in own)
    ]
    curves = {
        name: np.mean([one["risk_by_coverage"] for one in own], axis=0)
        for name, own in found.items()
        if own and all(one.get("risk_by_coverage") for one in own)
    }
    if not rows and not curves:
        return None
    thresholds = results.thresholds
    return {
        "promises": wording.promises(thresholds),
        "promised": thresholds["promises"],
        "by_class": thresholds.get("by_class", ()),
        "score": thresholds["anomaly_score"],
        "rows": rows,
        "chart": _chart(curves) if curves else None,
    }


def _pooled(found: list[Record]) -> dict[str, float | None]:
    return {key: mean(one["abstention"].get(key) for one in found) for key in _KEYS}


def weakest_class(found: list[Record], classes: list[str]) -> Record | None:
    """The class that is least often among its own candidates."""
    sizes, covered = np.zeros((2, len(classes)))
    for one in found:
        for index, own in enumerate(one["abstention"].get("by_class", ())):
            if own["set_coverage"] is not None:
                sizes[index] += (count := one["per_class"][index]["n"])
                covered[index] += count * own["set_coverage"]
    if not sizes.any():
        return None
    index = min(np.flatnonzero(sizes).tolist(), key=lambda index: covered[index] / sizes[index])
    return {"name": classes[index], "set_coverage": covered[index] / sizes[index]}


def _chart(curves: dict[str, Any]) -> Markup:
    axes = charts.new_axes(4.8, 3.4)
    for index, (name, risks) in enumerate(curves.items()):
        answered = np.linspace(0, 100, len(risks) + 1)[1:]
        label = wording.shortened(wording.set_title(name), 28)
        style = _LINES[index % len(_LINES)]
        axes.plot(answered, 100 * risks, style, color=charts.colour(index), label=label)
    axes.set(xlabel="Images answered, most confident first (%)", ylabel="Wrong answers (%)")
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False, fontsize=8, loc="upper left")
    axes.yaxis.set(major_locator=MaxNLocator(6, steps=[1, 2, 5, 10]), major_formatter="{x:g}")
    return charts.inline_svg(axes, "risk", "The error against the share answered, for each set.")
