"""Which images a study trains on, tunes on and reports on."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass, replace
from typing import Literal

from shiftproof.core.errors import InputError, warn
from shiftproof.core.set_names import TEST
from shiftproof.core.text import counted
from shiftproof.data.alterations import Alteration
from shiftproof.data.folds import NO_FOLD, with_folds
from shiftproof.data.image_set import ImageSet
from shiftproof.data.splits import MOST_HELD_OUT, Splits, joined, make_splits
from shiftproof.fitting.defaults import FEW_IMAGES, FOLDS
from shiftproof.fitting.safeguards import Copies


@dataclass(frozen=True, eq=False)
class Folds:
    """`images` are all the training data, each with its fold. `validation` is the data's own."""

    images: ImageSet
    validation: ImageSet | None
    limit: int | None
    alteration: Alteration | None

    @property
    def count(self) -> int:
        return self.images.fold_count

    @property
    def tested(self) -> ImageSet:
        assert self.images.folds is not None
        return self.images.subset(self.images.folds != NO_FOLD)

    def splits(self, fold: int) -> Splits:
        assert self.images.folds is not None
        others = self.images.subset(self.images.folds != fold)
        return self._split(others, self.images.tested_by(fold))

    def final_splits(self, *, keep_validation: bool) -> Splits:
        """Training takes the validation images too, unless the method or `limit` needs them out."""
        splits = self._split(self.images, None)
        if keep_validation or self.limit or self.validation is not None:
            return splits
        return replace(splits, train=joined(splits.train, splits.validation))

    def _split(self, images: ImageSet, test: ImageSet | None) -> Splits:
        splits = make_splits(
            replace(images, folds=None),
            validation=self.validation,
            test=test,
            hold_out_test=False,
            limit=self.limit,
            quiet=True,
        )
        return _altered(splits, self.alteration)


def split(
    images: Mapping[str, ImageSet],
    limit: int | None,
    alteration: Alteration | None,
    copies: Copies,
    *,
    hold_out_test: bool,
    folds: int | Literal["auto"] | None,
) -> tuple[Splits, dict[str, ImageSet], Folds | None]:
    """The splits, the sets to report on, and any folds. Nothing reported is tuned on."""
    reported = dict(images)
    train, validation = reported.pop("train"), reported.pop("validation", None)
    if validation is not None:
        validation = copies.validation(validation, {"train": train} | reported)
    reported = {name: copies.measured(name, own, train) for name, own in reported.items()}
    splits = make_splits(
        train,
        validation=validation,
        test=reported.get(TEST),
        hold_out_test=hold_out_test,
        limit=limit,
    )
    dealt = None if TEST in reported else _deal(Folds(train, validation, limit, alteration), folds)
    if (own_test := dealt.tested if dealt else splits.test) is not None:
        tested = reported.pop(TEST, None) or copies.measured(TEST, own_test, None)
        reported = {TEST: tested} | reported
    if copies.are_all_alike:
        one_unit = replace(splits.calibration, units=splits.calibration.units * 0)
        splits = replace(splits, calibration=one_unit)
    splits = dealt.splits(0) if dealt else _altered(splits, alteration)
    if alteration:
        reported = {name: alteration.of_reported(part, name) for name, part in reported.items()}
    return splits, reported, dealt


def validation_size(parts: Mapping[str, Sized]) -> int:
    """At most how many images `split` will validate on, before any is decoded."""
    own = parts.get("validation")
    return min(len(parts["train"]) // 10, MOST_HELD_OUT) if own is None else len(own)


def _deal(undealt: Folds, count: int | Literal["auto"] | None) -> Folds | None:
    if count is None or (count == "auto" and len(undealt.images) >= FEW_IMAGES):
        return None
    try:
        images = with_folds(undealt.images, FOLDS if count == "auto" else count)
        folds = replace(undealt, images=images)
        for fold in range(folds.count):  # No fold may turn out too small in mid-study.
            folds.splits(fold)
    except InputError:
        if count == "auto":
            return None
        raise
    assert images.folds is not None
    if untested := int(images.folds.eq(NO_FOLD).sum()):
        warn(
            f"No fold tests {counted(untested, 'image')}, because a class has no other unit to "
            "train on. Add independent images of the rarest classes."
        )
    return folds


def _altered(splits: Splits, alteration: Alteration | None) -> Splits:
    if alteration is None:
        return splits
    own = {
        name: alteration.of_training(images, name)
        for name, images in vars(splits).items()
        if name != TEST
    }
    return replace(splits, **own)
