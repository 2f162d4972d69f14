"""What one accuracy hides: a class that is never found, a large majority, or mere guessing."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from shiftproof.data.imbalance import is_imbalanced

_BY_LUCK = 0.01
_ENOUGH_TO_MISS = 5
_SURE = 2.33  # Standard errors: a guessing model lies above them once in a hundred.


@dataclass(frozen=True)
class ClassCounts:
    """One model on one labelled set.

    Attributes:
        labelled, right: For each class, its images, and how many of them were classified right.
        predicted: For each class, how often it was the answer.
    """

    classes: Sequence[str]
    labelled: Sequence[int]
    right: Sequence[float]
    predicted: Sequence[float]

    @classmethod
    def of(cls, classes: Sequence[str], guesses: ArrayLike, labels: ArrayLike) -> "ClassCounts":
        """A negative guess is a wrong answer whose class is not known, and may be any."""
        said, truth = np.asarray(guesses), np.asarray(labels)
        labelled, right, predicted = (
            np.bincount(own, minlength=len(classes))
            for own in (truth, truth[said == truth], said[said >= 0])
        )
        unknown = (said < 0).sum() / len(classes)
        return cls(classes, labelled.tolist(), right.tolist(), (predicted + unknown).tolist())

    @classmethod
    def read(cls, classes: Sequence[str], parts: Sequence[Mapping[str, Any]]) -> "ClassCounts":
        """From the metrics of the parts of one set, such as its folds."""
        rows = list(zip(*(part["per_class"] for part in parts), strict=True))
        _, guesses, counts = np.concatenate([part["confusion"] for part in parts]).T
        return cls(
            classes,
            [sum(row["n"] for row in own) for own in rows],
            [sum(round(row["n"] * (row["recall"] or 0)) for row in own) for own in rows],
            np.bincount(guesses, counts, len(classes)).tolist(),
        )

    @classmethod
    def mean(cls, runs: Sequence["ClassCounts"]) -> "ClassCounts":
        """Of several models on one set."""
        right, predicted = np.mean([(own.right, own.predicted) for own in runs], axis=0).tolist()
        return cls(runs[0].classes, runs[0].labelled, right, predicted)

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.classes, self.labelled, strict=True))

    @property
    def accuracy(self) -> float:
        return sum(self.right) / sum(self.labelled)

    @property
    def balanced_accuracy(self) -> float:
        return fmean(right / n for right, n in zip(self.right, self.labelled, strict=True) if n)

    @property
    def majority_share(self) -> float:
        return max(self.labelled) / sum(self.labelled)

    @property
    def rare(self) -> list[int]:
        """Among the classes that have images here."""
        present = [index for index, size in enumerate(self.labelled) if size]
        return [present[at] for at in rare_classes([self.labelled[index] for index in present])]

    @property
    def missed(self) -> list[int]:
        """The classes with no image right. In an even set, a few images may all fail by luck."""
        least = 1 if is_imbalanced(self.sizes) else _ENOUGH_TO_MISS
        return [
            index for index, n in enumerate(self.labelled) if n >= least > self.right[index] == 0
        ]

    @property
    def is_at_chance(self) -> bool:
        """Whatever ignores the image has a balanced accuracy of 1/K, under any mix of classes."""
        answers = sum(self.predicted)
        present = [
            (n, x / answers) for n, x in zip(self.labelled, self.predicted, strict=True) if n
        ]
        if len(present) < 2:
            return False
        chance = 1 / len(present)
        luck = _SURE * chance * math.sqrt(sum(rate * (1 - rate) / n for n, rate in present))
        # Few images must not condemn a fair model, nor many excuse a useless one.
        margin = min(max(luck, min(0.05, chance)), (1 - chance) / 4)
        return self.balanced_accuracy <= chance + margin


def rare_classes(sizes: Sequence[int]) -> list[int]:
    """Those with under half the images of the commonest, unless luck explains the unevenness."""
    if len(sizes) < 2 or not sum(sizes):
        return []
    even = sum(sizes) / len(sizes)
    if chdtrc(len(sizes) - 1, sum((size - even) ** 2 / even for size in sizes)) >= _BY_LUCK:
        return []
    return [index for index, size in enumerate(sizes) if 2 * size < max(sizes)]
