"""From the user's data and options to everything that the runs of a study have in common."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import torch
from torch import nn

from shiftproof.core.errors import InputError
from shiftproof.core.seeds import derive_seed, global_seed
from shiftproof.data.batches import Examples
from shiftproof.data.geometry import Geometry
from shiftproof.data.image_set import ImageSet
from shiftproof.data.sources import Source
from shiftproof.data.splits import Splits, make_splits
from shiftproof.data.statistics import channel_statistics
from shiftproof.models.architectures import Architecture, Builder
from shiftproof.models.classifier import Classifier
from shiftproof.models.preprocessing import Preprocessing
from shiftproof.study import defaults
from shiftproof.study.progress import Progress
from shiftproof.study.settings import TrainingOptions
from shiftproof.training.hardware import Hardware
from shiftproof.training.recipe import Recipe


@dataclass(frozen=True)
class Blueprint:
    """How to make a new network."""

    architecture: Architecture
    geometry: Geometry
    classes: tuple[str, ...]
    pretrained: bool
    builder: Builder | None

    def network(self, seed: int, member: int) -> nn.Module:
        """The same starting weights for one seed and member, whatever the method."""
        with global_seed(derive_seed(seed, "starting weights", member)):
            return self.architecture.build(
                self.geometry, len(self.classes), pretrained=self.pretrained, builder=self.builder
            )

    def checked_network(self) -> nn.Module:
        """A network that has shown that it takes these images and gives a logit for each class."""
        network = self.network(0, 0).eval()
        shape = (2, self.geometry.channels, self.geometry.height, self.geometry.width)
        try:
            with torch.no_grad():
                outputs = network(torch.zeros(shape))
        except (RuntimeError, AssertionError, ValueError) as error:
            raise InputError(
                f"{self.architecture.name} does not take images of shape {shape[1:]} ({error}). "
                "Choose another --size or --model."
            ) from error
        found = tuple(outputs.shape) if torch.is_tensor(outputs) else type(outputs).__name__
        if found != (2, len(self.classes)):
            raise InputError(
                f"{self.architecture.name} must return one logit for each of the "
                f"{len(self.classes)} classes, but for 2 images it returns {found}. "
                "Let the function that builds it take the number of classes."
            )
        return network


@dataclass(frozen=True)
class Setup:
    origin: str
    blueprint: Blueprint
    preprocessing: Preprocessing
    recipe: Recipe
    hardware: Hardware
    splits: Splits

    @cached_property
    def examples(self) -> Examples:
        train = self.splits.train
        return Examples.of(train, self.hardware.storage_for(train.images.nbytes))

    def empty_classifier(self) -> Classifier:
        blueprint = self.blueprint
        model = Classifier(
            nn.ModuleList(), blueprint.architecture, self.preprocessing, blueprint.classes
        )
        return model.to(self.hardware.device)

    def describe(self) -> dict[str, Any]:
        """The `setup` of `results.json`."""
        geometry = self.blueprint.geometry
        splits = {name: len(part) for name, part in vars(self.splits).items() if part is not None}
        return {
            "data": self.origin,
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
        del facts["data"], facts["splits"]
        return facts | recipe

    def fingerprints(self) -> dict[str, str]:
        state = self.blueprint.network(0, 0).state_dict()
        layout = repr([(name, tuple(tensor.shape)) for name, tensor in state.items()])
        return {
            "network": hashlib.sha256(layout.encode()).hexdigest(),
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
    parts: dict[str, Source], options: TrainingOptions, progress: Progress, *, needs_test: bool
) -> Setup:
    """Read the data, split it, and settle every choice. The quick checks come first."""
    hardware = Hardware.choose(options.device, options.precision)
    source = parts["train"]
    shape = source.typical_shape()
    architecture = defaults.choose_architecture(options, shape, hardware.device)
    geometry = defaults.choose_geometry(options, architecture, shape)
    builder = options.model if callable(options.model) else None
    blueprint = Blueprint(architecture, geometry, source.classes, options.pretrained, builder)
    for part in parts.values():
        part.check_classes(source.classes)
    network = blueprint.checked_network()

    read = {
        name: read_set(part, geometry, source.classes, progress) for name, part in parts.items()
    }
    splits = make_splits(
        read["train"],
        validation=read.get("validation"),
        test=read.get("test"),
        hold_out_test=needs_test,
        limit=options.limit,
    )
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
    preprocessing = Preprocessing(geometry, mean, std)
    return Setup(source.origin, blueprint, preprocessing, recipe, hardware, splits)


def read_set(
    source: Source, geometry: Geometry, classes: Sequence[str] | None, progress: Progress
) -> ImageSet:
    with progress.task(f"Reading {source.origin}", len(source)) as advance:
        return source.read(geometry, classes, advance)
