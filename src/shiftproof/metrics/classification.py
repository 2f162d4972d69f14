"""How often the predicted class is the true one."""

from typing import Any

import torch
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.metrics.inputs import (
    Values,
    as_classes,
    as_count,
    as_labels,
    as_probabilities,
    as_scores,
)
from shiftproof.metrics.intervals import exact_interval


def accuracy(probabilities: Values, labels: Values) -> float:
    """The share of images whose most probable class is the label. A tie goes to the first class.

    Args:
        probabilities: (N, K) probabilities, not logits.
        labels: (N,) class indices.
    """
    rows = as_probabilities(probabilities)
    return (rows.argmax(dim=1) == as_labels(labels, rows)).double().mean().item()


def balanced_accuracy(predicted: Values, labels: Values) -> float:
    """The mean of the per-class accuracies, over the classes that occur in `labels`.

    Args:
        predicted: (N,) class indices.
        labels: (N,) class indices.
    """
    guesses = as_classes(predicted, "predicted")
    truth = as_classes(labels, "labels", images=len(guesses))
    _, index, sizes = truth.unique(return_inverse=True, return_counts=True)
    right = torch.bincount(index, weights=(guesses == truth).double())
    return (right / sizes).mean().item()


def confusion_matrix(predicted: Values, labels: Values, classes: int) -> Tensor:
    """Sparse (classes, classes) int64 counts: rows are the truth, columns the prediction."""
    guesses = as_classes(predicted, "predicted", classes=classes)
    truth = as_classes(labels, "labels", images=len(guesses), classes=classes)
    pairs, ones = torch.stack([truth, guesses]), torch.ones_like(truth)
    return torch.sparse_coo_tensor(
        pairs, ones, (classes, classes), check_invariants=False
    ).coalesce()


def top_k_accuracy(probabilities: Values, labels: Values, k: int = 5) -> float:
    """The share of images whose label is among the `k` likeliest. Ties go to the first class."""
    rows = as_probabilities(probabilities)
    truth = as_labels(labels, rows)[:, None]
    own, is_earlier = rows.gather(1, truth), torch.arange(rows.shape[1]) < truth
    ahead = ((rows > own) | ((rows == own) & is_earlier)).sum(dim=1)
    return (ahead < as_count(k, "k")).double().mean().item()


def per_class(predicted: Values, labels: Values, classes: int) -> list[dict[str, Any]]:
    """Each class's `n`, `precision`, `recall` and `f1`. What is undefined is None.

    Args:
        predicted, labels: (N,) class indices.
        classes: The number of classes.
    """
    return from_confusion(confusion_matrix(predicted, labels, as_count(classes, "classes")))


def from_confusion(confusion: Tensor) -> list[dict[str, Any]]:
    (truth, guesses), counts = confusion.indices(), confusion.values()
    sums = (
        counts.new_zeros(len(confusion)).index_add(0, classes, own)
        for classes, own in (
            (truth, counts * (truth == guesses)),
            (truth, counts),
            (guesses, counts),
        )
    )
    return [
        {
            "n": n,
            "precision": right / said if said else None,
            "recall": right / n if n else None,
            "f1": 2 * right / (n + said) if n + said else None,
        }
        for right, n, said in zip(*(part.tolist() for part in sums), strict=True)
    ]


def worst_group(correct: Values, groups: Values) -> dict[str, Any]:
    """The `group` with the lowest `accuracy`, its size `n`, and an exact 95% interval.

    The interval, `low` to `high`, is Clopper and Pearson's for that group alone.

    Args:
        correct: (N,) true or 1 for a right answer; a share for an image with several copies.
        groups: (N,) group numbers.
    """
    answers = as_scores(correct, "correct")
    if answers.min() < 0 or answers.max() > 1:
        raise InputError("correct: must be from 0 to 1. Use 1 or True for a right answer.")
    numbers, index, sizes = as_classes(groups, "groups", images=len(answers)).unique(
        return_inverse=True, return_counts=True
    )
    hits = index.bincount(answers)
    worst = (hits / sizes).argmin()
    right, n = float(hits[worst]), int(sizes[worst])
    return {
        "group": int(numbers[worst]),
        "n": n,
        "accuracy": right / n,
        **dict(zip(("low", "high"), exact_interval(right, n), strict=True)),
    }
