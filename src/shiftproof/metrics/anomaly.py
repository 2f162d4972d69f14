"""How well a score tells anomalies from normal images. A higher score means more anomalous."""

import torch
from torch import Tensor

from shiftproof.metrics.inputs import Values, as_scores


def auroc(normal: Values, anomalous: Values) -> float:
    """The chance that an anomaly scores above a normal image; a tie counts one half.

    1 is perfect and 0.5 is chance.

    Args:
        normal: (N,) scores of normal images.
        anomalous: (A,) scores of anomalies.
    """
    from sklearn.metrics import roc_auc_score  # It takes a second, and `predict` never needs it.

    return float(roc_auc_score(*_joined(normal, anomalous)))


def fpr95(normal: Values, anomalous: Values) -> float:
    """The share of anomalies accepted by the lowest threshold that accepts 95% of normal images.

    An image is accepted if its score is at most the threshold. Lower is better.

    Args:
        normal: (N,) scores of normal images.
        anomalous: (A,) scores of anomalies.
    """
    scores = as_scores(normal, "normal")
    accepted = (95 * len(scores) + 99) // 100  # ⌈0.95 N⌉, free of rounding error
    threshold = scores.kthvalue(accepted).values
    return (as_scores(anomalous, "anomalous") <= threshold).double().mean().item()


def aupr(normal: Values, anomalous: Values) -> float:
    """Average precision, with anomalies as the positive class. Tied scores are flagged together.

    Chance is the anomalies' share of all the images.
    """
    from sklearn.metrics import average_precision_score

    return float(average_precision_score(*_joined(normal, anomalous)))


def _joined(normal: Values, anomalous: Values) -> tuple[Tensor, Tensor]:
    """Which images are anomalies, and the ranks of their scores, which may be infinite."""
    normals = as_scores(normal, "normal")
    scores = torch.cat([normals, as_scores(anomalous, "anomalous")])
    return torch.arange(len(scores)) >= len(normals), scores.unique(return_inverse=True)[1]
