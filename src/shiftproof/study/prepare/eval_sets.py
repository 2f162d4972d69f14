"""The sets that every model of a study is measured on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.core.set_names import ANOMALY, CORRUPTED, SHIFT, TEST, corruption_levels
from shiftproof.corruptions import corrupt
from shiftproof.corruptions.catalogue import (
    MAIN,
    NAMES,
    QUICK_SEVERITIES,
    SEVERITIES,
    bar_levels,
    constants_column,
)
from shiftproof.data.geometry import Geometry
from shiftproof.data.image_set import ImageSet
from shiftproof.data.limits import check_scorable
from shiftproof.data.near_copies import near_copy_groups
from shiftproof.data.readers.corrupted import CorruptedFiles, list_corrupted
from shiftproof.data.reading import Reading
from shiftproof.data.source import Source
from shiftproof.data.sources import open_evaluation_set
from shiftproof.data.splits import stratified_part
from shiftproof.data.units import joined_units
from shiftproof.evaluation.familiar import unseen
from shiftproof.fitting.defaults import QUICK_IMAGES
from shiftproof.study.options import SetOptions
from shiftproof.verdict import GroundTruth


@dataclass(frozen=True)
class Sets:
    """Images by set name.

    Attributes:
        images: `CORRUPTED` holds the clean images that the corruptions start from; for files,
            those of the first corruption.
        read_corruption: Reads one corruption at one severity, where they come from files.
        adapt: The shifted sets are also measured with adapted batch norm.
        left_out: How many images each set has lost, because they had a part in the models.
        near_copies: Whether those within a set count as one unit in its intervals.
    """

    images: dict[str, ImageSet]
    corruptions: dict[str, Any] | None
    read_corruption: Callable[[str, int], ImageSet] | None = None
    adapt: bool = False
    left_out: Mapping[str, int] = field(default_factory=dict)
    near_copies: bool = False

    @property
    def labelled(self) -> dict[str, ImageSet]:
        return {name: part for name, part in self.images.items() if part.labels is not None}

    @property
    def truths(self) -> dict[str, GroundTruth]:
        return {name: _truth(part) for name, part in self.labelled.items()}

    def independent_truths(self) -> dict[str, GroundTruth]:
        """`truths`, with near-copies as one unit. Folds were dealt in such units already."""
        truths = self.truths
        for name, own in self.labelled.items():
            if self.near_copies and own.folds is None:
                units = joined_units(own.units, near_copy_groups(own.images, own.labels))
                truths[name] = replace(truths[name], units=units.numpy())
        return truths

    def without_corrupted(self, seen: Tensor) -> "Sets":
        """Without the corrupted files that were made from images that a model has `seen`."""
        read, whole = self.read_corruption, self.images[CORRUPTED]
        assert read is not None
        assert self.corruptions is not None
        kept = unseen(whole, seen, "The folder of corrupted images")
        if kept is whole:
            return self
        return replace(
            self,
            images=self.images | {CORRUPTED: kept},
            corruptions=self.corruptions | {"images": len(kept)},
            read_corruption=lambda *cell: read(*cell).subset(torch.isin(whole.units, kept.units)),
            left_out={**self.left_out, CORRUPTED: len(whole) - len(kept)},
        )

    def corrupted(self, name: str, severity: int) -> ImageSet:
        clean = self.images[CORRUPTED]
        if self.read_corruption:
            return replace(clean, images=self.read_corruption(name, severity).images)
        images = clean.images.edited(lambda some, at: corrupt(some, name, severity, start=at.start))
        return replace(clean, images=images)

    def is_adapted(self, name: str) -> bool:
        return self.adapt and name != TEST and name in self.labelled

    def count_images(self, seed: int = 0) -> int:
        """About how many images one model must classify."""
        copies = {CORRUPTED: len(corruption_levels(self.corruptions))}
        return sum(
            len(part.rows_of(seed)) * copies.get(name, 1) * (3 if self.is_adapted(name) else 1)
            for name, part in self.images.items()
        )


def open_sets(options: SetOptions, classes: Sequence[str], reading: Reading) -> dict[str, Source]:
    """List the given sets and check their classes, before any image is decoded."""
    sources = (
        {} if options.test is None else {TEST: open_evaluation_set(options.test, reading=reading)}
    )
    for prefix, given, labelled in (
        (SHIFT, options.shift, None),
        (SHIFT, options.unlabelled, False),
        (ANOMALY, options.anomaly, False),
    ):
        for name, data in given.items():
            sources[prefix + name] = open_evaluation_set(data, reading=reading, labelled=labelled)
    for name in options.restrict:
        if not sources[SHIFT + name].classes:
            raise InputError(f"--restrict {name}: that set has no labels, and so no classes.")
        sources[SHIFT + name] = sources[SHIFT + name].restricted()
    for source in sources.values():
        source.check_classes(classes)
        check_scorable(len(source), len(classes), source.origin)
    return sources


def open_official(options: SetOptions, classes: Sequence[str]) -> CorruptedFiles | None:
    if options.official is None:
        return None
    found = list_corrupted(options.official, classes)
    Source(next(iter(found.cells.values()))()).check_classes(classes)
    return found


def gather_sets(
    images: dict[str, ImageSet],
    options: SetOptions,
    official: CorruptedFiles | None,
    geometry: Geometry,
    classes: Sequence[str],
    quick_images: int = QUICK_IMAGES,
) -> Sets:
    """The sets that were read, and the corruptions."""
    read_corruption = None
    kind: dict[str, Any]
    if official is not None:
        read_corruption = _cell_reader(official, options.corrupted_images, geometry, classes)
        clean = read_corruption(*next(iter(official.cells)))
        kind = {"mode": "files", "names": official.names, "severities": official.severities}
        kind |= {"column": None, "imagenet": official.is_imagenet_c}
    elif options.corruptions == "none" or TEST not in images:
        return Sets(images, None, adapt=options.adapt)
    else:
        most = len(images[TEST]) if options.corruptions == "all" else quick_images
        clean = _part_of_each_fold(images[TEST], options.corrupted_images or most)
        sides = geometry.height, geometry.width
        names, severities = {
            "quick": (MAIN, QUICK_SEVERITIES),
            "all": (NAMES, SEVERITIES),
            "bar": (tuple(bar_levels(*sides)), SEVERITIES),
        }[str(options.corruptions)]
        kind = {"mode": options.corruptions, "names": list(names), "severities": list(severities)}
        kind["column"] = constants_column(*sides)
    first = {TEST: images[TEST]} if TEST in images else {}
    corruptions = kind | {"images": len(clean)}
    return Sets(first | {CORRUPTED: clean} | images, corruptions, read_corruption, options.adapt)


def _part_of_each_fold(test: ImageSet, count: int) -> ImageSet:
    rows = stratified_part(test, count, "corrupted images")
    for own in map(test.rows_of, range(test.fold_count)):
        if not torch.isin(own, rows).any():
            rows = torch.cat([rows, own[:1]])
    return test.subset(rows.sort().values)


def _cell_reader(
    official: CorruptedFiles, count: int | None, geometry: Geometry, classes: Sequence[str]
) -> Callable[[str, int], ImageSet]:
    # They were cropped, and their bands were chosen, before they were corrupted.
    uncropped = replace(geometry, crop_fraction=1.0, bands=None)

    def read(name: str, severity: int) -> ImageSet:
        source = Source(official.cells[name, severity]())
        return (source.part(count) if count else source).read(uncropped, classes)

    return read


def _truth(images: ImageSet) -> GroundTruth:
    groups = None if images.groups is None else images.groups.numpy()
    folds = None if images.folds is None else images.folds.numpy()
    labels, units = images.known_labels.numpy(), images.units.numpy()
    return GroundTruth(labels, units, groups, images.group_names, folds)
