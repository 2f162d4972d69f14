"""When to abstain in the field: the reference set, the thresholds, and the guarantee's labels."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from scipy.special import bdtr
from torch import Tensor

from shiftproof.core.text import counted
from shiftproof.evaluation.thresholds import DELTA, Target, fit_thresholds
from shiftproof.metrics.selective import error_threshold, images_to_prove
from shiftproof.models.abstention import Thresholds

_ISOLATED = 0.025  # The share of the field that is taken for junk, and is no reference.
_LABELS_FOR_SETS = 10
_MOST_LABELS = 5000


@dataclass(frozen=True, eq=False)
class References:
    """`features` (B, D) of unit length, and each image's distance to the nearest of the others."""

    features: Tensor
    training_distances: Tensor
    field_distances: Tensor

    @classmethod
    def of(cls, training: Tensor, together: Tensor, field: Tensor) -> "References":
        """`together` (N, N) marks the training images that are copies of each other."""
        every = F.normalize(torch.cat([training, field]), dim=1)
        cosines, count = (every @ every.T).fill_diagonal_(-1), len(training)
        cosines[:count, :count].masked_fill_(together, -1)
        isolated = cosines[count:].amax(dim=1).argsort()[: int(_ISOLATED * len(field))]
        is_kept = torch.ones(len(every), dtype=torch.bool).index_fill(0, count + isolated, False)
        distances = 1 - cosines[:, is_kept].amax(dim=1)
        return cls(every[is_kept], distances[:count], distances[count:])

    def distances(self, features: Tensor) -> Tensor:
        return 1 - (F.normalize(features, dim=1) @ self.features.T).amax(dim=1)


def usual_thresholds(
    log_probabilities: Tensor, anomaly: Tensor, labels: Tensor, coverage: float | None
) -> Thresholds:
    """From images as the model would see new ones. `labels` is negative where there is none."""
    thresholds = fit_thresholds(log_probabilities, anomaly, None, Target(coverage=coverage), "knn")[
        0
    ]
    if (known := labels >= 0).sum() < _LABELS_FOR_SETS:
        return thresholds
    sets = fit_thresholds(log_probabilities[known], anomaly[known], labels[known], Target(), "knn")[
        0
    ]
    promises = {**thresholds.promises, "set_coverage": sets.promises["set_coverage"]}
    return replace(
        thresholds, candidate=sets.candidate, promises=promises, right_above=sets.right_above
    )


def labels_to_set_aside(random_labels: int, max_error: float) -> int:
    """Two thirds, since a proof takes far more labels than a head; none if it is hopeless."""
    least = _least_to_prove(max_error)
    return 0 if random_labels < least else max(least, 2 * random_labels // 3)


def guaranteed(
    usual: Thresholds, log_probabilities: Tensor, anomaly: Tensor, labels: Tensor, max_error: float
) -> Thresholds | None:
    """From images that had no part in the model. None if they cannot show so low an error."""
    said = usual.assess(log_probabilities, anomaly)
    correct, kept = log_probabilities.argmax(dim=1) == labels, ~said.anomalous
    above = (
        error_threshold(said.confidence[kept], correct[kept], max_error, DELTA)
        if kept.any()
        else None
    )
    if above is None:
        return None
    least = float(np.nextafter(np.float32(above), np.float32(2))) if above > 0 else 0.0
    promises = {key: x for key, x in usual.promises.items() if key != "coverage"}
    return replace(
        usual, confidence=least, promises=promises | {"max_error": max_error}, images=len(labels)
    )


def why_not_guaranteed(max_error: float, confidence: Tensor, correct: Tensor) -> str:
    """With the number of further labels that would do, if the model errs as it has so far."""
    opening = f"--max-error {max_error:g} is not guaranteed"
    if not len(correct):
        return f"{opening}: it takes at least {_least_to_prove(max_error):,} random field labels"
    wrong = (~correct[confidence.argsort(descending=True)]).double()
    needs = []
    for share in (1.0, 0.9, 0.8, 0.7, 0.6, 0.5):
        error = float(wrong[: math.ceil(share * len(wrong))].mean())
        answers = np.arange(1, _MOST_LABELS)
        mistakes = np.ceil(error * answers).astype(int).clip(None, answers)
        proves = bdtr(mistakes, answers, max_error) <= DELTA / (1 if share == 1 else 3)
        needs += [math.ceil(1.5 * answers[proves][0] / share)] if proves.any() else []
    if not needs:
        return (
            f"{opening}: even among the surer half of the answers {error:.0%} are wrong, so no "
            "number of labels would prove it. Ask for less, or improve the model with more labels"
        )
    more = max(min(needs) - len(correct), _least_to_prove(max_error) - len(correct), 10)
    return (
        f"{opening}: {counted(len(correct), 'random field label')} cannot show it. It would take "
        f"about {more:,} more labels"
    )


def _least_to_prove(max_error: float) -> int:
    """With room for a few images that are refused as anomalous."""
    return math.ceil(1.1 * images_to_prove(max_error, DELTA))
