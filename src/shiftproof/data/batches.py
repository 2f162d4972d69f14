"""The training examples, held as one uint8 tensor, and their batches."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof.core.batch import Batch
from shiftproof.core.seeds import generator
from shiftproof.core.transfer import send
from shiftproof.data.image_set import ImageSet


@dataclass(frozen=True, eq=False)
class Examples:
    """What an epoch visits. A method's plan changes `indices` and `weights`, never the images.

    Attributes:
        images: (N, C, H, W) uint8, on the training device if they fit there.
        labels: (N,) class indices.
        groups: (N,) group numbers.
        indices: (E,) the images that an epoch visits; one may come several times.
        weights: (E,) the factor on each visit's loss.
    """

    images: Tensor
    labels: Tensor
    groups: Tensor
    classes: int
    indices: Tensor
    weights: Tensor

    @classmethod
    def of(cls, images: ImageSet, storage: torch.device) -> "Examples":
        """Every image once, with weight 1."""
        assert images.labels is not None
        return cls(
            images=images.images.to(storage),
            labels=images.labels,
            groups=torch.zeros_like(images.labels) if images.groups is None else images.groups,
            classes=len(images.classes),
            indices=torch.arange(len(images)),
            weights=torch.ones(len(images)),
        )

    def __len__(self) -> int:
        return len(self.indices)

    def steps_per_epoch(self, batch_size: int) -> int:
        # Batch norm fails on a batch of one.
        return max(1, min(math.ceil(len(self) / batch_size), len(self) // 2))

    def batches(
        self, batch_size: int, seed: int, epoch: int, device: torch.device
    ) -> Iterator[Batch]:
        """One shuffled epoch, cut evenly, since a tiny last batch would upset batch norm."""
        order = torch.randperm(len(self), generator=generator(seed, "order", epoch))
        for visits in order.tensor_split(self.steps_per_epoch(batch_size)):
            indices = self.indices[visits]
            targets = F.one_hot(self.labels[indices], self.classes).float()
            on_host = (targets, indices, self.weights[visits], self.groups[indices])
            yield Batch(self.fetch(indices, device), *(send(part, device) for part in on_host))

    def fetch(self, indices: Tensor, device: torch.device) -> Tensor:
        """The uint8 images at `indices`, on `device`."""
        return send(self.images.index_select(0, send(indices, self.images.device)), device)
