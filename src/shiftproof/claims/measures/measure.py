"""A column of a claim's table, and the columns that a study has already worked out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import numpy as np
from torch import Tensor

from shiftproof.claims.study import Finished
from shiftproof.core.set_names import SHIFT, TEST
from shiftproof.data.image_set import ImageSet
from shiftproof.models.classifier import pool
from shiftproof.study.storage.folder import RunFolder
from shiftproof.verdict import GroundTruth, goals

Answers = Mapping[str, tuple[GroundTruth, np.ndarray]]
"""For each set, its truth and how often each image was classified right."""


@dataclass(frozen=True)
class Column:
    """One that is `in_points` holds a rate, and is shown in percent."""

    title: str
    in_points: bool = field(default=True, kw_only=True)


@dataclass(frozen=True)
class Measure(Column):
    """`read` gives a figure, answers from which to take an accuracy, or None if it does not apply.

    Attributes:
        kind: How answers become an accuracy.
        needs: From the data root, gives the other data that it reads, and whether with labels.
    """

    read: Callable[[Finished, RunFolder], float | Answers | None]
    kind: goals.Measure = goals.Measure.ACCURACY
    needs: Callable[[Path | None], Mapping[str, bool]] = lambda root: {}


def answers(name: str, images: ImageSet, correct: Tensor) -> Answers:
    return {
        name: (
            GroundTruth(images.known_labels.numpy(), images.units.numpy(), None),
            correct.numpy(),
        )
    }


def on_sets(title: str, prefix: str, kind: goals.Measure = goals.Measure.ACCURACY) -> Measure:
    """The mean over the study's sets whose name starts so."""

    def read(study: Finished, run: RunFolder) -> Answers:
        found = {}
        for name in (name for name in study.record(run)["sets"] if name.startswith(prefix)):
            truth = study.folder.read_truth(name)[0]
            found[name] = truth, pool(run.read_logits(name)).argmax(dim=1).numpy() == truth.labels
        return found

    return Measure(title, read, kind=kind)


def _false_false_true(study: Finished, run: RunFolder) -> float | None:
    if not (merging := study.record(run)["merging"]):
        return None
    return fmean(own["net_gain"] for name, own in merging["sets"].items() if name.startswith(SHIFT))


CLEAN = on_sets("Clean", TEST)
WORST_GROUP = on_sets("Worst group", TEST, goals.Measure.WORST_GROUP)
SHIFTED = on_sets("Shifted", SHIFT)
FALSE_FALSE_TRUE = Measure("FalseFalseTrue, net", _false_false_true)
STEPS = Measure("Steps", lambda study, run: study.record(run)["steps"], in_points=False)
SECONDS = Measure("Seconds", lambda study, run: study.record(run)["total_seconds"], in_points=False)
