"""Accuracy on the worst group of each set that has groups, and on its other weak ones."""

from collections import Counter
from typing import Any

from shiftproof.report.results import Method, Results, mean

_MOST_ROWS = 20


def view(results: Results) -> dict[str, Any] | None:
    panels = [
        {"name": name, "rows": rows[:_MOST_ROWS], "groups": len(rows)}
        | {"worst": results.chosen_run["sets"][name].get("worst_group")}
        for name in results.labelled_sets
        if (rows := _rows(results, name))
    ]
    return {"panels": panels} if panels else None


def _rows(results: Results, set_name: str) -> list[dict[str, Any]]:
    """The baseline's weakest group first."""
    sizes: Counter[str] = Counter()
    for found in results.covering(results.baseline, set_name):
        sizes.update({group["name"]: group["n"] or 0 for group in found.get("per_group", ())})
    rows: list[dict[str, Any]] = [
        {"name": key, "n": n, "accuracies": [_accuracy(m, set_name, key) for m in results.methods]}
        for key, n in sizes.items()
    ]
    return sorted(rows, key=lambda row: row["accuracies"][0] or 0)


def _accuracy(method: Method, set_name: str, name: str) -> float | None:
    """A fold may lack a group."""
    groups = (group for found in method.measurements(set_name) for group in found["per_group"])
    return mean(group["accuracy"] for group in groups if group["name"] == name)
