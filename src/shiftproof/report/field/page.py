"""The field's results as one HTML page that needs no network and no script."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from shiftproof.report import charts, pictures
from shiftproof.report.field import wording
from shiftproof.report.field.alarms import alarms
from shiftproof.report.page import environment

Record = Mapping[str, Any]


def render(results: Record, folder: Path) -> str:
    """The page for the content of a `results.json`, whose pictures lie in `folder`."""
    field = results["field"]
    with charts.house_style():
        learning, risk = _learning_chart(field), _risk_chart(field.get("risk_by_coverage", ()))
    template = environment().get_template("field/page.html")
    return template.render(
        results=results,
        field=field,
        auto=results.get("auto"),
        wording=wording,
        alarms=alarms(results),
        embed=partial(pictures.embed, folder),
        learning_chart=learning,
        risk_chart=risk,
    )


def _learning_chart(field: Record) -> Markup | None:
    if not (earlier := field.get("learning_curve")):
        return None
    points = [*earlier, field]
    axes = _banded([point["labels"] for point in points], points, "accuracy")
    axes.set(
        xlabel="Field labels used in training", ylabel="Accuracy in the field", ylim=(None, 1.01)
    )
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return charts.inline_svg(axes, "learning", "Accuracy in the field against the number of labels")


def _risk_chart(points: Sequence[Record]) -> Markup | None:
    if len(points) < 2:
        return None
    axes = _banded([point["coverage"] for point in points], points, "error")
    axes.set(xlabel="Share answered, the surest first", ylabel="Error among the answers")
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return charts.inline_svg(axes, "risk", "The error among the answers against the share answered")


def _banded(places: Sequence[float], points: Sequence[Record], key: str) -> Axes:
    axes = charts.new_axes()
    low, middle, high = ([point[name] for point in points] for name in ("low", key, "high"))
    axes.fill_between(places, low, high, color=charts.BLUE, alpha=0.12, linewidth=0)
    axes.plot(places, middle, color=charts.BLUE, marker="o", markersize=4, clip_on=False)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return axes
