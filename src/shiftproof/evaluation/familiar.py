"""Images that a model has met before, and so cannot be measured on."""

from collections.abc import Collection

import torch
from torch import Tensor

from shiftproof.core.errors import InputError, warn
from shiftproof.core.text import counted
from shiftproof.data.fingerprints import (
    exactly_among,
    nearly_among,
    unit_fingerprints,
    units_among,
)
from shiftproof.data.image_set import ImageSet
from shiftproof.data.mirroring import mirrored_classes, named_as_mirrored
from shiftproof.data.near_copies import near_copy_groups, thumbnails
from shiftproof.data.pixels import Pixels
from shiftproof.evaluation.evidence import Evidence
from shiftproof.models.classifier import Classifier

STRAY_COPIES = 0.05


def copies_of(
    train: ImageSet, images: ImageSet, *, mirrors: bool = True, near: bool = True
) -> Tensor:
    """(N,) bool: the `images` in a unit of `train`, or exact or `near` copies of its images.

    Args:
        mirrors: Whether a mirror image is a copy, where no label tells.
    """
    related = units_among(unit_fingerprints(train), images)
    if not near:
        trained = set(train.images.digests())
        return related | torch.tensor([own in trained for own in images.images.digests()]).bool()
    sets = train, images
    labels = [torch.full((len(own),), -1) if own.labels is None else own.labels for own in sets]
    small = Pixels.chained([thumbnails(own.images) for own in sets])
    groups = near_copy_groups(small, torch.cat(labels), mirrors=mirrors)
    return related | (groups[len(train) :] < len(train))


def seen_by(
    model: Classifier, images: ImageSet, *, mirrors: bool = True, near: bool = True
) -> Tensor:
    """(N,) bool: the images that trained, tuned or calibrated it, their units and `near` copies."""
    return among(model.seen | model.calibrated_on, images, mirrors=mirrors, near=near)


def among(
    known: Collection[str], images: ImageSet, *, mirrors: bool = True, near: bool = True
) -> Tensor:
    """(N,) bool: those with these fingerprints. A mirror that changes the class is no copy."""
    found = exactly_among(known, images.images) | units_among(known, images)
    if near:
        found |= nearly_among(known, images.images)
    if near and mirrors and not named_as_mirrored(images.classes):
        mirrored = nearly_among(known, images.images, mirrored=True) & ~found
        if mirrored.any() and (images.labels is None or not mirrored_classes(images)):
            found |= mirrored
    return found


def unseen(images: ImageSet, seen: Tensor, title: str, *, is_published: bool = False) -> ImageSet:
    """The images that are evidence. A published set keeps its few stray copies, as others do.

    Raises:
        InputError: If none is left.
    """
    if not seen.any() or (is_published and seen.sum() <= STRAY_COPIES * len(images)):
        return images
    if not len(evidence := Evidence.of(images.units, seen=seen)):
        first = int(seen.nonzero()[0])
        unit = images.each_unit_name()[first]
        namesakes = f" If its unit {unit!r} only shares a name with another, rename it." * bool(
            unit
        )
        raise InputError(
            f"{title}: none of its {counted(len(images), 'image')} can measure the model. Each, or "
            "a near-copy of it or another image of its unit, trains, tunes or calibrates it, as "
            f"{images.names[first]!r} does. Give images that had no part in it.{namesakes}"
        )
    return images.subset(evidence.rows)


def without_seen(model: Classifier, images: ImageSet, title: str, *, near: bool = True) -> ImageSet:
    """Those that may set its thresholds, which the images that set them before still may."""
    kept = unseen(images, among(model.seen, images, near=near), title)
    if len(kept) < len(images):
        warn(f"{title}: {describe_left_out(len(images) - len(kept), 'images')}")
    return kept


def describe_left_out(count: int, images: str) -> str:
    """`images` is as "test images"."""
    return (
        f"Left out {count:,} of the {images}, since they, their near-copies or their units helped "
        "to make the model."
    )
