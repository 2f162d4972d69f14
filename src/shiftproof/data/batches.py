"""The training examples, and their batches."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof.core.batch import Batch
from shiftproof.core.seeds import generator
from shiftproof.core.transfer import send
from shiftproof.data.image_set import ImageSet
from shiftproof.data.pixels import Images, Pixels


@dataclass(frozen=True, eq=False)
class Examples:
    """What an epoch visits. A method's plan changes `indices` and `weights`, never the images.

    Attributes:
        images: (N, C, H, W) uint8, on the training device if they fit there.
        labels: (N,) class indices.
        groups: (N,) group numbers.
        indices: (E,) the images that an epoch visits; one may come several times.
        weights: (E,) the factor on each visit's loss.
        epoch_size: If given, an epoch stops after this many of the visits.
    """

    images: Images
    labels: Tensor
    groups: Tensor
    classes: int
    indices: Tensor
    weights: Tensor
    epoch_size: int | None = None

    @classmethod
    def of(cls, images: ImageSet, storage: torch.device) -> "Examples":
        """Every image once, with weight 1."""
        labels = images.known_labels
        return cls(
            images=images.images if storage.type == "cpu" else _moved(images.images, storage),
            labels=labels,
            groups=torch.zeros_like(labels) if images.groups is None else images.groups,
            classes=len(images.classes),
            indices=torch.arange(len(images)),
            weights=torch.ones(len(images)),
        )

    def __len__(self) -> int:
        return self.epoch_size or len(self.indices)

    @property
    def group_count(self) -> int:
        """One more than the highest group number. A lower one may have no images."""
        return int(self.groups.max()) + 1

    def repeated(self, factors: Tensor, draws: torch.Generator, *, same_steps: bool) -> "Examples":
        """Each image `factors` (N,) ≥ 1 times as often, in epochs that grow or stay as they are."""
        visits = repeats(factors[self.indices], draws)
        size = len(self) if same_steps else len(self) * len(visits) // len(self.indices)
        return replace(
            self, indices=self.indices[visits], weights=self.weights[visits], epoch_size=size
        )

    def weighted(self, factors: Tensor) -> "Examples":
        """Each image's loss times `factors` (N,), at a mean of 1, which keeps the learning rate."""
        weights = self.weights * factors[self.indices]
        return replace(self, weights=weights / weights.mean())

    def steps_per_epoch(self, batch_size: int) -> int:
        # Batch norm fails on a batch of one.
        return max(1, min(math.ceil(len(self) / batch_size), len(self) // 2))

    def batches(
        self, batch_size: int, seed: int, epoch: int, device: torch.device, start: int = 0
    ) -> Iterator[Batch]:
        """One shuffled epoch from batch `start` on. A tiny last batch would upset batch norm, so
        the epoch is cut evenly.
        """
        order = torch.randperm(len(self.indices), generator=generator(seed, "order", epoch))
        for visits in order[: len(self)].tensor_split(self.steps_per_epoch(batch_size))[start:]:
            indices = self.indices[visits]
            targets = F.one_hot(self.labels[indices], self.classes).float()
            yield Batch(
                inputs=self.fetch(indices, device),
                targets=send(targets, device),
                indices=send(indices, device),
                weights=send(self.weights[visits], device),
                groups=send(self.groups[indices], device),
            )

    def fetch(self, indices: Tensor, device: torch.device) -> Tensor:
        """The uint8 images at `indices`, on `device`."""
        if isinstance(self.images, Pixels):
            return send(self.images[indices], device)
        return send(self.images.index_select(0, send(indices, self.images.device)), device)


def _moved(images: Pixels, device: torch.device) -> Tensor:
    moved, start = torch.empty(images.shape, dtype=torch.uint8, device=device), 0
    for piece in images.pieces():
        moved[start : start + len(piece)] = piece
        start += len(piece)
    return moved


def repeats(factors: Tensor, draws: torch.Generator | None) -> Tensor:
    """Each position i `factors[i]` times, rounded up or down at random to the nearest total."""
    factors = factors.double()
    counts = factors.floor().long()
    if extra := int(factors.sum().round() - counts.sum()):
        # Marks one apart, on the fractions laid end to end, hit each at most once.
        order = torch.randperm(len(factors), generator=draws)
        ends = factors.frac()[order].cumsum(dim=0)
        start = torch.rand((), dtype=torch.float64, generator=draws)
        marks = torch.arange(extra) + start * (ends[-1] - extra + 1).clamp_max(1)
        hits = torch.searchsorted(ends, marks, right=True).clamp_max(len(ends) - 1)
        counts += order[hits].bincount(minlength=len(factors))
    return torch.repeat_interleave(counts)
