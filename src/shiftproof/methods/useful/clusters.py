"""Each class's examples, split in two by a network's early outputs."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof.metrics import auroc

_FEWEST_EXAMPLES = 10
_LEAST_GAP = 0.05  # in mean loss. k-means cuts even a class that is learnt throughout.
_LEAST_SEPARATION = 0.6  # The chance that a slow example has a higher loss than a fast one.


@dataclass(frozen=True, eq=False)
class Clusters:
    """`slow` is (N,) bool. `unsplit` says why a class has no slow examples."""

    slow: Tensor
    unsplit: dict[int, str]


def cluster(logits: Tensor, labels: Tensor, features: Tensor | None = None) -> Clusters:
    """Two-means on the logits, or on `features`. The cluster with the higher mean loss is slow."""
    losses = F.cross_entropy(logits.double(), labels, reduction="none")
    points = logits if features is None else features
    slow = torch.zeros(len(labels), dtype=torch.bool)
    unsplit = {}
    for label in labels.unique().tolist():
        inside = labels == label
        if inside.sum() < _FEWEST_EXAMPLES:
            unsplit[label] = f"under {_FEWEST_EXAMPLES} images"
        elif (found := _slower_half(points[inside], losses[inside])) is None:
            unsplit[label] = "no clear split into fast and slow images"
        else:
            slow[inside] = found
    return Clusters(slow, unsplit)


def _slower_half(points: Tensor, losses: Tensor) -> Tensor | None:
    from sklearn.cluster import KMeans  # Takes a second to import, and most runs never need it.

    if (points == points[0]).all():
        return None
    found = KMeans(2, n_init=3, random_state=0).fit_predict(points.double().numpy())
    slow = torch.from_numpy(found == 1)
    if losses[slow].mean() < losses[~slow].mean():
        slow = ~slow
    gap, separation = losses[slow].mean() - losses[~slow].mean(), auroc(losses[~slow], losses[slow])
    return slow if gap >= _LEAST_GAP and separation >= _LEAST_SEPARATION else None
