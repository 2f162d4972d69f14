"""The reference set of the nearest-neighbour score, and how far its own images lie from it."""

import torch
from torch import Tensor

_AT_ONCE = 1024


def distances_to_others(
    features: Tensor, units: Tensor, references: Tensor, reference_units: Tensor
) -> Tensor:
    """(N,) as `FeatureBank.knn` would score new images: without the references of their own unit.

    Both `features` (N, D) and `references` (B, D) have unit length.
    """
    parts = zip(features.split(_AT_ONCE), units.split(_AT_ONCE), strict=True)
    return torch.cat(
        [
            1 - (part @ references.T).masked_fill(own[:, None] == reference_units, -1).amax(dim=1)
            for part, own in parts
        ]
    )
