"""How well a score tells anomalies from normal images. A higher score means more anomalous."""

import torch

from shiftproof.metrics.inputs import Values, as_scores


def auroc(normal: Values, anomalous: Values) -> float:
    """The chance that an anomaly scores above a normal image; a tie counts one half.

    1 is perfect and 0.5 is chance.

    Args:
        normal: (N,) scores of normal images.
        anomalous: (A,) scores of anomalies.
    """
    ordered = as_scores(normal, "normal").sort().values
    anomalies = as_scores(anomalous, "anomalous")
    below = torch.searchsorted(ordered, anomalies)
    below_or_tied = torch.searchsorted(ordered, anomalies, right=True)
    return (below + below_or_tied).sum().item() / (2 * len(ordered) * len(anomalies))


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
    normals, anomalies = (
        as_scores(scores, name).sort().values
        for scores, name in ((normal, "normal"), (anomalous, "anomalous"))
    )
    caught = len(anomalies) - torch.searchsorted(anomalies, anomalies)
    false_alarms = len(normals) - torch.searchsorted(normals, anomalies)
    return (caught.double() / (caught + false_alarms)).mean().item()
