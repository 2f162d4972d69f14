"""From a study's options to what its runs share, and the sets that they are measured on."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import torch
from torch import Tensor

from shiftproof.core.errors import InputError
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
        found=options.known_copies,
        specs=options.specs or (),
    )
    images, factory = _thinned(context.reported, options.shifted_images), context.factory
    quick = options.quick_images or context.quick_images
    sets = gather_sets(images, options.sets, official, factory.geometry, factory.classes, quick)
    sets = replace(sets, left_out=context.copies.left_out, near_copies=context.copies.near)
    if official and "train" not in context.copies.published:
        sets = sets.without_corrupted(_named_as_trained(context, sets.images[CORRUPTED]))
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


def _named_as_trained(context: FitContext, corrupted: ImageSet) -> Tensor:
    """Their pixels differ, so only the names can tell: a training image's, and no test image's."""

    def names(images: ImageSet) -> list[tuple[str, ...]]:
        return [PurePosixPath(name).with_suffix("").parts[-2:] for name in images.names]

    splits = context.splits
    trained = {*names(splits.train), *names(splits.validation), *names(splits.calibration)}
    trained -= {name for own in context.reported.values() for name in names(own)}
    return torch.tensor([name in trained for name in names(corrupted)])
