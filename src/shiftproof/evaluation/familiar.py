"""Images that a model has met before, and so cannot be measured on."""

from collections.abc import Collection, Mapping

import torch
from torch import Tensor

from shiftproof.core.errors import warn
from shiftproof.core.text import counted
from shiftproof.data.fingerprints import exactly_among, fingerprints, nearly_among
from shiftproof.data.image_set import ImageSet
from shiftproof.data.leaks import warn_if_seen
from shiftproof.data.mirroring import mirrored_classes, named_as_mirrored
from shiftproof.data.near_copies import near_copy_groups, thumbnails
from shiftproof.data.pixels import Pixels
from shiftproof.models.classifier import Classifier

__all__ = ["among", "copies_of", "fingerprints", "seen_by", "warn_if_familiar"]


def copies_of(
    train: ImageSet, images: ImageSet, *, mirrors: bool = True, near: bool = True
) -> Tensor:
    """(N,) bool: the `images` that are exact or `near` copies of training images.

    Args:
        mirrors: Whether a mirror image is a copy, where no label tells.
    """
    if not near:
        trained = set(train.images.digests())
        return torch.tensor([own in trained for own in images.images.digests()], dtype=torch.bool)
    sets = train, images
    labels = [torch.full((len(own),), -1) if own.labels is None else own.labels for own in sets]
    small = Pixels.chained([thumbnails(own.images) for own in sets])
    return near_copy_groups(small, torch.cat(labels), mirrors=mirrors)[len(train) :] < len(train)


def seen_by(
    model: Classifier, images: ImageSet, *, mirrors: bool = True, near: bool = True
) -> Tensor:
    """(N,) bool: the images that trained, tuned or calibrated the model, and `near` copies."""
    return among(model.seen | model.calibrated_on, images, mirrors=mirrors, near=near)


def among(
    known: Collection[str], images: ImageSet, *, mirrors: bool = True, near: bool = True
) -> Tensor:
    """(N,) bool: those with these fingerprints. A mirror that changes the class is no copy."""
    found = exactly_among(known, images.images)
    if near:
        found |= nearly_among(known, images.images)
    if near and mirrors and not named_as_mirrored(images.classes):
        mirrored = nearly_among(known, images.images, mirrored=True) & ~found
        if mirrored.any() and (images.labels is None or not mirrored_classes(images)):
            found |= mirrored
    return found


def warn_if_familiar(name: str, model: Classifier, sets: Mapping[str, ImageSet]) -> None:
    warn_if_seen(name, model.seen, sets)
    for title, images in sets.items() if model.calibrated_on else ():
        if shared := int(exactly_among(model.calibrated_on, images.images).sum()):
            warn(
                f"{name} was calibrated on at least {counted(shared, 'image')} of the set "
                f"{title!r}, so its guarantees hold there by construction. Measure it on other "
                "images."
            )
