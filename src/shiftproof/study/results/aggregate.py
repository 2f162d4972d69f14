"""A method's metrics over its runs."""

import statistics
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from shiftproof.data.imbalance import is_imbalanced
from shiftproof.evaluation.class_counts import ClassCounts
from shiftproof.evaluation.scoring import merge_bins

Record = Mapping[str, Any]

_COSTS = ("total_seconds", "predict_seconds", "parameters", "model_bytes")
_METRICS = ("accuracy", "worst_group_accuracy", "nll", "ece", "auroc", "fpr95")


def summarise(entry: Record, runs: Sequence[Record], folded: Collection[str]) -> dict[str, Any]:
    """Means and standard deviations. The `folded` sets are split among the runs."""
    return {
        "method": entry["method"],
        "summary": entry["summary"],
        "seeds": len(runs),
        **{cost: spread([run[cost] for run in runs])["mean"] for cost in _COSTS},
        "sets": {
            name: _of_set([run["sets"][name] for run in runs], name in folded)
            for name in runs[0]["sets"]
        },
    }


def spread(values: Sequence[Any]) -> dict[str, float | None]:
    if None in values:
        return {"mean": None, "std": None}
    std = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.fmean(values), "std": std}


def _of_set(found: Sequence[Record], is_folded: bool) -> dict[str, Any]:
    columns = {key: [one[key] for one in found] for key in _METRICS if key in found[0]}
    if "per_class" in found[0]:
        columns = {"accuracy": columns["accuracy"]} | _if_imbalanced(found, is_folded) | columns
    if is_folded:  # On a few images these two are biased, and no mean over folds mends that.
        bins = merge_bins(row for one in found for row in one["reliability"])
        gaps = [abs(row["accuracy"] - row["confidence"]) for row in bins]
        columns["ece"] = [statistics.fmean(gaps, [row["n"] for row in bins])]
        if "worst_group_accuracy" in columns:
            columns["worst_group_accuracy"] = [_worst_group(found)]
    if "labelled" in found[0]:
        columns["distance"] = [one["distance"] for one in found]
    if all("adapted" in one for one in found):
        columns["adapted_accuracy"] = [one["adapted"]["accuracy"] for one in found]
    columns["abstention_rate"] = [(one["abstention"] or {}).get("rate") for one in found]
    metrics = {key: spread(values) for key, values in columns.items()}
    for key in ("accuracy", "nll") if is_folded else ():  # Folds may differ in size.
        metrics[key]["mean"] = statistics.fmean(columns[key], [one["n"] for one in found])
    return metrics


def _if_imbalanced(found: Sequence[Record], is_folded: bool) -> dict[str, list[float]]:
    classes = [str(index) for index in range(len(found[0]["per_class"]))]
    wholes = [found] if is_folded else [[one] for one in found]
    counts = [ClassCounts.read(classes, parts) for parts in wholes]
    if not is_imbalanced(counts[0].sizes):
        return {}
    return {
        "balanced_accuracy": [own.balanced_accuracy for own in counts],
        "majority_share": [counts[0].majority_share],
    }


def _worst_group(found: Sequence[Record]) -> float:
    sizes, right = Counter[str](), Counter[str]()
    for group in (group for one in found for group in one["per_group"]):
        sizes[group["name"]] += group["n"]
        right[group["name"]] += group["n"] * group["accuracy"]
    return min(right[name] / size for name, size in sizes.items())
