"""Images that lie under two labels."""

import torch
from torch import Tensor

from shiftproof.data.image_set import ImageSet
from shiftproof.data.units import find_units


def under_two_labels(images: ImageSet) -> Tensor:
    """(N,) bool: the images that have an exact copy with another label."""
    copies = find_units(images.images)
    labels_of_each = torch.stack([copies, images.known_labels]).unique(dim=1)[0].bincount()
    return labels_of_each[copies] > 1
