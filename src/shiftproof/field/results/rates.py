"""The figures of the field, from answers that were given without their image's own label."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from shiftproof.evaluation.class_counts import ClassCounts
from shiftproof.field.labelling.answers import UNLABELLED, Answers
from shiftproof.metrics.intervals import exact_interval
from shiftproof.models.abstention import Assessment

MORE_LABELS = 50
CROSS_VALIDATED = 0.75
"""A label's worth where it also trains: the folds share labels, so their errors go together."""
_COVERAGES = (1.0, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3)


def rate(hits: Tensor, name: str = "accuracy", worth: float = 1.0) -> dict[str, Any]:
    """The share of true `hits` with its interval, all None if there is nothing to count."""
    if not len(hits):
        return dict.fromkeys((name, "low", "high"))
    low, high = exact_interval(worth * int(hits.sum()), worth * len(hits))
    return {name: hits.double().mean().item(), "low": low, "high": high}


def field_metrics(
    said: Assessment, answers: Answers, classes: Sequence[str], worth: float
) -> dict[str, Any]:
    """`said` has a row for each field image that was read. `worth` is that of one label."""
    guesses, rows, every = said.log_probabilities.argmax(dim=1), answers.random, answers.distinct
    is_right = guesses == answers.codes
    truth, correct = answers.codes[rows], is_right[rows]
    with_junk, drawn = torch.cat([every, answers.junk]), answers.drawn
    judged = answers.unless_refused(said.anomalous)
    mix = guesses[every].bincount(minlength=len(classes)) / max(len(every), 1)
    counts = ClassCounts.of(classes, guesses[rows], truth)
    left = int((answers.codes[every] == UNLABELLED).sum())
    return {
        "labels": answers.labels,
        **rate(correct, worth=worth),
        "balanced_accuracy": counts.balanced_accuracy if len(rows) else None,
        "majority_share": counts.majority_share if len(rows) else None,
        "measured": len(rows),
        "in_order": answers.in_order and not answers.skipped,
        "more_labels": _with_more_labels(correct, worth, min(MORE_LABELS, left)),
        "classes": [
            {"class": name, "predicted": share, "labels": int((truth == index).sum())}
            | rate(correct[truth == index], "recall", worth)
            for index, (name, share) in enumerate(zip(classes, mix.tolist(), strict=True))
        ],
        "abstention": {
            "rate": _share(said.abstain[with_junk]),
            "unsure": _share(said.unsure[with_junk]),
            "anomalous": _share(said.anomalous[with_junk]),
            **rate(~is_right[drawn[~said.abstain[drawn]]], "error", worth),
        },
        "risk_by_coverage": _risk_by_coverage(said, every, judged, is_right[judged], worth),
        "none_of_these": {
            "images": len(answers.junk),
            "refused": int(said.abstain[answers.junk].sum()),
        },
    }


def _with_more_labels(correct: Tensor, worth: float, more: int) -> dict[str, Any] | None:
    """The interval that `more` labels would give at the same accuracy."""
    if not len(correct) or not more:
        return None
    count = worth * (len(correct) + more)
    low, high = exact_interval(correct.double().mean().item() * count, count)
    return {"labels": more, "low": low, "high": high}


def _risk_by_coverage(
    said: Assessment, every: Tensor, rows: Tensor, correct: Tensor, worth: float
) -> list[dict[str, Any]]:
    """All the images place each threshold, and the labelled ones tell the error above it."""
    ordered, points = said.confidence[every].sort(descending=True).values, []
    for coverage in _COVERAGES if len(rows) else ():
        least = ordered[math.ceil(round(coverage * len(ordered), 6)) - 1]
        wrong = ~correct[said.confidence[rows] >= least]
        if len(wrong):
            points.append(
                {"coverage": coverage, "answers": len(wrong), **rate(wrong, "error", worth)}
            )
    return points


def _share(chosen: Tensor) -> float | None:
    return chosen.to(torch.float64).mean().item() if len(chosen) else None
