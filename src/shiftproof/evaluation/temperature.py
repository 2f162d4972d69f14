"""Temperature scaling (Guo et al. 2017)."""

import math

import torch.nn.functional as F
from scipy.optimize import minimize_scalar
from torch import Tensor

from shiftproof.models.classifier import pool

_LIMIT = 20


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """The temperature, from 1/20 to 20, with the lowest NLL for members' logits (M, N, K)."""
    pooled = pool(logits.double())
    if (pooled.argmax(dim=1) == labels).all():
        # With no mistake the NLL falls all the way to T = 0, which would claim certainty.
        return 1.0
    best = minimize_scalar(
        lambda log_temperature: F.cross_entropy(pooled / math.exp(log_temperature), labels).item(),
        bounds=(-math.log(_LIMIT), math.log(_LIMIT)),
        method="bounded",
    )
    return math.exp(best.x)
