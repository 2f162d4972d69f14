"""Which images are one unit, and which field images the training data has too."""

import hashlib
from dataclasses import replace

import torch
from torch import Tensor

from shiftproof.data.fingerprints import unit_fingerprints, units_among
from shiftproof.data.image_set import ImageSet
from shiftproof.data.near_copies import near_copy_groups, thumbnails, units_with_near_copies
from shiftproof.data.pixels import Pixels
from shiftproof.data.units import joined_units
from shiftproof.features.cache import FeatureCache
from shiftproof.field.images.sample import FieldImages


def with_units(
    train: ImageSet, field: FieldImages | None, *, mirrors: bool
) -> tuple[ImageSet, FieldImages | None]:
    """Both, with near-copies joined into units. `mirrors` says whether a mirror image is a copy."""
    sets = [train.images, *([field.images.images] if field else [])]
    unknown = torch.full((sum(map(len, sets[1:])),), -1)
    groups = _groups(sets, torch.cat([train.known_labels, unknown]), mirrors)
    own, theirs = groups[: len(train)], groups[len(train) :]
    if len(train):
        train = replace(train, units=units_with_near_copies(train, own))
    if field:
        images = replace(field.images, units=joined_units(field.images.units, theirs))
        field = replace(
            field,
            images=images,
            seen=units_among(unit_fingerprints(train), images) | (theirs < len(train)),
        )
    return train, field


def _groups(sets: list[Pixels], labels: Tensor, mirrors: bool) -> Tensor:
    """Through the cache, since a run that only adds labels must be quick."""
    digests = b"".join(digest for own in sets for digest in own.digests())
    key = [hashlib.sha256(digests + labels.numpy().tobytes() + bytes([mirrors])).digest()]

    def compute(_: list[int]) -> Tensor:
        small = Pixels.chained([thumbnails(own) for own in sets if len(own)])
        return near_copy_groups(small, labels, mirrors=mirrors)[None]

    cache = FeatureCache("near-copies 1")
    cache.fill(key, compute, 1)
    return cache.read(key)[:][0].long()
