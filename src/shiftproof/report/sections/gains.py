"""What each method gains over the baseline, and what it costs."""

from typing import Any

from markupsafe import Markup
from matplotlib.ticker import FuncFormatter, MaxNLocator

from shiftproof.report import charts, wording
from shiftproof.report.results import Method, Record, Results

_GAIN_LABEL = "Gain over the baseline (points)"
_SIGNED = FuncFormatter(lambda value, _: f"{value:+g}".replace("-", "−") if value else "0")


def view(results: Results) -> dict[str, Any] | None:
    if not results.rivals:
        return None
    rows = [(method, line) for method in results.methods if (line := results.standing(method))]
    gains = [(method, line) for method, line in rows if line["gain"] is not None]
    rivals = [(method, line) for method, line in gains if method is not results.baseline]
    costed = [(method, line) for method, line in rivals if line["cost"] is not None]
    return {
        "rows": rows,
        "by_status": {
            status: [method for method, line in rows if line["status"] == status]
            for status in ("helps", "hurts", "unclear")
        },
        "has_intervals": any(line["low"] is not None for _, line in rivals),
        "interval_chart": _interval_chart(rivals) if rivals else None,
        "cost_chart": _cost_chart(results.baseline, costed) if costed else None,
    }


def _interval(line: Record) -> list[float]:
    ends = [line["low"], line["high"]]
    return [] if None in ends else [100 * end for end in ends]


def _height(rivals: int) -> float:
    return max(3.0, 0.7 + 0.45 * rivals)


def _interval_chart(rivals: list[tuple[Method, Record]]) -> Markup:
    axes = charts.new_axes(height=_height(len(rivals)), left=0.2)
    axes.axvline(0, color=charts.MUTED, linewidth=1, linestyle="--")
    for row, (method, line) in enumerate(rivals):
        look, ends = charts.look(method), _interval(line)
        axes.axhline(row, color=charts.RULE, linewidth=0.8)
        axes.plot(ends, [row] * len(ends), color=look["color"], linewidth=2.4)
        axes.plot(100 * line["gain"], row, markersize=8, **look)
        axes.annotate(
            wording.shortened(method.name, 42),
            (0, row),
            xycoords=axes.get_yaxis_transform(),
            xytext=(0, 9),
            textcoords="offset points",
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},
        )
    axes.set(xlabel=_GAIN_LABEL, yticks=[], ylim=(len(rivals) - 0.5, -0.75))
    axes.margins(x=0.1)
    axes.spines["left"].set_visible(False)
    axes.xaxis.set(major_locator=MaxNLocator(6, steps=[1, 2, 5, 10]), major_formatter=_SIGNED)
    return charts.inline_svg(
        axes, "gain", "Each method's gain with its interval. The table below has the figures."
    )


def _cost_chart(baseline: Method, rivals: list[tuple[Method, Record]]) -> Markup:
    axes = charts.new_axes(height=_height(len(rivals)))
    axes.axhline(0, color=charts.MUTED, linewidth=1, linestyle="--")
    axes.plot(1, 0, markersize=8, **charts.look(baseline))
    for method, line in rivals:
        look, ends = charts.look(method), _interval(line)
        axes.plot([line["cost"]] * len(ends), ends, color=look["color"])
        axes.plot(line["cost"], 100 * line["gain"], markersize=8, **look)
    dearest = max(1, *(line["cost"] for _, line in rivals))
    axes.set(
        xlabel="Training time against the baseline's", ylabel=_GAIN_LABEL, xlim=(0, 1.15 * dearest)
    )
    axes.margins(y=0.12)
    axes.xaxis.set(major_locator=MaxNLocator(6, steps=[1, 2, 5, 10]), major_formatter="{x:g}×")
    axes.yaxis.set(major_locator=MaxNLocator(6, steps=[1, 2, 5, 10]), major_formatter=_SIGNED)
    return charts.inline_svg(
        axes, "cost", "Each method's gain against its training time. The table has the figures."
    )
