"""The charts of the field's report."""

from collections.abc import Sequence

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from shiftproof.report import charts
from shiftproof.report.field.findings import Record, watched


def learning(field: Record) -> Markup | None:
    if not (earlier := field.get("learning_curve")):
        return None
    last = {**field, "labels": field["labels"] + field.get("earlier_labels", 0)}
    # A model that is to catch a class gives up accuracy for it, and the earlier points do not.
    if len(points := earlier if watched(field) else [*earlier, last]) < 2:
        return None
    axes = _banded([point["labels"] for point in points], points, "accuracy")
    axes.set(
        xlabel="Field labels used in training", ylabel="Accuracy in the field", ylim=(None, 1.01)
    )
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return charts.inline_svg(axes, "learning", "Accuracy in the field against the number of labels")


def risk(field: Record) -> Markup | None:
    if len(points := field.get("risk_by_coverage", ())) < 2:
        return None
    axes = _banded([point["coverage"] for point in points], points, "error")
    axes.set(xlabel="Share answered, the surest first", ylabel="Error among the answers")
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return charts.inline_svg(axes, "risk", "The error among the answers against the share answered")


def trade(row: Record, position: int) -> Markup | None:
    """Misses against false alarms, for one class that is to be caught."""
    if not row["curve"]:
        return None
    axes, own = charts.new_axes(), (row["misses"]["rate"], row["false_alarms"]["rate"])
    misses, alarms = zip(*sorted([*row["curve"], own], key=lambda x: (x[0], -x[1])), strict=True)
    axes.plot([0, 1], [1, 0], color=charts.MUTED, linestyle=":", marker="s", markersize=4)
    axes.step(misses, alarms, color=charts.BLUE, where="post")
    axes.plot(*own, color=charts.colour(2), marker="o", markersize=8, label="This model", lw=0)
    axes.text(0, 1.04, "Check everything")
    axes.text(1, -0.1, "Check nothing", horizontalalignment="right")
    axes.legend(loc="upper right", frameon=False, handletextpad=0)
    axes.set(xlabel="Misses", ylabel="False alarms", xlim=(-0.03, 1.03), ylim=(-0.13, 1.12))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    return charts.inline_svg(axes, f"trade-{position}", "False alarms against misses")


def _banded(places: Sequence[float], points: Sequence[Record], key: str) -> Axes:
    axes = charts.new_axes()
    low, middle, high = ([point[name] for point in points] for name in ("low", key, "high"))
    axes.fill_between(places, low, high, color=charts.BLUE, alpha=0.12, linewidth=0)
    axes.plot(places, middle, color=charts.BLUE, marker="o", markersize=4, clip_on=False)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return axes
