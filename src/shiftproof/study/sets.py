"""The sets that every model of a study is measured on."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from shiftproof.corruptions.catalogue import MAIN, NAMES, constants_column
from shiftproof.data.geometry import Geometry
from shiftproof.data.image_set import ImageSet
from shiftproof.data.sources import Source, open_evaluation_set
from shiftproof.data.splits import stratified_part
from shiftproof.study.progress import Progress
from shiftproof.study.settings import SetOptions
from shiftproof.study.verdict import Truth
from shiftproof.study.verdict.goals import CORRUPTED, SHIFT, TEST

ANOMALY = "anomaly/"

QUICK_IMAGES = 1000


@dataclass(frozen=True)
class Sets:
    """Images by set name. `CORRUPTED` holds the clean images that the corruptions start from."""

    images: dict[str, ImageSet]
    corruptions: dict[str, Any] | None

    @property
    def labelled(self) -> dict[str, ImageSet]:
        return {name: part for name, part in self.images.items() if not name.startswith(ANOMALY)}

    @property
    def truths(self) -> dict[str, Truth]:
        return {name: _truth(part) for name, part in self.labelled.items()}

    def count_images(self, seed: int = 0) -> int:
        """How many images one model must classify."""
        copies = {CORRUPTED: len(cells(self.corruptions))}
        return sum(len(s.rows_of(seed)) * copies.get(name, 1) for name, s in self.images.items())


def open_sets(options: SetOptions, classes: Sequence[str], root: Path | None) -> dict[str, Source]:
    """List the given sets and check their classes, before any image is decoded."""
    labelled = {TEST: options.test} if options.test is not None else {}
    labelled |= {SHIFT + name: data for name, data in options.shift.items()}
    sources = {name: open_evaluation_set(data, root=root) for name, data in labelled.items()}
    for source in sources.values():
        source.check_classes(classes)
    return sources | {
        ANOMALY + name: open_evaluation_set(data, root=root, labelled=False)
        for name, data in options.anomaly.items()
    }


def read_sets(
    sources: Mapping[str, Source], geometry: Geometry, classes: Sequence[str], progress: Progress
) -> dict[str, ImageSet]:
    images = {}
    for name, source in sources.items():
        with progress.task(f"Reading {source.origin}", len(source)) as advance:
            images[name] = source.read(geometry, classes, advance)
    return images


def with_corruptions(
    images: dict[str, ImageSet], options: SetOptions, quick_images: int = QUICK_IMAGES
) -> Sets:
    if options.corruptions == "none" or TEST not in images:
        return Sets(images, None)
    test, quick = images[TEST], options.corruptions == "quick"
    count = options.corrupted_images or (quick_images if quick else len(test))
    share, folds = math.ceil(count / test.fold_count), range(test.fold_count)
    rows = [
        test.rows_of(fold)[stratified_part(test.tested_by(fold), share, "corrupted images")]
        for fold in folds
    ]
    clean = test.subset(torch.cat(rows).sort().values)
    corruptions = {
        "mode": options.corruptions,
        "column": constants_column(*test.images.shape[2:]),
        "images": len(clean),
        "names": list(MAIN if quick else NAMES),
        "severities": [1, 3, 5] if quick else [1, 2, 3, 4, 5],
    }
    return Sets({TEST: test, CORRUPTED: clean} | images, corruptions)


def cells(corruptions: dict[str, Any] | None) -> list[tuple[str, int]]:
    """Each (corruption, severity) of a study."""
    if corruptions is None:
        return []
    return [(name, level) for name in corruptions["names"] for level in corruptions["severities"]]


def logit_names(set_names: Iterable[str], corruptions: dict[str, Any] | None) -> list[str]:
    """The names under which a run keeps its logits."""
    plain = [name for name in set_names if name != CORRUPTED]
    return plain + [cell_name(*cell) for cell in cells(corruptions)]


def cell_name(corruption: str, severity: int) -> str:
    return f"{CORRUPTED}/{corruption.replace('_', '-')}-{severity}"


def _truth(images: ImageSet) -> Truth:
    assert images.labels is not None
    groups = None if images.groups is None else images.groups.numpy()
    folds = None if images.folds is None else images.folds.numpy()
    return Truth(images.labels.numpy(), images.units.numpy(), groups, images.group_names, folds)
