"""What the training images themselves decide: their near-copies, and whether to mirror them."""

from collections.abc import Mapping
from dataclasses import replace

from shiftproof.core.errors import warn
from shiftproof.core.progress import Progress
from shiftproof.data.image_set import ImageSet
from shiftproof.data.leaks import warn_of_near_leaks
from shiftproof.data.mirroring import describe_mirrored, mirrored_classes
from shiftproof.data.near_copies import units_with_near_copies


def with_near_copies(images: Mapping[str, ImageSet], progress: Progress) -> dict[str, ImageSet]:
    """Near-copies among the training images become one unit. Those in other sets are named."""
    train = images["train"]
    with progress.task("Looking for near-copies", 2) as advance:
        # Without the other sets, so that adding one to a study moves no split.
        units = units_with_near_copies(train)
        advance(1)
        warn_of_near_leaks(train, {name: own for name, own in images.items() if name != "train"})
    if joined := len(train.units.unique()) - len(units.unique()):
        progress.note(
            f"Near-copies: {joined:,} among the training images. Each stays in one split with its "
            "original; `shiftproof check` lists them."
        )
    return {**images, "train": replace(train, units=units)}


def may_mirror(train: ImageSet, *, is_asked_for: bool) -> bool:
    if not (pairs := mirrored_classes(train)):
        return True
    outcome = (
        "--flip mirrors the training images all the same, and so mixes them up. Drop it."
        if is_asked_for
        else "So the training images are not mirrored; --flip would mirror them."
    )
    warn(f"{describe_mirrored(pairs)} {outcome}")
    return is_asked_for
