"""The questions that several sections ask of `results.json`. Any figure may be None."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from shiftproof.core.set_names import ANOMALY, CORRUPTED, TEST

Record = Mapping[str, Any]


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the known values."""
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def difference(value: float | None, reference: float | None) -> float | None:
    # Rounded, so that equal means which were summed in another order differ by exactly 0.
    return None if value is None or reference is None else round(value - reference, 12)


@dataclass(frozen=True)
class Method:
    """One method with its finished runs. `position` picks its colour and marker on every chart."""

    name: str
    position: int
    record: Record
    runs: list[Record]

    def mean(self, set_name: str, metric: str) -> float | None:
        return self._metric(set_name, metric).get("mean")

    def std(self, set_name: str, metric: str) -> float | None:
        return self._metric(set_name, metric).get("std")

    def measurements(self, set_name: str) -> list[Record]:
        """What each seed measured on one set."""
        return [run["sets"][set_name] for run in self.runs if set_name in run["sets"]]

    def _metric(self, set_name: str, metric: str) -> Record:
        return self.record["sets"].get(set_name, {}).get(metric) or {}


class Results:
    """A study's results.

    Attributes:
        methods: The baseline, then its rivals.
        chosen_run: The run that made the recommended model; after folds, the first of its method.
        repeat: What tells one run of a method from the next: "seed" or "fold".
        labelled_sets: "test", each "shift/NAME", then "corrupted", where present.
    """

    def __init__(self, record: Record, folder: Path) -> None:
        self.record = record
        self.folder = folder
        self.classes: list[str] = record["classes"]
        self.verdict: Record | None = record["verdict"]
        runs: list[Record] = record["runs"]

        baseline = self.verdict["baseline"] if self.verdict else None
        ordered = sorted(record["methods"], key=lambda entry: entry["method"] != baseline)
        self.methods = [
            Method(
                entry["method"],
                position,
                entry,
                [r for r in runs if r["method"] == entry["method"]],
            )
            for position, entry in enumerate(ordered)
        ]
        self.baseline, *self.rivals = self.methods

        recommendation = record["recommendation"]
        self.chosen = next(m for m in self.methods if m.name == recommendation["method"])
        self.chosen_run = next(
            (run for run in self.chosen.runs if run["model"] == recommendation["model"]),
            self.chosen.runs[0],
        )

        self.repeat = "fold" if record["setup"].get("folds") else "seed"
        self.sizes = {
            name: sum(found["n"] for found in self.covering(method, name))
            for method in sorted(self.methods, key=lambda method: len(method.runs))
            for name in method.runs[0]["sets"]
        }
        self.anomaly_sets = [name for name in self.sizes if name.startswith(ANOMALY)]
        unlabelled = [name for name, found in runs[0]["sets"].items() if "labelled" in found]
        self.labelled_sets = sorted(
            (name for name in self.sizes if name not in self.anomaly_sets + unlabelled),
            key=lambda name: (name != TEST, name == CORRUPTED),
        )
        self.all_sets = self.labelled_sets + unlabelled + self.anomaly_sets
        self.thresholds = recommendation.get("thresholds") or self.chosen_run["thresholds"]
        self.anomaly_score = self.thresholds["anomaly_score"]

    @property
    def data_name(self) -> str:
        """The end of the data's path, which is short enough for a title."""
        return "/".join(re.split(r"[/\\]", self.record["setup"]["data"] or "")[-2:])

    def is_folded(self, set_name: str) -> bool:
        return self.repeat == "fold" and set_name in (TEST, CORRUPTED)

    def covering(self, method: Method, set_name: str) -> list[Record]:
        """Measurements that hold each image of a set once: those of all folds, or of one run."""
        if self.is_folded(set_name):
            return method.measurements(set_name)
        run = self.chosen_run if method is self.chosen else method.runs[0]
        return [run["sets"][set_name]] if set_name in run["sets"] else []

    def standing(self, method: Method) -> Record | None:
        """The method's line in the verdict: its score, gain, interval, cost and status."""
        lines = self.verdict["methods"] if self.verdict else []
        return next((line for line in lines if line["method"] == method.name), None)

    def hardest_set(self, method: Method) -> str | None:
        """The labelled set, other than the test set, on which the method is least accurate."""
        accuracies = {
            name: accuracy
            for name in self.labelled_sets
            if name != TEST and (accuracy := method.mean(name, "accuracy")) is not None
        }
        return min(accuracies, key=accuracies.__getitem__, default=None)
