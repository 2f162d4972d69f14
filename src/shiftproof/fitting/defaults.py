"""The model, image size and recipe that suit the data and the device, where none is given."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from shiftproof.core.errors import InputError
from shiftproof.data.geometry import Geometry
from shiftproof.fitting.options import TrainingOptions
from shiftproof.models.start import Start
from shiftproof.training.recipe import Recipe

Shape = tuple[int, int, int]
"""(channels, height, width) of a typical image in the data."""

HEAD_LR = 1e-3  # New heads on a frozen network need more than a fine-tuning rate.

BEST = "hf:facebook/dinov2-small"  # See the PACS figures in docs/methods/merging.md.
FOLDS = 5
QUICK_IMAGES = 1000  # How many test images the quick corruptions change.
FEW_IMAGES = 1000  # Below this, one test set would be too small to tell methods apart.

_SMALL, _PHOTO, _SIDE_ON_A_CPU = 64, 96, 112  # px
_FINE_TUNING_EPOCHS = 3
_BLOCKS_ON_A_CPU, _BLOCKS_IN_A_STUDY = 2, 1  # A study fine-tunes about a dozen times.
# `scripts/tune_fine_tuning.py` chose these at batch 16. WiSE-FT's own code has 3e-5 at batch 512.
_BLOCKS_LR, _WHOLE_LR, _PAPERS_LR, _CLIP = 3e-5, 1e-5, 3e-5, 1.0
_CIFAR_IMAGES = 45_000  # The recipe is tuned at this size, and scaled from it.
_CIFAR_EPOCHS, _MUON_EPOCHS = 10, 12
_FOR_MUON = ("quick-cnn", "wide-cnn")  # Batch norm follows each of their convolutions.


def choose_start(options: TrainingOptions, shape: Shape, device: torch.device) -> Start:
    if options.model is not None:
        return Start.of(options.model, options.pretrained, options.build)
    are_photos = min(shape[1:]) >= _PHOTO
    if options.pretrained or (options.pretrained is None and are_photos):
        try:
            return Start.of(BEST, True)
        except InputError as error:
            raise InputError(f"{error} --no-pretrained trains from scratch instead.") from error
    if device.type == "cpu":
        return Start.of("quick-cnn", False)
    is_small = (options.size or max(shape[1:])) <= _SMALL
    return Start.of("cifar-resnet18" if is_small else "resnet18", False)


def choose_blocks(
    options: TrainingOptions,
    start: Start,
    shape: Shape,
    device: torch.device,
    *,
    needs_images: bool,
    is_study: bool,
    begun_with: Mapping[str, Any] | None,
) -> int | None:
    """A CPU cannot afford all of a network at its own size, and a smaller size costs accuracy.

    If one method `needs_images`, all train the whole network, so that they compare.
    """
    if options.blocks or options.model is not None or options.size:
        return options.blocks
    if begun_with:
        return begun_with.get("blocks")
    is_dear = start.pretrained and device.type == "cpu" and min(shape[1:]) >= _PHOTO
    if needs_images or not is_dear:
        return None
    return _BLOCKS_IN_A_STUDY if is_study else _BLOCKS_ON_A_CPU


def explain_start(options: TrainingOptions, start: Start) -> str | None:
    """What a user who named no model should know of a pretrained one."""
    if options.model is not None or not start.pretrained:
        return None
    text = f"Training starts from the pretrained {start.name}."
    if options.pretrained is None:
        text += " It suits images of this size; --no-pretrained starts from scratch."
    return text


def choose_geometry(
    options: TrainingOptions, start: Start, shape: Shape, device: torch.device
) -> Geometry:
    channels, height, width = shape
    architecture = start.architecture
    if known := start.preprocessing():
        geometry = known.geometry
        if options.model is None and device.type == "cpu" and not options.blocks:
            geometry = replace(geometry, height=_SIDE_ON_A_CPU, width=_SIDE_ON_A_CPU)
    elif architecture.has_fixed_size:
        published = architecture.published_preprocessing().geometry
        geometry = Geometry(channels, published.height, published.width)
    else:
        largest = _SMALL if architecture.source == "shiftproof" else 224
        scale = min(1, largest / math.sqrt(height * width))
        geometry = Geometry(channels, max(1, round(height * scale)), max(1, round(width * scale)))
    if options.size is None:
        return geometry
    return replace(geometry, height=options.size, width=options.size)


def choose_recipe(
    options: TrainingOptions,
    network: nn.Module,
    geometry: Geometry,
    *,
    name: str,
    pretrained: bool,
    images: int,
    colour: bool,
    device: torch.device,
) -> Recipe:
    side = min(geometry.height, geometry.width)
    batch_size = options.batch_size or _batch_size(images, side, pretrained, device)
    # SGD's large steps need batch norm; transformers and plain stacks train better with AdamW.
    has_batch_norm = any(isinstance(module, nn.BatchNorm2d) for module in network.modules())
    use_sgd = has_batch_norm and not pretrained
    if use_sgd:
        lr = 0.2 * min(batch_size, 256) / 128
    elif pretrained:
        tuned = min(_WHOLE_LR * math.sqrt(batch_size / 16), _PAPERS_LR)
        lr = 1e-4 if has_batch_norm else tuned
    else:
        lr = 1e-3
    weight_decay = 1e-3 if use_sgd else 0.05
    recipe = Recipe(
        optimizer="sgd" if use_sgd else "adamw",
        epochs=options.epochs or _epochs(images, pretrained, device),
        batch_size=batch_size,
        lr=options.lr or lr,
        weight_decay=weight_decay if options.weight_decay is None else options.weight_decay,
        shift=round(side / 16),
        # Grey images are often digits, letters or X-rays, whose mirror image means something else.
        flip=colour if options.flip is None else options.flip,
        # Those of a few small batches are not the ones that the first head was fitted under.
        keeps_statistics=pretrained and has_batch_norm and images < FEW_IMAGES,
        clip=_CLIP if pretrained else None,
    )
    if pretrained or name not in _FOR_MUON:
        return recipe
    return replace(
        recipe,
        optimizer="muon",
        epochs=options.epochs or round(_MUON_EPOCHS / _CIFAR_EPOCHS * recipe.epochs),
        lr=options.lr or 0.2 * math.sqrt(batch_size / 128),
        schedule="early-peak",
        alternates=True,
    )


def for_last_blocks(recipe: Recipe, options: TrainingOptions) -> Recipe:
    return replace(recipe, lr=options.lr or _BLOCKS_LR, clip=_CLIP, schedule="early-peak")


def images_to_corrupt(pretrained: bool, device: torch.device) -> int:
    """Each makes 45 copies, and a pretrained network reads only tens a second on a CPU."""
    return 50 if pretrained and device.type == "cpu" else QUICK_IMAGES


def _batch_size(images: int, side: int, pretrained: bool, device: torch.device) -> int:
    if pretrained and images < FEW_IMAGES:
        return 16  # Few epochs of few images must still make enough steps.
    by_data = 128 if images >= 10_000 else 64 if images >= 2_000 else 32
    by_memory = 128 if side <= _SMALL else 32 if device.type == "cpu" else 64
    return min(by_data, by_memory)


def _epochs(images: int, pretrained: bool, device: torch.device) -> int:
    longer = 1 if device.type == "cpu" else 3
    if pretrained:
        return _FINE_TUNING_EPOCHS * longer
    # A small set needs more epochs to get enough steps.
    scale = min(max(math.sqrt(_CIFAR_IMAGES / images), 1), 3)
    return round(_CIFAR_EPOCHS * scale * longer)
