"""Accuracy on the worst group of each set that has groups, and on its other weak ones."""

from typing import Any

from shiftproof.report.results import Method, Results, mean

_MOST_ROWS = 20


def view(results: Results) -> dict[str, Any] | None:
    panels = [
        {"name": name, "rows": rows[:_MOST_ROWS], "groups": len(rows)}
        for name in results.labelled_sets
        if (rows := _rows(results, name))
    ]
    return {"panels": panels} if panels else None


def _rows(results: Results, set_name: str) -> list[dict[str, Any]]:
    """The baseline's weakest group first."""
    first = next(iter(results.baseline.measurements(set_name)), {})
    rows = [
        group | {"accuracies": [_accuracy(method, set_name, index) for method in results.methods]}
        for index, group in enumerate(first.get("per_group", []))
    ]
    return sorted(rows, key=lambda row: row["accuracies"][0] or 0)


def _accuracy(method: Method, set_name: str, index: int) -> float | None:
    return mean(found["per_group"][index]["accuracy"] for found in method.measurements(set_name))
