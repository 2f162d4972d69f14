"""What the images themselves decide: which are copies, and whether to mirror them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import torch
from torch import Tensor

from shiftproof.core.errors import InputError, warn
from shiftproof.core.progress import Progress
from shiftproof.core.text import a_few, counted
from shiftproof.data.image_set import ImageSet
from shiftproof.data.leaks import under_two_labels
from shiftproof.data.mirroring import describe_mirrored, mirrored_classes
from shiftproof.data.near_copies import near_copy_groups, too_alike, units_with_near_copies
from shiftproof.evaluation.familiar import among, copies_of, describe_left_out, unseen
from shiftproof.models.start import Start

_ALL_ALIKE = "all alike"


@dataclass(frozen=True)
class Copies:
    """Keeps copies from lying on both sides of a split.

    Attributes:
        near: Whether near-copies count.
        published: The names of the sets that stay as others report on them.
        found: Each search's result. A study's later backbones take those of its first, since
            which images are copies can depend on their size, and all must share their splits.
        left_out: How many images each measured set has lost.
    """

    near: bool
    published: Collection[str]
    is_study: bool
    start: Start
    progress: Progress
    found: dict[str, Tensor]
    left_out: dict[str, int] = field(default_factory=dict)

    @property
    def are_all_alike(self) -> bool:
        """Each class is near-copies of a few images. They can train, but are no evidence."""
        return bool(self.found.get(_ALL_ALIKE))

    def cleaned(self, name: str, images: ImageSet) -> ImageSet:
        """Without the images that have two labels, and with near-copies in training as units."""
        if images.labels is not None and name not in self.published:
            torn = self._once(f"two labels in {name}", partial(under_two_labels, images))
            if torn.any():
                cause = f"{counted(int(torn.sum()), 'image')} of {name!r} are copies of each other"
                cause += f" under different labels, such as {a_few(images.subset(torn).names, 4)}"
                if torn.all():
                    raise InputError(f"All {cause}. Remove the copies with the wrong label.")
                warn(f"{cause}. They are left out until those with the wrong label are removed.")
                images = images.subset(~torn)
        # Without the other sets, so that adding one to a study moves no split.
        find = partial(self._units, images) if self.near and name == "train" else images.units.clone
        return replace(images, units=self._once(f"units of {name}", find))

    def measured(self, name: str, images: ImageSet, train: ImageSet | None) -> ImageSet:
        """Without copies of `train`, which is None for a part of it, or of what the start saw."""
        near = self.near and name not in self.published
        by_start = among(self.start.stored.seen if self.start.stored else (), images, near=near)
        seen = self._once(
            f"seen in {name}",
            lambda: by_start if train is None else by_start | self._copies(train, images),
        )
        if (by_start & ~seen).any():
            raise InputError(
                f"{self.start.name} was trained on images of the set {name!r}. Name it as the "
                "first --model, so that they are left out for all."
            )
        kept = unseen(images, seen, f"The set {name!r}", is_published=name in self.published)
        if count := len(images) - len(kept):
            self.left_out[name] = count
            self.progress.note(describe_left_out(count, f"images of {name!r}"))
        if kept.folds is not None and len(kept.folds.unique()) < images.fold_count:
            raise InputError(f"{self.start.name} was trained on a whole fold. Give --test DATA.")
        return kept

    def validation(self, images: ImageSet, others: Mapping[str, ImageSet]) -> ImageSet | None:
        """The data's own, without copies from the `others`. None if under half of it is left."""
        seen = self._once(
            "seen in validation",
            lambda: torch.stack([self._copies(own, images) for own in others.values()]).any(dim=0),
        )
        cause = (
            f"{int(seen.sum()):,} of the data's {len(images):,} validation images are copies of "
            "images in training or in a measured set, or share their units"
        )
        if 2 * torch.isin(images.units, images.units[seen]).sum() > len(images):
            warn(f"{cause}. Validation images are taken from the training data instead.")
            return None
        kept = unseen(images, seen, "validation", is_published="validation" in self.published)
        if len(kept) < len(images):
            warn(f"{cause}, and are left out.")
        return kept

    def _once(self, search: str, find: Callable[[], Tensor]) -> Tensor:
        if search not in self.found:
            self.found[search] = find()
        return self.found[search]

    def _copies(self, originals: ImageSet, images: ImageSet) -> Tensor:
        with self.progress.task("Looking for copies in other sets", 1):
            return copies_of(originals, images, near=self.near)

    def _units(self, train: ImageSet) -> Tensor:
        with self.progress.task("Looking for near-copies", 1):
            groups = near_copy_groups(train.images, train.known_labels)
        self.found[_ALL_ALIKE] = too_alike(train, groups).all()
        if self.are_all_alike and self.is_study:
            raise InputError(
                "The images of each class are near-copies of a few, so none could measure the "
                "model. Add different images. If they truly are independent, add --no-near-copies."
            )
        units = units_with_near_copies(train, groups)
        if joined := len(train.units.unique()) - len(units.unique()):
            self.progress.note(
                f"Near-copies: {joined:,} among the training images. Each stays in one split with "
                "its original; `shiftproof check` lists them."
            )
        return units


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
