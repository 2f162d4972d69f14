"""Whether the probabilities can be taken at their word."""

import math

import numpy as np
import scipy
import torch
from torch import Tensor

from shiftproof.metrics.inputs import (
    Values,
    as_count,
    as_labels,
    as_log_probabilities,
    as_probabilities,
)

_GRID = 2048


def nll(log_probabilities: Values, labels: Values) -> float:
    """Negative log-likelihood: the mean of −log p(label), in nats. Lower is better.

    Args:
        log_probabilities: (N, K) natural logarithms of probabilities, not logits.
        labels: (N,) class indices.
    """
    rows = as_log_probabilities(log_probabilities)
    return -rows.gather(1, as_labels(labels, rows)[:, None]).mean().item()


def ece(
    probabilities: Values, labels: Values, bins: int = 15, *, equal_mass: bool = False
) -> float:
    """Expected calibration error = Σ_b (n_b / N) · |accuracy_b − confidence_b|. Lower is better.

    Bin b holds the top-class confidences in (b / bins, (b + 1) / bins].
    Guo et al. 2017, "On Calibration of Modern Neural Networks".

    Args:
        probabilities: (N, K) probabilities, not logits.
        labels: (N,) class indices.
        bins: The number of bins, all of one width.
        equal_mass: Give each bin as many images instead. Equal confidences share a bin.
    """
    table = reliability(probabilities, labels, bins, equal_mass=equal_mass)
    gaps = math.fsum(row["n"] * abs(row["accuracy"] - row["confidence"]) for row in table)
    return gaps / sum(row["n"] for row in table)


def reliability(
    probabilities: Values, labels: Values, bins: int = 15, *, equal_mass: bool = False
) -> list[dict[str, float]]:
    """For each bin of `ece` that holds images: `low`, `high`, `n`, `confidence` and `accuracy`."""
    bins, (confidence, right) = as_count(bins, "bins"), _top(probabilities, labels)
    edges = torch.arange(bins + 1, dtype=torch.float64) / bins
    if equal_mass:
        last_in_bin = (torch.arange(1, bins) * len(right) - 1) // bins
        edges[1:-1] = confidence.sort().values[last_in_bin]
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


def brier(probabilities: Values, labels: Values) -> float:
    """The mean of Σ_k (p_k − [k is the label])², from 0 to 2. Lower is better."""
    rows = as_probabilities(probabilities).double()
    own = rows.gather(1, as_labels(labels, rows)[:, None])[:, 0]
    return (rows.square().sum(dim=1) - 2 * own + 1).mean().item()


def smooth_ece(probabilities: Values, labels: Values) -> float:
    """ECE with a reflected Gaussian kernel in place of bins (Błasiok and Nakkiran 2024).

    The kernel's width is the one that equals the error measured with it.
    """
    confidence, right = _top(probabilities, labels)
    gaps = (right.double() - confidence.double()).numpy()
    cells = np.minimum((confidence.double().numpy() * _GRID).astype(int), _GRID - 1)
    # In the cosine basis, smoothing with reflection at 0 and 1 only scales each term.
    terms = scipy.fft.dct(np.bincount(cells, gaps, _GRID) / len(gaps))
    frequencies = np.pi * np.arange(_GRID)

    def excess(width: float) -> float:
        return (
            np.abs(scipy.fft.idct(terms * np.exp(-0.5 * (width * frequencies) ** 2))).sum() - width
        )

    return float(scipy.optimize.brentq(excess, 0, 1 + 1e-9, xtol=1e-9))


def _top(probabilities: Values, labels: Values) -> tuple[Tensor, Tensor]:
    rows = as_probabilities(probabilities)
    confidence, predicted = rows.max(dim=1)
    return confidence, predicted == as_labels(labels, rows)
