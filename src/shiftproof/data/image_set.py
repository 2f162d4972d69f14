"""Decoded images, with what is known about each."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from shiftproof.data.pixels import Pixels

_OUT_OF_REACH = 1000


@dataclass(frozen=True, eq=False)
class ImageSet:
    """N images of one shape.

    Attributes:
        images: (N, C, H, W) uint8.
        labels: (N,) int64 positions in `classes`, or None for images without labels.
        classes: The class names. A class may have no images here.
        names: Short text for a report, such as "cat/1.jpg" or "file.npz[12]".
        units: (N,) int64, equal for images that were not sampled independently. The numbers
            need not be consecutive, and mean nothing in another set.
        groups: (N,) int64 positions in `group_names`, or None.
        group_names: The sites, cameras or other groups.
        folds: (N,) int64: the fold in which each image is tested, or None if it is in every run.
        allowed: (classes,) bool: those that a model may choose here, or None for all.
        unit_names: Each image's declared unit, or "" for none. A name means the same in every set.
            Empty where the data declares no units.
    """

    images: Pixels
    labels: Tensor | None
    classes: tuple[str, ...]
    names: tuple[str, ...]
    units: Tensor
    groups: Tensor | None
    group_names: tuple[str, ...]
    folds: Tensor | None = None
    allowed: Tensor | None = None
    unit_names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.images)

    @property
    def known_labels(self) -> Tensor:
        """The labels, where the caller has made sure that there are some."""
        assert self.labels is not None
        return self.labels

    def subset(self, indices: Tensor | Sequence[int]) -> "ImageSet":
        """The images at these positions (or under this mask), in that order."""
        index = torch.as_tensor(indices)
        index = index.nonzero().flatten() if index.dtype == torch.bool else index.long()
        return replace(
            self,
            images=self.images.subset(index),
            labels=None if self.labels is None else self.labels[index],
            names=tuple(self.names[position] for position in index.tolist()),
            units=self.units[index],
            unit_names=self.unit_names and tuple(self.unit_names[at] for at in index.tolist()),
            groups=None if self.groups is None else self.groups[index],
            folds=None if self.folds is None else self.folds[index],
        )

    def each_unit_name(self) -> tuple[str, ...]:
        return self.unit_names or ("",) * len(self)

    @property
    def fold_count(self) -> int:
        return 1 if self.folds is None else int(self.folds.max()) + 1

    def fold_of(self, seed: int) -> int | None:
        """A run's seed is also its fold, in a set that has folds."""
        return None if self.folds is None else seed

    def rows_of(self, seed: int) -> Tensor:
        """The positions of the images that the run with this seed is tested on."""
        if self.folds is None:
            return torch.arange(len(self))
        return self.folds.eq(seed).nonzero().flatten()

    def tested_by(self, seed: int) -> "ImageSet":
        return self if self.folds is None else self.subset(self.rows_of(seed))

    def among_its_classes(self, logits: Tensor) -> Tensor:
        """Logits (…, classes) in which a class that is not allowed has no probability left."""
        if self.allowed is None:
            return logits
        return torch.where(self.allowed, logits, logits.amin(dim=-1, keepdim=True) - _OUT_OF_REACH)

    def fingerprint(self) -> str:
        """A hash of all that can change a result. Renaming a file does not change it."""
        tensors: tuple[Tensor | None, ...] = (self.labels, self.units, self.groups)
        tensors += tuple(tensor for tensor in (self.folds, self.allowed) if tensor is not None)
        shapes = [None if tensor is None else tuple(tensor.shape) for tensor in tensors]
        layout = [self.images.shape, shapes, self.classes, self.group_names]
        digest = hashlib.sha256(json.dumps(layout).encode())
        digest.update(b"".join(self.images.digests()))
        for tensor in tensors:
            if tensor is not None:
                digest.update(tensor.contiguous().numpy().data)
        return digest.hexdigest()
