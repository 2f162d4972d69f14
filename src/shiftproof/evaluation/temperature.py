"""Temperature scaling (Guo et al. 2017)."""

import math

import torch.nn.functional as F
from scipy.optimize import minimize_scalar
from torch import Tensor

from shiftproof.models.classifier import pool

_LIMIT = 20


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """The likeliest temperature, from 1/20 to 20, for members' logits (M, N, K).

    Its logarithm has a standard normal prior. Without it, a dozen images with one narrow mistake
    would claim certainty. With hundreds, this is the temperature of the lowest NLL.
    """
    pooled = pool(logits.double())
    if (pooled.argmax(dim=1) == labels).all():
        return 1.0  # Only the prior would say where to stop.

    def surprise(log_temperature: float) -> float:
        nll = F.cross_entropy(pooled / math.exp(log_temperature), labels, reduction="sum")
        return nll.item() + log_temperature**2 / 2

    best = minimize_scalar(surprise, bounds=(-math.log(_LIMIT), math.log(_LIMIT)), method="bounded")
    return math.exp(best.x)
