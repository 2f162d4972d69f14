"""From calibration images to a model's thresholds.

A threshold at the k-th most extreme of n images cuts off k / (n + 1) of new ones, on average.
That also holds when a second score is cut among the images that the first one leaves.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.core.settings import choose, flag
from shiftproof.data.image_set import ImageSet
from shiftproof.evaluation.class_counts import rare_classes
from shiftproof.evaluation.evidence import Evidence
from shiftproof.metrics.inputs import as_rate
from shiftproof.metrics.selective import (
    allowed_beyond,
    class_error_threshold,
    error_threshold,
    images_to_prove,
)
from shiftproof.models.abstention import SCORES, Thresholds

DELTA = 0.05  # The chance that the bound on the error fails.
USUAL_TAIL = 0.025  # of the images, for each of the two thresholds
_SET_COVERAGE = 0.9
_REFERENCE_SCORES = 100


@dataclass(frozen=True, kw_only=True)
class Target:
    """What the user wants promised. None leaves the choice to us.

    Attributes:
        max_error: The error among the answers given.
        coverage: The share of images that get an answer.
        set_coverage: The share of images whose set of candidates holds their class.
        by_class: The sets' coverage, and whichever other is given, hold for each true class.
            None leaves that to the sets alone, and only where some class is rare.
    """

    max_error: float | None = None
    coverage: float | None = None
    set_coverage: float | None = None
    anomaly_score: str | None = None
    by_class: bool | None = None

    def __post_init__(self) -> None:
        for name in ("max_error", "coverage", "set_coverage"):
            if getattr(self, name) is not None:
                as_rate(getattr(self, name), flag(name))
        if self.max_error and self.coverage:
            raise InputError("--max-error and --coverage each fix the other. Give one of the two.")
        if self.anomaly_score is not None:
            choose(self.anomaly_score, SCORES, "--anomaly-score")
        if not isinstance(self.by_class, bool | np.bool_ | None):
            raise InputError(f"by_class must be True or False, got {self.by_class!r}.")
        object.__setattr__(self, "by_class", None if self.by_class is None else bool(self.by_class))

    def has_sets_by_class(self, sizes: Sequence[int]) -> bool:
        """One threshold for all would leave a rare class out of most of its own images' sets."""
        return bool(rare_classes(sizes)) if self.by_class is None else self.by_class

    def check_images(self, images: ImageSet, seen: Tensor | None = None) -> None:
        """Refuse what even a perfect model could not promise with these calibration images."""
        seen = torch.zeros(len(images), dtype=torch.bool) if seen is None else seen
        usable = Evidence.of(images.units, seen=seen).independent
        self.check_supported(len(usable))
        if self.by_class and images.labels is not None:
            sizes = images.labels[usable].bincount(minlength=len(images.classes))
            self.check_supported(int(sizes.min()), images.classes[sizes.argmin()])

    def check_supported(self, images: int, of_class: str | None = None) -> None:
        """The same for their number, or for that of their rarest class."""
        for name in ("max_error", "coverage", "set_coverage"):
            if (rate := getattr(self, name)) is None:
                continue
            least = math.ceil(round(rate / (1 - rate), 6))
            if name == "max_error":
                answers = images_to_prove(rate, DELTA)
                least = next(n for n in range(answers, 2 * answers + 9) if n - _tail(n) >= answers)
            if images < least and of_class is not None:
                raise InputError(
                    f"{flag(name)} {rate:g} with --by-class takes at least {least:,} calibration "
                    f"images of each class, and {of_class!r} has {images:,}. Give more labelled "
                    f"images to `shiftproof calibrate`, ask for less, or drop {flag(name)}: "
                    "--by-class alone still makes prediction sets hold each class."
                )
            if images < least:
                raise InputError(
                    f"{flag(name)} {rate:g} takes at least {least:,} calibration images, and here "
                    f"are {images:,}. Ask for less, or give more labelled images to "
                    "`shiftproof calibrate`. The images of one unit count as one."
                )


