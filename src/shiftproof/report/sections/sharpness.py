"""The curvature of each method's loss, and a slice through it."""

from statistics import stdev
from typing import Any

from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from shiftproof.report import charts
from shiftproof.report.results import Method, Record, Results, mean


def view(results: Results) -> dict[str, Any] | None:
    measured = [
        (method, found)
        for method in results.methods
        if (found := [run["sharpness"] for run in method.runs if run.get("sharpness")])
    ]
    if not measured:
        return None
    return {
        "where": measured[0][1][0],
        "methods": [method for method, _ in measured],
        "rows": [
            (method, [_spread(found, key) for key in ("lambda_max", "ratio")])
            for method, found in measured
        ],
        "chart": _chart(measured),
    }


def _spread(found: list[Record], key: str) -> tuple[float | None, float | None]:
    values = [one[key] for one in found if one[key] is not None]
    return mean(values), stdev(values) if len(values) > 1 else None


def _chart(measured: list[tuple[Method, list[Record]]]) -> Markup:
    axes = charts.new_axes()
    for method, found in measured:
        slices = [losses for one in found for losses in one["slices"]]
        means: list[Any] = [mean(losses) for losses in zip(*slices, strict=True)]
        axes.plot(found[0]["distances"], means, markersize=4.5, **charts.look(method))
    axes.set(xlabel="Distance, as a share of each filter's length", ylabel="Loss")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set(major_locator=MaxNLocator(6, steps=[1, 2, 5, 10]), major_formatter="{x:g}")
    return charts.inline_svg(axes, "slice", "The loss as the weights move, a line for each method.")
