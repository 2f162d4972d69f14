"""Training loss and validation accuracy, epoch by epoch."""

from collections import defaultdict
from statistics import fmean
from typing import Any

from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from shiftproof.report import charts
from shiftproof.report.results import Method, Results

_MARKERS_A_LINE = 8


def view(results: Results) -> dict[str, Any] | None:
    loss = _chart(results, "loss", "Training loss", scale=1)
    accuracy = _chart(results, "validation_accuracy", "Validation accuracy (%)", scale=100)
    if not loss and not accuracy:
        return None
    last = max(_by_epoch(results.chosen, "validation_accuracy").items(), default=None)
    return {
        "loss_chart": loss,
        "accuracy_chart": accuracy,
        "last": last and {"epoch": last[0], "accuracy": fmean(last[1])},
    }


def _by_epoch(method: Method, key: str) -> dict[int, list[float]]:
    """Each seed's value, in the epochs that have any."""
    values: defaultdict[int, list[float]] = defaultdict(list)
    for run in method.runs:
        for entry in run["history"]:
            if entry[key] is not None:
                values[entry["epoch"]].append(entry[key])
    return dict(sorted(values.items()))


def _chart(results: Results, key: str, title: str, scale: float) -> Markup | None:
    curves = [(method, values) for method in results.methods if (values := _by_epoch(method, key))]
    if not curves:
        return None
    axes = charts.new_axes()
    for method, values in curves:
        look, epochs = charts.look(method), list(values)
        low, middle, high = (
            [scale * summary(seeds) for seeds in values.values()] for summary in (min, fmean, max)
        )
        axes.fill_between(epochs, low, high, color=look["color"], alpha=0.15, linewidth=0)
        every = max(1, len(epochs) // _MARKERS_A_LINE)
        axes.plot(epochs, middle, markersize=4.5, markevery=every, **look)
    axes.set(xlabel="Epoch (one pass over the training images)", ylabel=title)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axes.yaxis.set(major_locator=MaxNLocator(6, steps=[1, 2, 5, 10]), major_formatter="{x:g}")
    return charts.inline_svg(axes, key, f"{title} by epoch, a line for each method.")
