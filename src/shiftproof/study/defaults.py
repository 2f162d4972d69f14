"""The model, image size and recipe that suit the data and the device, where none is given."""

import math
from dataclasses import replace

import torch
from torch import nn

from shiftproof.core.errors import InputError
from shiftproof.data.geometry import Geometry
from shiftproof.models.architectures import Architecture
from shiftproof.study.settings import TrainingOptions
from shiftproof.training.recipe import Recipe

Shape = tuple[int, int, int]
"""(channels, height, width) of a typical image in the data."""

HEAD_LR = 1e-3  # New heads on a frozen network need more than a fine-tuning rate.

_SMALL = 64  # px
_CIFAR_IMAGES = 45_000  # The recipe is tuned at this size, and scaled from it.
_CIFAR_EPOCHS = 10


def choose_architecture(
    options: TrainingOptions, shape: Shape, device: torch.device
) -> Architecture:
    if options.model is not None:
        model = options.model
    elif options.pretrained:
        model = "resnet18.a1_in1k"
    elif device.type == "cpu":
        model = "small-cnn"
    else:
        model = "cifar-resnet18" if (options.size or max(shape[1:])) <= _SMALL else "resnet18"
    architecture = Architecture.of(model)
    if options.pretrained and architecture.source == "shiftproof":
        raise InputError(
            f"{architecture.name} has no pretrained weights. Drop --pretrained, or give a timm "
            "name such as resnet18.a1_in1k."
        )
    return architecture


def choose_geometry(options: TrainingOptions, architecture: Architecture, shape: Shape) -> Geometry:
    channels, height, width = shape
    if options.pretrained:
        geometry = architecture.published_preprocessing().geometry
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
    images: int,
    colour: bool,
    device: torch.device,
) -> Recipe:
    side = min(geometry.height, geometry.width)
    batch_size = options.batch_size or _batch_size(images, side, device)
    # SGD's large steps need batch norm; transformers and plain stacks train better with AdamW.
    has_batch_norm = any(isinstance(module, nn.BatchNorm2d) for module in network.modules())
    use_sgd = has_batch_norm and not options.pretrained
    if use_sgd:
        lr = 0.2 * min(batch_size, 256) / 128
    elif options.pretrained:
        lr = 5e-4 if has_batch_norm else 5e-5
    else:
        lr = 1e-3
    weight_decay = 1e-3 if use_sgd else 0.05
    return Recipe(
        optimizer="sgd" if use_sgd else "adamw",
        epochs=options.epochs or _epochs(images, options.pretrained, device),
        batch_size=batch_size,
        lr=options.lr or lr,
        weight_decay=weight_decay if options.weight_decay is None else options.weight_decay,
        shift=round(side / 16),
        # Grey images are often digits, letters or X-rays, whose mirror image means something else.
        flip=colour if options.flip is None else options.flip,
    )


def _batch_size(images: int, side: int, device: torch.device) -> int:
    by_data = 128 if images >= 10_000 else 64 if images >= 2_000 else 32
    by_memory = 128 if side <= _SMALL else 32 if device.type == "cpu" else 64
    return min(by_data, by_memory)


def _epochs(images: int, pretrained: bool, device: torch.device) -> int:
    if pretrained:
        return 10
    # A small set needs more epochs to get enough steps.
    scale = min(max(math.sqrt(_CIFAR_IMAGES / images), 1), 3)
    return round(_CIFAR_EPOCHS * scale * (1 if device.type == "cpu" else 3))
