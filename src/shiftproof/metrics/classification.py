"""How often the predicted class is the true one."""

import torch
from torch import Tensor

from shiftproof.metrics.inputs import Values, as_classes, as_labels, as_probabilities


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
    """(classes, classes) int64 counts on the CPU: rows are the truth, columns the prediction."""
    guesses = as_classes(predicted, "predicted", classes=classes)
    truth = as_classes(labels, "labels", images=len(guesses), classes=classes)
    return torch.bincount(truth * classes + guesses, minlength=classes**2).view(classes, classes)
