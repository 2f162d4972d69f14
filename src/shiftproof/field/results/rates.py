"""The figures of the field. Each comes from the evidence, and from answers that did not see it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shiftproof.data.readers.listing import Column
from shiftproof.evaluation.class_counts import ClassCounts
from shiftproof.evaluation.evidence import Evidence
from shiftproof.field.images.sample import FieldImages
from shiftproof.field.labelling.answers import JUNK, UNLABELLED, Answers
from shiftproof.models.abstention import Assessment

MORE_LABELS = 50
_COVERAGES = (1.0, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3)
_MOST_PARTS = 200


def rate(evidence: Evidence, hits: Tensor, name: str = "accuracy") -> dict[str, Any]:
    """The share of true `hits` with its interval, all None if there is nothing to count."""
    return dict(zip((name, "low", "high"), evidence.rate(hits) or [None] * 3, strict=True))


def field_figures(field: FieldImages, said: Assessment, classes: Sequence[str]) -> dict[str, Any]:
    """`said` has a row for each image that was read."""
    answers, marks, source = field.answers, field.marks, field.listing.source
    is_right = said.log_probabilities.argmax(dim=1) == answers.blind
    measured = np.isin(np.arange(len(marks.codes)), field.rows[answers.random.rows.numpy()])
    is_picked = (marks.blind >= 0) & ~marks.is_chosen & ~measured
    left = int((marks.blind[field.order] == UNLABELLED).sum())
    return {
        "images": len(marks.codes),
        "read": len(field.rows),
        "labels": int((marks.codes >= 0).sum()),
        "unlabelled": left,
        "picked": max(0, int(is_picked.sum()) - answers.left_out),
        **figures(answers, said, classes, field.sample),
        "more_labels": _with_more_labels(answers, is_right, min(MORE_LABELS, left)),
        "by_unit": _by_part(source.units, field, is_right),
        "by_group": _by_part(source.groups, field, is_right),
    }


def figures(
    answers: Answers, said: Assessment, classes: Sequence[str], sample: Tensor
) -> dict[str, Any]:
    guesses, random, truth = said.log_probabilities.argmax(dim=1), answers.random, answers.blind
    is_right, rows = guesses == truth, random.rows
    sample = answers.order if len(answers.order) else sample
    counts, junk = ClassCounts.of(classes, guesses[rows], truth[rows]), answers.codes == JUNK
    of_classes = sample[~junk[sample]]
    mix = guesses[of_classes].bincount(minlength=len(classes)) / max(len(of_classes), 1)
    pairs, sizes = (
        torch.stack([truth[rows], guesses[rows]]).unique(dim=1, return_counts=True)
        if len(rows)
        else (rows.view(2, 0), rows)
    )
    unsure = said.unsure & ~said.anomalous
    gaps = answers.order[: answers.followed]
    gaps = gaps[~torch.isin(gaps, answers.drawn.rows) & ~said.abstain[gaps]]
    answered = replace(answers.drawn.among(~said.abstain), unknown=len(gaps))
    return {
        **rate(random, is_right),
        "balanced_accuracy": counts.balanced_accuracy if len(rows) else None,
        "majority_share": counts.majority_share if len(rows) else None,
        "measured": len(rows),
        "units": random.unit_count,
        "unknown": random.unknown,
        "left_out": answers.left_out,
        "classes": [
            {"class": name, "predicted": share, "labels": counts.labelled[index]}
            | rate(random.among(truth == index), is_right, "recall")
            for index, (name, share) in enumerate(zip(classes, mix.tolist(), strict=True))
        ],
        "confusion": torch.cat([pairs, sizes[None]]).T.tolist(),
        "abstention": {
            "rate": _share(said.abstain[sample]),
            "anomalous": _share(said.anomalous[sample]),
            "unsure": _share(unsure[sample]),
            "unverified": _share((said.abstain & ~said.anomalous & ~unsure)[sample]),
            **rate(answered, ~is_right, "error"),
        },
        "risk_by_coverage": _risk_by_coverage(said, sample, answers, is_right),
        "none_of_these": {"images": int(junk.sum()), "refused": int(said.abstain[junk].sum())},
    }


def _with_more_labels(answers: Answers, is_right: Tensor, more: int) -> dict[str, Any] | None:
    """The interval that `more` random labels would give at the same accuracy."""
    random = answers.random
    if not (len(random) and more):
        return None
    others = len(answers.units[answers.order].unique()) - random.unit_count
    new_units = (
        more if len(answers.order) < answers.followed + more and others else min(more, others)
    )
    worth = random.worth * (1 + new_units / random.unit_count)
    _, low, high = replace(random, worth=worth, unknown=0).rate(is_right) or (0, 0, 1)
    return {"labels": more, "low": low, "high": high} if new_units else None


def _risk_by_coverage(
    said: Assessment, sample: Tensor, answers: Answers, is_right: Tensor
) -> list[dict[str, Any]]:
    """All the images place each threshold, and the labelled ones tell the error above it."""
    ordered, points = said.confidence[sample].sort(descending=True).values, []
    # Junk that is refused anyway is no answer at any threshold.
    judged = answers.drawn.among((answers.blind >= 0) | ~said.anomalous)
    for coverage in _COVERAGES if len(judged) else ():
        least = ordered[math.ceil(round(coverage * len(ordered), 6)) - 1]
        if len(own := judged.among(said.confidence >= least)):
            points.append(
                {"coverage": coverage, "answers": len(own), **rate(own, ~is_right, "error")}
            )
    return points


def _by_part(column: Column | None, field: FieldImages, is_right: Tensor) -> list[dict[str, Any]]:
    """For each unit or group that the data names: its images, and its random labels."""
    if column is None:
        return []
    rows, count = field.answers.random.rows.numpy(), len(column.names)
    parts = column.codes[field.rows[rows]]
    images, labels = (np.bincount(own, minlength=count) for own in (column.codes, parts))
    right = np.bincount(parts, is_right.numpy()[rows], count)
    shown = [at for at in np.argsort(-labels, kind="stable") if images[at]][:_MOST_PARTS]
    return [
        {
            "name": column.names[at],
            "images": int(images[at]),
            "labels": int(labels[at]),
            "right": int(right[at]),
        }
        for at in shown
    ]


def _share(chosen: Tensor) -> float | None:
    return chosen.to(torch.float64).mean().item() if len(chosen) else None
