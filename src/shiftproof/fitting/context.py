"""From the user's data and options to everything that the runs of a study have in common."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import torch
from torch import Tensor, nn

from shiftproof.core.errors import InputError
from shiftproof.core.progress import Progress
from shiftproof.core.set_names import SHIFT, TEST
from shiftproof.core.text import counted
from shiftproof.data.alterations import parse_alteration
from shiftproof.data.batches import Examples
from shiftproof.data.depth import with_range
from shiftproof.data.fingerprints import exactly_among, fingerprints_with_units
from shiftproof.data.geometry import Geometry
from shiftproof.data.holding_out import hold_out, require_every_class
from shiftproof.data.image_options import describe_pixels, typed
from shiftproof.data.image_set import ImageSet
from shiftproof.data.limits import check_scorable
from shiftproof.data.source import Source
from shiftproof.data.splits import Splits
from shiftproof.data.statistics import channel_statistics
from shiftproof.evaluation.frozen import FrozenBackbone
from shiftproof.evaluation.thresholds import Target
from shiftproof.fitting import defaults
from shiftproof.fitting.memo import Store
from shiftproof.fitting.options import TrainingOptions
from shiftproof.fitting.safeguards import Copies, may_mirror
from shiftproof.fitting.splits import Folds, split, validation_size
from shiftproof.methods.spec import Spec
from shiftproof.models.blocks import Cut
from shiftproof.models.classifier import Classifier
from shiftproof.models.factory import ModelFactory
from shiftproof.models.preprocessing import Preprocessing
from shiftproof.training.checkpoints import NOWHERE, Checkpoint
from shiftproof.training.hardware import Hardware
from shiftproof.training.recipe import Recipe

FINAL = "final"
_NO_TARGET = Target()


@dataclass(frozen=True)
class FitContext:
    """What the runs of a study have in common.

    Attributes:
        reported: The sets to measure on, by name, the test set included.
        blocks: How many of the last blocks learn, in methods that do not say. None trains all.
        folds: If given, `splits` is the first fold's, and the test set holds every fold.
        checkpoints: Where the runs on these `splits` keep unfinished work.
    """

    origin: str
    factory: ModelFactory
    preprocessing: Preprocessing
    recipe: Recipe
    hardware: Hardware
    splits: Splits
    reported: dict[str, ImageSet]
    head_lr: float
    blocks: int | None
    blocks_recipe: Recipe
    alteration: str | None
    copies: Copies
    target: Target = field(default_factory=Target)
    folds: Folds | None = None
    shared: Store = field(default_factory=dict)
    checkpoints: Checkpoint = NOWHERE
    _frozen: dict[tuple[bool, int | None], FrozenBackbone | None] = field(default_factory=dict)
    _cuts: dict[int, Cut] = field(default_factory=dict)

    @property
    def repeat(self) -> str:
        return "fold" if self.folds else "seed"

    @property
    def quick_images(self) -> int:
        """How many test images are corrupted by default."""
        return defaults.images_to_corrupt(self.factory.pretrained, self.hardware.device)

    def recipe_of(self, spec: Spec) -> Recipe:
        usual = self.blocks_recipe if spec.with_blocks(self.blocks).blocks else self.recipe
        lr = spec.lr or (self.head_lr if spec.trains_few_weights else usual.lr)
        return replace(usual, epochs=spec.epochs or usual.epochs, lr=lr)

    def for_seed(self, seed: int) -> "FitContext":
        return (
            self._with(self.folds.splits(seed), self.checkpoints_of(seed)) if self.folds else self
        )

    def for_final_model(self, *, keep_validation: bool) -> "FitContext":
        assert self.folds is not None
        splits = self.folds.final_splits(keep_validation=keep_validation)
        return self._with(
            splits, self.checkpoints / FINAL / ("tuned" if keep_validation else "all")
        )

    def checkpoints_of(self, seed: int) -> Checkpoint:
        return self.checkpoints / f"fold-{seed}" if self.folds else self.checkpoints

    def _with(self, splits: Splits, checkpoints: Checkpoint) -> "FitContext":
        preprocessing = _preprocessing(self.factory, splits)
        return replace(
            self, splits=splits, preprocessing=preprocessing, shared={}, checkpoints=checkpoints
        )

    @cached_property
    def examples(self) -> Examples:
        train = self.splits.train
        return Examples.of(train, self.hardware.storage_for(train.images.nbytes))

    @cached_property
    def seen(self) -> frozenset[str]:
        stored = self.factory.start.stored
        own = fingerprints_with_units(self.splits.train)
        return own | stored.seen if stored else own

    @cached_property
    def validation_examples(self) -> Examples:
        return Examples.of(self.splits.validation, torch.device("cpu"))

    def empty_classifier(self, *, frozen: bool = False) -> Classifier:
        factory = self.factory
        model = Classifier(
            nn.ModuleList(),
            factory.architecture,
            self.preprocessing,
            factory.classes,
            trunk=factory.backbone[0] if frozen else None,
        )
        return model.place(self.hardware.device)

    def frozen_backbone(
        self, *, under_heads: bool = False, blocks: int | None = None
    ) -> FrozenBackbone | None:
        """The start with its cached features, for heads, its last blocks or its last layer."""
        factory = self.factory
        if factory.published is None or factory.builder:  # Otherwise all folds normalise alike.
            return None
        if (key := (under_heads, blocks)) not in self._frozen:
            model = self.empty_classifier(frozen=under_heads)
            build = factory.head if under_heads else factory.network
            model.members.extend(build(0, member) for member in range(factory.start.members))
            cut = self.cut(blocks) if blocks else None
            self._frozen[key] = FrozenBackbone.of(model.place(self.hardware.device), cut)
        return self._frozen[key]

    def cut(self, blocks: int) -> Cut:
        """Where the start is cut, so that its last `blocks` learn."""
        if not self.factory.pretrained or self.factory.start.members > 1:
            raise InputError(
                f"blocks={blocks} keeps the rest of one trained network as it is. Add "
                "--pretrained, with a --model that is not an ensemble, or drop blocks."
            )
        if blocks not in self._cuts:
            model = self.empty_classifier()
            network = model.laid_out(self.factory.network(0, 0), model.device)
            example = model.network_inputs(self.factory.geometry.blank(1).to(model.device))
            self._cuts[blocks] = Cut.of(network, example, blocks)
        return self._cuts[blocks]

    def front(self, blocks: int) -> Callable[[Tensor], Tensor]:
        """From images to the input of the last `blocks`, past the cache."""
        if backbone := self.frozen_backbone(blocks=blocks):
            return backbone.extractor.network
        model, cut = self.empty_classifier(), self.cut(blocks)
        model.trunk = cut.front(model.laid_out(self.factory.network(0, 0), model.device))
        return model.network_inputs

    @property
    def _usual_recipe(self) -> Recipe:
        """Cached activations are neither moved nor mirrored."""
        return replace(self.blocks_recipe, shift=0, flip=False) if self.blocks else self.recipe

    def describe(self) -> dict[str, Any]:
        """The `setup` of `results.json`."""
        geometry = self.factory.geometry
        splits = {name: len(part) for name, part in vars(self.splits).items() if part is not None}
        return {
            "data": self.origin,
            "alteration": self.alteration,
            "model": self.factory.start.name,
            "pretrained": self.factory.pretrained,
            "channels": geometry.channels,
            "height": geometry.height,
            "width": geometry.width,
            "device": self.hardware.device.type,
            "precision": self.hardware.precision,
            "recipe": asdict(self._usual_recipe),
            "blocks": self.blocks,
            "splits": splits,
            "folds": self.folds and self.folds.count,
        }

    def settings(self) -> dict[str, Any]:
        """What must be the same for two runs to compare, apart from the images."""
        described = self.describe()
        del described["data"], described["alteration"], described["splits"], described["recipe"]
        geometry = self.factory.geometry
        described |= {
            "--fit": geometry.fitting,
            "--pixel-range": geometry.pixel_range and typed(geometry.pixel_range),
            "--bands": geometry.bands and typed(geometry.bands),
            "--near-copies": self.copies.near,
        }
        rates = {"the lr of frozen heads": self.head_lr, "the lr of blocks": self.blocks_recipe.lr}
        return described | asdict(self.recipe) | rates | vars(self.target)

    def fingerprints(self) -> dict[str, str]:
        return {
            "network": self.factory.fingerprint(),
            "training data": self.splits.train.fingerprint(),
            "validation data": self.splits.validation.fingerprint(),
        }

    def announce(self, progress: Progress, *, takes_steps: bool, with_data: bool = True) -> None:
        """A probe takes no steps, and so has no recipe."""
        described, recipe = self.describe(), self._usual_recipe
        splits = ", ".join(f"{count:,} {name}" for name, count in described["splits"].items())
        where = f" in each of {self.folds.count} folds" if self.folds else ""
        learning = f"{counted(self.blocks, 'last block')}, " if self.blocks else ""
        if with_data:
            progress.note(f"Data:   {len(self.factory.classes)} classes; images{where}: {splits}")
        progress.note(
            f"Model:  {described['model']}, "
            f"{'pretrained' if described['pretrained'] else 'from scratch'}, "
            f"{described['height']} × {described['width']} px in "
            f"{'grey' if described['channels'] == 1 else 'colour'}, "
            f"on {self.hardware.device} in {described['precision']}"
        )
        if takes_steps:
            progress.note(
                f"Recipe: {learning}epochs {recipe.epochs}, batch size {recipe.batch_size}, "
                f"{recipe.optimizer} with lr {recipe.lr:g}, "
                f"{'with' if recipe.flip else 'no'} mirroring"
            )
        if pixels := describe_pixels(self.factory.geometry):
            progress.note(pixels)


def prepare(
    parts: Mapping[str, Source],
    options: TrainingOptions,
    progress: Progress,
    reported: Mapping[str, Source] | None = None,
    recipe_changes: Mapping[str, Any] | None = None,
    folds: int | Literal["auto"] | None = None,
    target: Target = _NO_TARGET,
    *,
    begun_with: Mapping[str, Any] | None = None,
    found: Mapping[str, Tensor] | None = None,
    specs: Sequence[Spec] = (),
) -> FitContext:
    """Read the data, split it, and settle every choice. The quick checks come first.

    Args:
        parts: The data's own splits.
        reported: The sets that a study was given; None where nothing is measured.
        folds: "auto" makes them for few images that have no test set.
        begun_with: The settings of the work that this goes on with.
        found: The copies that another context found in the same data.
        specs: The methods that were asked for.
    """
    hardware = Hardware.choose(options.device, options.precision, options.compile)
    source = parts["train"]
    if not found:
        progress.note(f"Classes: {source.describe_classes()}")
    sources = {**parts, **(reported or {})}
    if reported is None:
        sources.pop(TEST, None)
    for each in sources.values():
        each.check_classes(source.classes)
    if reported is not None:
        tested = len(sources[TEST]) if TEST in sources else len(source) // 5
        check_scorable(tested, len(source.classes), "The test set")
    check_scorable(validation_size(parts), len(source.classes), "The validation set")
    if isinstance(folds, int) and TEST in sources:
        raise InputError("--folds tests on the training images, and here is a test set. Drop one.")

    shape = source.typical_shape()
    if bands := options.given_bands:
        shape = len(bands), *shape[1:]
    start = defaults.choose_start(options, shape, hardware.device)
    if explanation := defaults.explain_start(options, start):
        progress.note(explanation)
    blocks = defaults.choose_blocks(
        options,
        start,
        shape,
        hardware.device,
        needs_images=any(spec.needs_images for spec in specs),
        is_study=reported is not None,
        begun_with=begun_with,
    )
    options = replace(options, blocks=blocks)
    geometry = defaults.choose_geometry(options, start, shape, hardware.device)
    geometry = geometry if options.fit else source.uncut(geometry)
    geometry = with_range(options.applied_to(geometry), source)
    alteration = parse_alteration(options.alter)
    if alteration and alteration.needs_colour:
        geometry = replace(geometry, channels=3)
    prompts = tuple(options.prompt) if options.prompt else None
    factory = ModelFactory(start, geometry, source.classes, prompts, options.describe)
    network = factory.checked_network()

    images = read_sets(sources, geometry, source.classes, progress, options.skip_bad)
    near_copies = options.near_copies
    if near_copies is None:
        near_copies = not source.is_published  # Those keep the splits that others report on.
    published = {name for name, own in sources.items() if own.is_published}
    copies = Copies(
        near_copies, published, reported is not None, start, progress, dict(found or {})
    )
    images = {name: copies.cleaned(name, part) for name, part in images.items()}
    require_every_class(images["train"], "Leaving out bad images")
    for group in options.hold_out:
        if SHIFT + group in images:
            raise InputError(f"--hold-out {group}: another shifted set has that name. Rename it.")
        own_splits = {name: part for name, part in images.items() if "/" not in name}
        kept, images[SHIFT + group] = hold_out(own_splits, group)
        images = kept | {name: part for name, part in images.items() if name not in own_splits}
    splits, measured, dealt = split(
        images, options.limit, alteration, copies, hold_out_test=reported is not None, folds=folds
    )
    for own in map(dealt.splits, range(dealt.count)) if dealt else [splits]:
        seen = exactly_among(start.stored.seen if start.stored else (), own.calibration.images)
        target.check_images(own.calibration, seen)
    recipe = defaults.choose_recipe(
        options,
        network,
        geometry,
        name=start.architecture.name,
        pretrained=start.pretrained,
        images=len(splits.train),
        colour=shape[0] == 3,
        device=hardware.device,
    )
    if recipe.flip:
        recipe = replace(recipe, flip=may_mirror(images["train"], is_asked_for=bool(options.flip)))
    return FitContext(
        origin=source.origin,
        factory=factory,
        preprocessing=_preprocessing(factory, splits),
        recipe=replace(recipe, **recipe_changes or {}),
        hardware=hardware,
        splits=splits,
        reported=measured,
        head_lr=options.lr or defaults.HEAD_LR,
        blocks=blocks,
        blocks_recipe=replace(defaults.for_last_blocks(recipe, options), **recipe_changes or {}),
        alteration=options.alter,
        copies=copies,
        target=target,
        folds=dealt,
    )


def _preprocessing(factory: ModelFactory, splits: Splits) -> Preprocessing:
    if factory.published:
        return replace(factory.published, geometry=factory.geometry)
    return Preprocessing(factory.geometry, *channel_statistics(splits.train.images))


def read_sets(
    sources: Mapping[str, Source],
    geometry: Geometry,
    classes: Sequence[str],
    progress: Progress,
    skip_bad: bool = False,
) -> dict[str, ImageSet]:
    images = {}
    for name, source in sources.items():
        with progress.task(f"Reading {source.origin}", len(source)) as advance:
            images[name] = source.read(geometry, classes, advance, skip_bad=skip_bad)
    return images
