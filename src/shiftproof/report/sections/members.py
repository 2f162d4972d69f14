"""How an ensemble's members differ, and what each further member adds."""

from collections import defaultdict
from typing import Any

from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from shiftproof.core.set_names import CORRUPTED, TEST
from shiftproof.report import charts
from shiftproof.report.pictures import embed
from shiftproof.report.results import Method, Record, Results, mean

Curve = dict[int, float]

_MEMBERS_SHOWN = 8
_BY_SEVERITY = {
    "gradient_diversity": "Gradient diversity",
    "weighted_diversity": "Gradient diversity, weighted",
    "repelled_distance": "Squared distance, weighted",
    "epistemic": "Disagreement (nats)",
}


def view(results: Results) -> dict[str, Any] | None:
    ensembles = [method for method in results.methods if method.runs[0].get("members", 1) > 1]
    if not ensembles:
        return None
    by_severity = {
        key: _chart(
            [(method, _by_severity(method, key)) for method in ensembles],
            key,
            "Severity of the corruptions (0 is none)",
            title,
        )
        for key, title in _BY_SEVERITY.items()
    }
    by_size = {
        name: _chart(
            [(method, _by_size(method, name)) for method in ensembles],
            f"members-{position}",
            "Members",
            "Accuracy (%)",
        )
        for position, name in enumerate(results.labelled_sets)
    }
    galleries = [(method, rows) for method in ensembles if (rows := _saliency(results, method))]
    return {
        "ensembles": ensembles,
        "by_severity": by_severity,
        "by_size": by_size,
        "galleries": galleries,
    }


def _by_severity(method: Method, key: str) -> Curve:
    """The mean over seeds and corruptions at each severity, and on the test images at 0."""
    records: defaultdict[int, list[Record]] = defaultdict(list, {0: method.measurements(TEST)})
    for corrupted in method.measurements(CORRUPTED):
        for cells in corrupted["cells"].values():
            for severity, cell in cells.items():
                records[int(severity)].append(cell)
    means = {level: mean(one.get(key) for one in found) for level, found in records.items()}
    return {level: value for level, value in sorted(means.items()) if value is not None}


def _by_size(method: Method, set_name: str) -> Curve:
    seeds = [found["accuracy_by_members"] for found in method.measurements(set_name)]
    by_size = zip(*seeds, strict=True)
    return {size: 100 * sum(values) / len(values) for size, values in enumerate(by_size, start=1)}


def _chart(curves: list[tuple[Method, Curve]], name: str, x: str, y: str) -> Markup | None:
    if not any(curve for _, curve in curves):
        return None
    axes = charts.new_axes()
    for method, curve in curves:
        axes.plot(list(curve), list(curve.values()), markersize=4.5, **charts.look(method))
    axes.set(xlabel=x, ylabel=y)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.yaxis.set(major_locator=MaxNLocator(5, steps=[1, 2, 5, 10]), major_formatter="{x:g}")
    return charts.inline_svg(axes, name, f"{y} against {x.lower()}, a line for each ensemble.")


def _saliency(results: Results, method: Method) -> list[dict[str, Any]]:
    """The first seed's maps."""
    rows = [
        {
            "label": results.classes[row["label"]],
            "picture": embed(results.folder, row["picture"]),
            "maps": [embed(results.folder, path) for path in row["maps"][:_MEMBERS_SHOWN]],
        }
        for row in method.runs[0]["sets"].get(TEST, {}).get("saliency", [])
    ]
    return [row for row in rows if row["picture"] and any(row["maps"])]
