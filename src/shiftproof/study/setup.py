"""From the user's data and options to everything that the runs of a study have in common."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import nn

from shiftproof.core.errors import warn
from shiftproof.data.alterations import Alteration, parse_alteration
from shiftproof.data.batches import Examples
from shiftproof.data.image_set import ImageSet
from shiftproof.data.sources import Source
from shiftproof.data.splits import Splits, make_splits, warn_of_leaks
from shiftproof.data.statistics import channel_statistics
from shiftproof.data.units import pixel_digests
from shiftproof.models.classifier import Classifier
from shiftproof.models.preprocessing import Preprocessing
from shiftproof.study import defaults
from shiftproof.study.blueprint import Blueprint
from shiftproof.study.progress import Progress
from shiftproof.study.sets import read_sets
from shiftproof.study.settings import TrainingOptions
from shiftproof.study.shared_work import Store
from shiftproof.study.verdict.goals import TEST
from shiftproof.training.hardware import Hardware
from shiftproof.training.recipe import Recipe

_STRAY_COPIES = 0.01


@dataclass(frozen=True)
class Setup:
    """`reported` holds the sets to measure on, by name, the test set included."""

    origin: str
    blueprint: Blueprint
    preprocessing: Preprocessing
    recipe: Recipe
    hardware: Hardware
    splits: Splits
    reported: dict[str, ImageSet]
    head_lr: float
    alteration: str | None
    shared: Store = field(default_factory=dict)

    @cached_property
    def examples(self) -> Examples:
        train = self.splits.train
        return Examples.of(train, self.hardware.storage_for(train.images.nbytes))

    @cached_property
    def validation_examples(self) -> Examples:
        return Examples.of(self.splits.validation, torch.device("cpu"))

    def empty_classifier(self, *, frozen: bool = False) -> Classifier:
        blueprint = self.blueprint
        model = Classifier(
            nn.ModuleList(),
            blueprint.architecture,
            self.preprocessing,
            blueprint.classes,
            trunk=blueprint.trunk[0] if frozen else None,
        )
        return model.place(self.hardware.device)

    def describe(self) -> dict[str, Any]:
        """The `setup` of `results.json`."""
        geometry = self.blueprint.geometry
        splits = {name: len(part) for name, part in vars(self.splits).items() if part is not None}
        return {
            "data": self.origin,
            "alteration": self.alteration,
            "model": self.blueprint.architecture.name,
            "pretrained": self.blueprint.pretrained,
            "channels": geometry.channels,
            "height": geometry.height,
            "width": geometry.width,
            "device": self.hardware.device.type,
            "precision": self.hardware.precision,
            "recipe": asdict(self.recipe),
            "splits": splits,
        }

    def settings(self) -> dict[str, Any]:
        """What must be the same for two runs to compare, apart from the images."""
        facts = self.describe()
        recipe = facts.pop("recipe")
        del facts["data"], facts["alteration"], facts["splits"]
        return facts | recipe | {"the lr of frozen heads": self.head_lr}

    def fingerprints(self) -> dict[str, str]:
        return {
            "network": self.blueprint.fingerprint(),
            "training data": self.splits.train.fingerprint(),
            "validation data": self.splits.validation.fingerprint(),
        }

    def announce(self, progress: Progress) -> None:
        facts, recipe = self.describe(), self.recipe
        splits = ", ".join(f"{count:,} {name}" for name, count in facts["splits"].items())
        progress.note(
            f"Data:   {len(self.blueprint.classes)} classes; images: {splits}\n"
            f"Model:  {facts['model']}, {'pretrained' if facts['pretrained'] else 'from scratch'}, "
            f"{facts['height']} × {facts['width']} px in "
            f"{'grey' if facts['channels'] == 1 else 'colour'}, "
            f"on {self.hardware.device} in {facts['precision']}\n"
            f"Recipe: epochs {recipe.epochs}, batch size {recipe.batch_size}, {recipe.optimizer} "
            f"with lr {recipe.lr:g}, {'with' if recipe.flip else 'no'} mirroring"
        )


def prepare(
    parts: Mapping[str, Source],
    options: TrainingOptions,
    progress: Progress,
    reported: Mapping[str, Source] | None = None,
    recipe_changes: Mapping[str, Any] | None = None,
) -> Setup:
    """Read the data, split it, and settle every choice. The quick checks come first.

    Args:
        parts: The data's own splits.
        reported: The sets that a study was given; None where nothing is measured.
    """
    hardware = Hardware.choose(options.device, options.precision)
    source = parts["train"]
    shape = source.typical_shape()
    architecture = defaults.choose_architecture(options, shape, hardware.device)
    geometry = defaults.choose_geometry(options, architecture, shape)
    alteration = parse_alteration(options.alter)
    if alteration and alteration.needs_colour:
        geometry = replace(geometry, channels=3)
    builder = options.model if callable(options.model) else None
    blueprint = Blueprint(architecture, geometry, source.classes, options.pretrained, builder)
    sources = {**parts, **(reported or {})}
    if reported is None:
        sources.pop(TEST, None)
    for each in sources.values():
        each.check_classes(source.classes)
    network = blueprint.checked_network()

    images = read_sets(sources, geometry, source.classes, progress)
    splits, measured = _split(images, options.limit, hold_out_test=reported is not None)
    if alteration:
        splits, measured = _altered(alteration, splits, measured)
    if options.pretrained:
        published = architecture.published_preprocessing()
        mean, std = published.mean, published.std
    else:
        mean, std = channel_statistics(splits.train.images)
    recipe = defaults.choose_recipe(
        options,
        network,
        geometry,
        images=len(splits.train),
        colour=shape[0] == 3,
        device=hardware.device,
    )
    return Setup(
        origin=source.origin,
        blueprint=blueprint,
        preprocessing=Preprocessing(geometry, mean, std),
        recipe=replace(recipe, **recipe_changes or {}),
        hardware=hardware,
        splits=splits,
        reported=measured,
        head_lr=options.lr or defaults.HEAD_LR,
        alteration=options.alter,
    )


def _split(
    images: Mapping[str, ImageSet], limit: int | None, *, hold_out_test: bool
) -> tuple[Splits, dict[str, ImageSet]]:
    """The splits, and the sets to report on. Nothing is tuned on a set that is reported."""
    reported = dict(images)
    train, validation = reported.pop("train"), reported.pop("validation", None)
    if validation is not None and (overlap := _overlapping(validation, reported)):
        warn(
            f"The data's validation images are also in the set {overlap!r}. Validation images "
            "are taken from the training data instead, so that its results stay fair."
        )
        validation = None
    splits = make_splits(
        train,
        validation=validation,
        test=reported.get(TEST),
        hold_out_test=hold_out_test,
        limit=limit,
    )
    if splits.test is not None:
        reported = {TEST: splits.test} | reported
    given = {} if validation is None else {"validation": validation}
    warn_of_leaks(splits.train, given | reported)
    return splits, reported


def _altered(
    alteration: Alteration, splits: Splits, reported: Mapping[str, ImageSet]
) -> tuple[Splits, dict[str, ImageSet]]:
    measured = {name: alteration.of_reported(images, name) for name, images in reported.items()}
    own = {
        name: alteration.of_training(images, name)
        for name, images in vars(splits).items()
        if name != TEST
    }
    return Splits(**own, test=measured.get(TEST)), measured


def _overlapping(validation: ImageSet, reported: Mapping[str, ImageSet]) -> str | None:
    """The name of a reported set that shares more than a few stray copies with `validation`."""
    tuned_on = set(pixel_digests(validation.images))
    for name, images in reported.items():
        shared = tuned_on.intersection(pixel_digests(images.images))
        if len(shared) > _STRAY_COPIES * min(len(validation), len(images)):
            return name
    return None
