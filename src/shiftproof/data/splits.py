"""Splits that are the same in every run, stratified by class, and never part a unit."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shiftproof.core.errors import InputError, warn
from shiftproof.core.seeds import generator
from shiftproof.core.text import a_few, counted
from shiftproof.data.image_set import ImageSet

MOST_HELD_OUT = 2500
_SEED = 0

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Splits:
    """Validation tunes and chooses, calibration sets thresholds, and test is only reported."""

    train: ImageSet
    validation: ImageSet
    calibration: ImageSet
    test: ImageSet | None


def make_splits(
    train: ImageSet,
    *,
    validation: ImageSet | None,
    test: ImageSet | None,
    hold_out_test: bool,
    limit: int | None,
    quiet: bool = False,
) -> Splits:
    """Take the splits that were not given out of `train`, leaving every class an image.

    Test takes a fifth, if `hold_out_test`. Validation and calibration each take a tenth of what
    is then left, from 1 to 2,500 images. `limit` comes last, so it moves no other split.
    """
    labels = _trainable_labels(train, limit)
    units = train.units.numpy()
    left = np.arange(len(train))

    def hold_out(count: int, purpose: str) -> ImageSet:
        nonlocal left
        chosen = _choose_units(labels[left], units[left], max(1, count), purpose)
        if not chosen.any():
            raise InputError(
                f"The training data is too small to split: its {counted(len(train), 'image')}, in "
                f"{counted(len(np.unique(units)), 'independent unit')}, leave nothing for "
                f"{purpose} once every class has one to train on. Add images; copies, and images "
                "with the same `unit`, count as one."
            )
        part, left = left[chosen], left[~chosen]
        return train.subset(torch.from_numpy(part))

    if test is None and hold_out_test:
        test = hold_out(len(left) // 5, "test")
    tenth = min(len(left) // 10, MOST_HELD_OUT)
    if validation is None:
        validation = hold_out(tenth, "validation")
    calibration = hold_out(tenth, "calibration")
    if limit is not None:
        left = left[choose_images(labels[left], limit, "limit")]
    lonely = [train.classes[label] for label in np.flatnonzero(np.bincount(labels) == 1)]
    if lonely and not quiet:
        warn(
            f"There is only one image of {a_few(lonely)}. It is used for training, so no held-out "
            "split can measure that class. Add more images of it."
        )
    return Splits(train.subset(torch.from_numpy(left)), validation, calibration, test)


def halves(images: ImageSet) -> tuple[ImageSet, ImageSet]:
    """Two stratified parts of about one size, with no unit in both."""
    labels = np.zeros(len(images), np.int64) if images.labels is None else images.labels.numpy()
    chosen = torch.from_numpy(_choose_units(labels, images.units.numpy(), len(images) // 2, "half"))
    if not chosen.any():
        raise InputError(f"These {counted(len(images), 'image')} are too few to halve. Give more.")
    return images.subset(~chosen), images.subset(chosen)


def joined(first: ImageSet, second: ImageSet) -> ImageSet:
    """Two splits of one source as one set."""
    parts = {
        name: torch.cat([own, getattr(second, name)])
        for name in ("labels", "units", "groups")
        if (own := getattr(first, name)) is not None
    }
    return replace(
        first,
        **parts,  # type: ignore[arg-type]
        images=first.images.joined(second.images),
        names=first.names + second.names,
        unit_names=first.each_unit_name() + second.each_unit_name(),
        folds=None,
    )


def stratified_part(images: ImageSet, count: int, purpose: str) -> Tensor:
    """Sorted indices of min(count, len(images)) images: one of each class, then in proportion."""
    labels = np.zeros(len(images), np.int64) if images.labels is None else images.labels.numpy()
    return torch.from_numpy(choose_images(labels, count, purpose))


def _trainable_labels(train: ImageSet, limit: int | None) -> Integers:
    if train.labels is None:
        raise InputError("The training data has no labels. Give each image a class.")
    present = [train.classes[label] for label in train.labels.unique().tolist()]
    if len(present) < 2:
        found = f"only one class, {present[0]!r}" if present else "no images"
        raise InputError(
            f"The training data has {found}. A classifier needs at least two classes: check "
            "that the path is the folder that holds the class folders."
        )
    if limit is not None and limit < len(present):
        raise InputError(
            f"--limit {limit} leaves no image for some of the {len(present)} classes. "
            f"Use at least {len(present)}."
        )
    return train.labels.numpy()


def choose_images(labels: Integers, count: int, purpose: str) -> Integers:
    order = _stratified_order(labels, np.ones_like(labels), purpose)
    _, firsts = np.unique(labels[order], return_index=True)
    firsts.sort()
    return np.sort(np.concatenate([order[firsts], np.delete(order, firsts)])[: max(count, 0)])


def _choose_units(labels: Integers, units: Integers, count: int, purpose: str) -> NDArray[np.bool_]:
    """Mask whole units of about `count` images in all, but never the last image of a class."""
    _, unit_of, sizes = np.unique(units, return_inverse=True, return_counts=True)
    remaining = np.bincount(labels)
    # Each unit's labels lie together, the rarest first: it is the one that the unit counts as.
    grouped = labels[np.lexsort((labels, remaining[labels], unit_of))]
    starts = sizes.cumsum() - sizes
    order = _stratified_order(grouped[starts], sizes, purpose)
    chosen = np.zeros(len(sizes), dtype=bool)

    def take(unit: int) -> bool:
        inside = grouped[starts[unit] : starts[unit] + sizes[unit]]
        np.subtract.at(remaining, inside, 1)
        if not remaining[inside].all():
            np.add.at(remaining, inside, 1)
            return False
        chosen[unit] = True
        return True

    missing = count
    for unit in order:
        # A unit is taken only if that brings the total nearer to `count`.
        if sizes[unit] < 2 * missing and take(unit):
            missing -= sizes[unit]
            if missing <= 0:
                break
    if not chosen.any():
        for unit in order[np.argsort(sizes[order], kind="stable")]:
            if take(unit):
                break
    return chosen[unit_of]


def _stratified_order(strata: Integers, sizes: Integers, purpose: str) -> Integers:
    """A shuffle in which every prefix holds about the same share of each stratum's size."""
    shuffle = torch.randperm(len(strata), generator=generator(_SEED, f"split/{purpose}")).numpy()
    strata, sizes = strata[shuffle], sizes[shuffle]
    by_stratum = np.argsort(strata, kind="stable")
    totals = np.bincount(strata, weights=sizes)
    ends = np.empty(len(strata))
    ends[by_stratum] = sizes[by_stratum].cumsum()
    # How far through its own stratum the middle of each item lies.
    progress = (ends - (totals.cumsum() - totals)[strata] - sizes / 2) / totals[strata]
    return shuffle[np.argsort(progress, kind="stable")]
