"""How unsure, and how anomalous, each image's outputs are. Higher means more so."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from shiftproof.core.settings import choose
from shiftproof.metrics.inputs import Values, as_probabilities, as_tensor


def entropy(logits: Tensor) -> Tensor:
    log_probabilities = logits.log_softmax(dim=-1)
    return -(log_probabilities.exp() * log_probabilities).sum(dim=-1)


# Unchecked, and in the logits' precision, so that an exported model can hold them.
FROM_LOGITS: Mapping[str, Callable[[Tensor], Tensor]] = {
    "top-probability": lambda logits: 1 - logits.softmax(dim=-1).amax(dim=-1),
    "entropy": entropy,
    "energy": lambda logits: -logits.logsumexp(dim=-1),
    "top-logit": lambda logits: -logits.amax(dim=-1),
}


def anomaly_score(logits: Values, kind: str = "energy") -> Tensor:
    """(N,) float64 scores from logits (N, K).

    Args:
        kind: `top-probability` (1 less it), `entropy`, `energy` (−logsumexp) or `top-logit`
            (its negative).
    """
    score = FROM_LOGITS[choose(kind, list(FROM_LOGITS), "kind")]
    return score(as_tensor(logits, "logits", dimensions=2).double())


def uncertainty(probabilities: Values) -> dict[str, Tensor]:
    """Each image's `total`, `aleatoric` and `epistemic` uncertainty (N,), in nats.

    Total is the entropy of the mean prediction, aleatoric the mean entropy, and epistemic their
    difference.

    Args:
        probabilities: (M, N, K), from M members or references.
    """
    members = as_tensor(probabilities, "probabilities", dimensions=3)
    rows = as_probabilities(members.flatten(0, 1)).double().view(members.shape)
    total = torch.special.entr(rows.mean(dim=0)).sum(dim=1)
    aleatoric = torch.special.entr(rows).sum(dim=2).mean(dim=0)
    return {"total": total, "aleatoric": aleatoric, "epistemic": (total - aleatoric).clamp_min(0)}
