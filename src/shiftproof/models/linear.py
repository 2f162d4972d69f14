"""A linear classifier on fixed features, with its regularisation chosen by cross-validation."""

import warnings

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

_INVERSE_STRENGTHS = (0.001, 0.01, 0.1, 1.0, 10.0)  # scikit-learn's C, on standardised features
_UNTUNED = 0.1
_FOLDS = 3


def fit_linear(features: Tensor, labels: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Logistic regression: the weight (K, D) and bias (K,), in float64 on the CPU.

    Args:
        features: (N, D).
        labels: (N,) with every class from 0 to K − 1.
        weights: (N,) factors on each example's loss.
    """
    features, labels, weights = features.cpu().double(), labels.cpu(), weights.cpu().double()
    mean, std = features.mean(dim=0), features.std(dim=0)
    # A feature that hardly varies here would be blown up where it does.
    std = std.clamp_min(0.1 * float(std.mean()) + 1e-12)
    standard, weights = (features - mean) / std, weights / weights.mean()
    weight, bias = _regress(standard, labels, weights, _choose(standard, labels, weights))
    return weight / std, bias - weight @ (mean / std)


def _choose(features: Tensor, labels: Tensor, weights: Tensor) -> float:
    if labels.bincount().min() < 2:
        return _UNTUNED
    # Dealt out by class and weight, so that each fold gets its share of the rare examples.
    folds = torch.empty_like(labels)
    folds[np.lexsort((weights.numpy(), labels.numpy()))] = torch.arange(len(labels)) % _FOLDS

    def held_out_loss(inverse_strength: float) -> float:
        total = 0.0
        for held in (folds == fold for fold in range(_FOLDS)):
            fitted = _regress(features[~held], labels[~held], weights[~held], inverse_strength)
            logits = F.linear(features[held], *fitted)
            total += float(F.cross_entropy(logits, labels[held], reduction="none") @ weights[held])
        return total

    return min(_INVERSE_STRENGTHS, key=held_out_loss)


def _regress(
    features: Tensor, labels: Tensor, weights: Tensor, inverse_strength: float
) -> tuple[Tensor, Tensor]:
    # These take a second to import, and most runs never need them.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Stopping early only regularises.
        warnings.filterwarnings("ignore", "The number of unique classes")
        fitted = LogisticRegression(C=inverse_strength, max_iter=300).fit(
            features.numpy(), labels.numpy(), weights.numpy()
        )
    return _for_each_class(fitted.coef_), _for_each_class(fitted.intercept_)


def _for_each_class(values: NDArray[np.float64]) -> Tensor:
    """For two classes, scikit-learn keeps only the difference."""
    rows = torch.from_numpy(values)
    return torch.cat([-rows, rows]) / 2 if len(rows) == 1 else rows
