"""Warnings of images that lie in two sets, or under two labels."""

from collections.abc import Mapping

from shiftproof.core.errors import warn
from shiftproof.core.text import counted
from shiftproof.data.image_set import ImageSet
from shiftproof.data.units import sketch

_EXAMPLES = 3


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


def warn_if_seen(model: str, seen: frozenset[str], sets: Mapping[str, ImageSet]) -> None:
    for name, images in sets.items() if seen else ():
        if shared := seen & sketch(images.images, None):
            warn(
                f"{model} was trained or tuned on at least {counted(len(shared), 'image')} of the "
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