def fit_thresholds(
    log_probabilities: Tensor,
    anomaly: Tensor,
    labels: Tensor | None,
    target: Target,
    score: str,
    anomaly_limit: float | None = None,
) -> tuple[Thresholds, str | None]:
    """The thresholds; and, if they are the usual ones because the target is out of reach, why.

    The anomaly threshold goes above `anomaly_limit` only as far as the target's coverage needs.
    """
    probabilities, count = log_probabilities.exp(), len(anomaly)
    confidence = probabilities.amax(dim=1)
    least, most, left, coverage = _cut(confidence, anomaly, target.coverage, anomaly_limit)
    promises, classes = {"coverage": coverage}, probabilities.shape[1]
    groups = []
    if labels is not None and target.has_sets_by_class(labels.bincount(minlength=classes).tolist()):
        groups = [labels == k for k in range(classes)]
    by_class = ["set_coverage"] if groups else []
    if (
        groups and target.by_class and target.coverage
    ):  # The laxest thresholds answer enough of every class.
        by_class.insert(0, "coverage")
        cuts = [
            _cut(confidence[own], anomaly[own], target.coverage, anomaly_limit) for own in groups
        ]
        least, limits = min(own.confidence for own in cuts), [own.anomaly for own in cuts]
        most = None if None in limits else max(limit or 0.0 for limit in limits)

    candidates = [0.0]
    if labels is not None:
        promises["set_coverage"] = target.set_coverage or _SET_COVERAGE
        of_truth = probabilities[torch.arange(count), labels]
        parts = [of_truth[own] for own in groups] or [of_truth]
        candidates = [_lowest_kept(own, promises["set_coverage"]) for own in parts]
    kept, order = min(count, _REFERENCE_SCORES), anomaly.argsort(descending=True, stable=True)
    usual = Thresholds(
        confidence=least,
        anomaly=most,
        anomaly_score=score,
        candidate=min(candidates),
        class_candidates=tuple(candidates) if groups else (),
        by_class=tuple(by_class),
        promises=promises,
        images=count,
        familiar=tuple(anomaly[order[((torch.arange(kept) + 0.5) * count / kept).long()]].tolist()),
    )
    if not target.max_error or labels is None:
        return usual, None
    answers = log_probabilities[left], labels[left]
    if bounded := guaranteed(usual, *answers, target):
        return bounded, None
    laxer = (percent / 100 for percent in range(1, 100) if percent / 100 > target.max_error)
    best = next((e for e in laxer if guaranteed(usual, *answers, replace(target, max_error=e))), 0)
    return usual, (
        f"--max-error {target.max_error:g} cannot be guaranteed"
        f"{' for each class' * bool(target.by_class)}: this model errs too often for its "
        f"calibration images to show it{f', though they do show {best:g}' if best else ''}"
    )


def guaranteed(
    usual: Thresholds,
    log_probabilities: Tensor,
    labels: Tensor,
    target: Target,
    delta: float = DELTA,
) -> Thresholds | None:
    """`usual`, with the least confidence that keeps `max_error`, if these answers can show one.

    They are those of independent images that had no part in the model, and are not anomalous.
    """
    assert target.max_error is not None
    if not len(labels):
        return None
    confidence, predicted = log_probabilities.exp().max(dim=1)
    answers, classes = (confidence, predicted == labels), log_probabilities.shape[1]
    if target.by_class:
        above = class_error_threshold(*answers, labels, classes, target.max_error, delta)
    else:
        above = error_threshold(*answers, target.max_error, delta)
    if above is None:
        return None
    least = float(np.nextafter(np.float32(above), np.float32(2))) if above > 0 else 0.0
    others = {name: rate for name, rate in usual.promises.items() if name != "coverage"}
    return replace(
        usual,
        confidence=least,
        promises={"max_error": target.max_error} | others,
        by_class=("max_error", *usual.by_class) if target.by_class else usual.by_class,
    )


class _Cut(NamedTuple):
    """Two thresholds, the images that are not anomalous, and the share that is answered."""

    confidence: float
    anomaly: float | None
    left: Tensor
    coverage: float


def _cut(confidence: Tensor, anomaly: Tensor, coverage: float | None, limit: float | None) -> _Cut:
    count = len(anomaly)
    cut = allowed_beyond(count, 1 - coverage) if coverage else 2 * _tail(count)
    strange = min(_tail(count), cut // 2)
    if limit is not None:
        strange = max(strange, min(int((anomaly > limit).sum()) + 1, cut if coverage else count))
        cut = cut if coverage else strange + _tail(max(count - strange, 1))
    order = anomaly.argsort(descending=True, stable=True)
    most = anomaly[order[strange - 1]].item() if strange else None
    if limit is not None and not coverage:
        most = limit if most is None else min(most, limit)
    left = order[strange:] if strange < count else order
    unsure = min(cut - strange, len(left))
    return _Cut(
        confidence[left].kthvalue(unsure).values.item() if unsure else 0.0,
        most,
        left,
        coverage or max(0.0, 1 - (strange + unsure) / (count + 1)),
    )


def _lowest_kept(of_truth: Tensor, coverage: float) -> float:
    """Zero where the images are too few to rule any probability out."""
    missed = allowed_beyond(len(of_truth), 1 - coverage)
    return of_truth.kthvalue(missed).values.item() if missed else 0.0


def _tail(count: int) -> int:
    return max(1, allowed_beyond(count, USUAL_TAIL))
