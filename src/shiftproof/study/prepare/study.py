"""From a study's options to what its runs share, and the sets that they are measured on."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from shiftproof.core.errors import InputError, warn
from shiftproof.core.progress import Progress
from shiftproof.core.set_names import CORRUPTED, SHIFT
from shiftproof.data.image_set import ImageSet
from shiftproof.data.sources import open_data
from shiftproof.data.splits import stratified_part
from shiftproof.evaluation.adaptation import check_adaptable
from shiftproof.fitting.context import FitContext, prepare
from shiftproof.study.options import StudyOptions
from shiftproof.study.prepare.eval_sets import Sets, gather_sets, open_official, open_sets
from shiftproof.training.checkpoints import Checkpoint
from shiftproof.verdict import check_goal


def prepare_study(
    options: StudyOptions, checkpoints: Path, progress: Progress
) -> tuple[FitContext, Sets]:
    parts = open_data(options.data, reading=options)
    reported = open_sets(options.sets, parts["train"].classes, options)
    official = open_official(options.sets, parts["train"].classes)
    if official and options.folds:
        raise InputError("--folds corrupts each fold's own images. Drop one of the two.")
    folds: Any = options.folds or (None if options.seeds or official else "auto")
    context = prepare(
        parts,
        options.training,
        progress,
        reported,
        options.recipe,
        folds,
        options.target,
        begun_with=options.begun_with,
        units=options.known_units,
        specs=options.specs or (),
    )
    images, factory = _thinned(context.reported, options.shifted_images), context.factory
    quick = options.quick_images or context.quick_images
    sets = gather_sets(images, options.sets, official, factory.geometry, factory.classes, quick)
    if official:
        _warn_of_trained_originals(context.splits.train, sets.images[CORRUPTED])
    if sets.adapt:
        check_adaptable(factory.network(0, 0), factory.start.name)
    check_goal(options.criteria.goal, sets.truths)
    return replace(context, checkpoints=Checkpoint(checkpoints)), sets


def _thinned(reported: Mapping[str, ImageSet], most: int | None) -> dict[str, ImageSet]:
    return {
        name: images.subset(stratified_part(images, most, name))
        if most and name.startswith(SHIFT)
        else images
        for name, images in reported.items()
    }


def _warn_of_trained_originals(train: ImageSet, corrupted: ImageSet) -> None:
    """Their pixels differ, so only the names can tell."""
    known, own = (
        {PurePosixPath(name).with_suffix("").parts[-2:] for name in images.names}
        for images in (train, corrupted)
    )
    if shared := len(known & own):
        warn(
            f"{shared:,} of the corrupted files are named like training images. If they were made "
            "from those, the corrupted figures are too good: corrupt only test images."
        )
