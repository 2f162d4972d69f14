"""Whether the probabilities can be taken at their word."""

import math
from numbers import Integral

import torch

from shiftproof.core.errors import InputError
from shiftproof.metrics.inputs import Values, as_labels, as_log_probabilities, as_probabilities


def nll(log_probabilities: Values, labels: Values) -> float:
    """Negative log-likelihood: the mean of −log p(label), in nats. Lower is better.

    Args:
        log_probabilities: (N, K) natural logarithms of probabilities, not logits.
        labels: (N,) class indices.
    """
    rows = as_log_probabilities(log_probabilities)
    return -rows.gather(1, as_labels(labels, rows)[:, None]).mean().item()


def ece(probabilities: Values, labels: Values, bins: int = 15) -> float:
    """Expected calibration error = Σ_b (n_b / N) · |accuracy_b − confidence_b|. Lower is better.

    Bin b holds the top-class confidences in (b / bins, (b + 1) / bins].
    Guo et al. 2017, "On Calibration of Modern Neural Networks".

    Args:
        probabilities: (N, K) probabilities, not logits.
        labels: (N,) class indices.
        bins: The number of bins, all of one width.
    """
    table = reliability(probabilities, labels, bins)
    gaps = math.fsum(row["n"] * abs(row["accuracy"] - row["confidence"]) for row in table)
    return gaps / sum(row["n"] for row in table)


def reliability(probabilities: Values, labels: Values, bins: int = 15) -> list[dict[str, float]]:
    """For each bin of `ece` that holds images: `low`, `high`, `n`, `confidence` and `accuracy`."""
    if not isinstance(bins, Integral) or bins < 1:
        raise InputError(f"bins: must be a whole number of at least 1, got {bins!r}. Try 15.")
    rows = as_probabilities(probabilities)
    confidence, predicted = rows.max(dim=1)
    right = predicted == as_labels(labels, rows)

    edges = torch.arange(bins + 1, dtype=torch.float64) / bins
    # Edges are rounded as the confidences were: float32's 0.6 exceeds 9/15, yet means that edge.
    index = torch.bucketize(confidence, edges[1:-1].to(confidence.dtype))
    sizes = torch.bincount(index).tolist()
    confidence_sums = torch.bincount(index, weights=confidence.double()).tolist()
    right_sums = torch.bincount(index, weights=right.double()).tolist()
    return [
        {
            "low": edges[b].item(),
            "high": edges[b + 1].item(),
            "n": n,
            "confidence": confidence_sums[b] / n,
            "accuracy": right_sums[b] / n,
        }
        for b, n in enumerate(sizes)
        if n
    ]
