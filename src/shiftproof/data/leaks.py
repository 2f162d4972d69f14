"""Warnings of images that lie in two sets, or under two labels."""

from collections.abc import Mapping

import torch
from torch import Tensor

from shiftproof.core.errors import warn
from shiftproof.core.text import counted
from shiftproof.data.fingerprints import exactly_among
from shiftproof.data.image_set import ImageSet
from shiftproof.data.near_copies import near_copy_groups, thumbnails
from shiftproof.data.pixels import Pixels
from shiftproof.data.units import find_units

_EXAMPLES = 3


def under_two_labels(images: ImageSet) -> Tensor:
    """(N,) bool: the images that have an exact copy with another label."""
    copies = find_units(images.images)
    labels_of_each = torch.stack([copies, images.known_labels]).unique(dim=1)[0].bincount()
    return labels_of_each[copies] > 1


def warn_of_leaks(train: ImageSet, others: Mapping[str, ImageSet]) -> None:
    """Warn of images that are in training and in another set, or in one set under two labels."""
    digests = train.images.digests()
    _warn_of_two_labels("The training data", train, digests)
    trained = dict(zip(digests, train.names, strict=True))
    for title, other in others.items():
        digests = other.images.digests()
        pairs = [
            f"{name!r} is {trained[digest]!r}"
            for digest, name in zip(digests, other.names, strict=True)
            if digest in trained
        ]
        if pairs:
            warn(
                f"The set {title!r} shares {counted(len(pairs), 'image')} with the training data, "
                f"which distorts its results: {_examples(pairs)}. Remove them from one of the two."
            )
        _warn_of_two_labels(f"The set {title!r}", other, digests)


def warn_of_near_leaks(
    train: ImageSet, others: Mapping[str, ImageSet], *, mirrors: bool = True
) -> None:
    """Warn of near-copies of training images in other sets. `warn_of_leaks` names exact ones."""
    if not others:
        return
    sets = [train, *others.values()]
    labels = [torch.full((len(own),), -1) if own.labels is None else own.labels for own in sets]
    small = Pixels.chained([thumbnails(own.images) for own in sets])
    groups = near_copy_groups(small, torch.cat(labels), mirrors=mirrors)
    trained = set(train.images.digests())
    for (title, other), firsts in zip(
        others.items(), groups.split(list(map(len, sets)))[1:], strict=True
    ):
        pairs = [
            f"{name!r} is like {train.names[first]!r}"
            for name, first, digest in zip(
                other.names, firsts.tolist(), other.images.digests(), strict=True
            )
            if first < len(train) and digest not in trained
        ]
        if pairs:
            warn(
                f"The set {title!r} has near-copies of training images, {len(pairs):,} of its "
                f"{len(other):,}, which distort its results: {_examples(pairs)}. Remove them from "
                "one of the two; `shiftproof check` lists them."
            )


def warn_if_seen(model: str, seen: frozenset[str], sets: Mapping[str, ImageSet]) -> None:
    for name, images in sets.items() if seen else ():
        if shared := int(exactly_among(seen, images.images).sum()):
            warn(
                f"{model} was trained or tuned on at least {counted(shared, 'image')} of the "
                f"set {name!r}, so its figures there are too good. Measure it on other images."
            )


def _warn_of_two_labels(subject: str, images: ImageSet, digests: list[bytes]) -> None:
    if images.labels is None:
        return
    labels = [images.classes[label] for label in images.labels.tolist()]
    firsts: dict[bytes, int] = {}
    pairs = {}
    for index, digest in enumerate(digests):
        first = firsts.setdefault(digest, index)
        if labels[first] != labels[index]:
            pairs[digest] = " is ".join(
                f"{images.names[i]!r} ({labels[i]})" for i in (first, index)
            )
    if pairs:
        warn(
            f"{subject} has {counted(len(pairs), 'image')} under two labels: "
            f"{_examples(list(pairs.values()))}. Remove the copies with the wrong label."
        )


def _examples(pairs: list[str]) -> str:
    return "; ".join(pairs[:_EXAMPLES]) + ("; and so on" if len(pairs) > _EXAMPLES else "")
