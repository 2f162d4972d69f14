"""A claim's table of methods, and the plot of their gains."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from matplotlib.figure import Figure

from shiftproof.claims.checks import Cell, Readings, difference
from shiftproof.claims.claim import Evidence
from shiftproof.claims.findings import Estimate, Finding
from shiftproof.claims.measures.measure import Column
from shiftproof.report import wording
from shiftproof.report.charts import BLUE, MUTED, house_style

Row = dict[str, Any]


def tabulated(
    setting: str,
    findings: Sequence[Finding],
    methods: Mapping[str, Sequence[str]],
    columns: Sequence[Column],
    readings: Readings,
) -> Evidence:
    """`methods` are each study's. The gain is over its first, in the first of the `columns`."""
    by_study = [_rows(study, own, columns, readings) for study, own in methods.items()]
    rows = [row for own in by_study for row in own]
    titles = ["Study", "Method", *(each.title for each in columns)]
    table = [[*titles, f"Change in “{columns[0].title}”"], *(_cells(row, columns) for row in rows)]
    header, *cells = (line[len(methods) == 1 :] for line in table)
    return Evidence(setting, findings, header, cells, rows, _plot(by_study, columns[0]))


def _rows(
    study: str, methods: Sequence[str], columns: Sequence[Column], readings: Readings
) -> list[Row]:
    """A method whose runs all failed keeps its row, with no figures."""
    rows, base = [], Cell(study, methods[0], columns[0].title)
    for method in methods:
        first = base._replace(method=method)
        gain = None if first == base else difference(readings, [first], [base])
        own = (first._replace(measure=column.title) for column in columns)
        values = {c.measure: [*readings[c].by_seed.values()] for c in own if c in readings}
        change = gain and gain._asdict()
        rows.append({"study": study, "method": method, "runs": values, "change": change})
    return rows


def _cells(row: Row, columns: Sequence[Column]) -> list[str]:
    figures = [_written(row["runs"].get(each.title, []), each) for each in columns]
    in_points = columns[0].in_points
    change = Estimate(**row["change"]).written(in_points=in_points) if row["change"] else ""
    return [row["study"], row["method"], *figures, change]


def _written(values: Sequence[float], column: Column) -> str:
    if not values:
        return wording.UNKNOWN
    mean, scale = fmean(values), 100 if column.in_points else 1
    digits = 1 if column.in_points else 0 if mean >= 10 else 3
    shown = [mean, stdev(values)] if len(set(values)) > 1 else [mean]
    return " ± ".join(f"{scale * value:,.{digits}f}" for value in shown).replace("-", "−")


def _plot(by_study: Sequence[Sequence[Mapping[str, Any]]], column: Column) -> Figure:
    """Each method's change from the first, with its interval."""
    by_study = [rows for rows in by_study if len(rows) > 1] or by_study  # A lone row has none.
    heights = [len(rows) + 2 for rows in by_study]
    scale, unit = (100, " (points)") if column.in_points else (1, "")
    with house_style():
        figure = Figure(figsize=(7.5, 0.3 * sum(heights) + 0.5), layout="constrained")
        panels = figure.subplots(len(by_study), squeeze=False, height_ratios=heights)[:, 0]
        for axes, rows in zip(panels, by_study, strict=True):
            axes.axvline(0, color=MUTED, linewidth=1)
            for position, change in enumerate(row["change"] for row in rows):
                if change and change["low"] is not None:
                    axes.hlines(position, scale * change["low"], scale * change["high"], color=BLUE)
                if change:
                    axes.plot(scale * change["value"], position, "o", color=BLUE)
            axes.set_yticks(range(len(rows)), [row["method"] for row in rows])
            axes.set(
                ylim=(len(rows) - 0.5, -0.5),
                title=rows[0]["study"],
                xlabel=f"Change in “{column.title}”{unit}",
            )
    return figure
