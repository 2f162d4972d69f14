"""The recommended method's other metrics, and each of its anomaly scores."""

from typing import Any

from shiftproof.evaluation.class_counts import ClassCounts
from shiftproof.report.results import Results, mean

_KEYS = ("balanced_accuracy", "top5_accuracy", "brier", "ece_equal_mass", "smooth_ece", "aurc")


def view(results: Results) -> dict[str, Any] | None:
    found = {name: results.chosen.measurements(name) for name in results.all_sets}
    rows = [
        {"name": name} | {key: mean(one.get(key) for one in found[name]) for key in _KEYS}
        for name in results.labelled_sets
        if found[name] and "brier" in found[name][0]
    ]
    for row in rows:  # As at the top of the page, folds count as one set.
        if results.is_folded(name := str(row["name"])):
            counts = ClassCounts.read(results.classes, found[name])
            row["balanced_accuracy"] = counts.balanced_accuracy
    scores = {
        name: {
            kind: [mean(one["scores"].get(kind, {}).get(key) for one in found[name]) for key in own]
            for kind, own in found[name][0]["scores"].items()
        }
        for name in results.anomaly_sets
        if found[name] and "scores" in found[name][0]
    }
    return {"rows": rows, "scores": scores} if rows or scores else None
