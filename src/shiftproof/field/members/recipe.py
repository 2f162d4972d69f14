"""How the trained member trains: briefly, on strongly changed images."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shiftproof.core.progress import Advance
from shiftproof.core.seeds import generator, global_seed
from shiftproof.core.transfer import send
from shiftproof.models.backbone import Backbone
from shiftproof.models.heads import last_layer
from shiftproof.training.hardware import Hardware

BATCH = 24
_RATE_WITH_BATCH_NORM, _RATE, _HEAD_RATE, _DECAY, _SMOOTHING = 1e-3, 1e-4, 3e-3, 0.05, 0.1
_WARM_UP = 0.2
_FIELD_STRENGTH = 0.4

Backward = Callable[[nn.Module, Tensor, Tensor], object]
"""Leaves the gradient for a network, its inputs, and their targets (N, K)."""


@dataclass(frozen=True, eq=False)
class Lesson:
    """uint8 `images` at the network's size, their `targets` (N, K), and how often to draw each."""

    images: Tensor
    targets: Tensor
    weights: Tensor
    is_of_the_field: Tensor

    @classmethod
    def of(cls, images: Tensor, labels: Tensor, classes: int, *, in_field: bool) -> "Lesson":
        """The field's rare classes are raised only half way, since each may be a single image."""
        counts = labels.bincount(minlength=classes)[labels].float()
        weights = (counts + 1).rsqrt() if in_field else 1 / counts
        marks = torch.full((len(labels),), in_field)
        return cls(images, F.one_hot(labels, classes).float(), weights / weights.sum(), marks)

    def __add__(self, other: "Lesson") -> "Lesson":
        """Each fills half of a batch."""
        return Lesson(*map(torch.cat, zip(vars(self).values(), vars(other).values(), strict=True)))


def loss_of(network: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(network(inputs).float(), targets, label_smoothing=_SMOOTHING)


def train(
    backbone: Backbone,
    lesson: Lesson,
    steps: int,
    hardware: Hardware,
    *,
    seed: int = 0,
    rate: float = 1.0,
    advance: Advance = lambda steps: None,
    backward: Backward | None = None,
) -> None:
    """In place. `backward` lets a research method take the plain gradient's place."""
    network, device = backbone.network.requires_grad_(), hardware.device
    example = backbone.preprocessing.geometry.blank(1).to(device)
    head = set(last_layer(network, example)[0].parameters())
    has_batch_norm = any(isinstance(each, nn.BatchNorm2d) for each in network.modules())
    rates = _RATE_WITH_BATCH_NORM if has_batch_norm else _RATE, _HEAD_RATE
    groups = [{"params": [x for x in network.parameters() if (x in head) == own]} for own in (0, 1)]
    optimizer = torch.optim.AdamW(groups, weight_decay=_DECAY, fused=device.type in ("cpu", "cuda"))
    layout = torch.contiguous_format if device.type == "mps" else torch.channels_last
    draws = generator(seed, "trained member")
    network.train()
    with global_seed(seed, device):
        for step in range(steps):
            share = rate * float(np.interp((step + 0.5) / steps, (0, _WARM_UP, 1), (0, 1, 0)))
            for group, own in zip(optimizer.param_groups, rates, strict=True):
                group["lr"] = share * own
            rows = torch.multinomial(lesson.weights, BATCH, replacement=True, generator=draws)
            images = changed(lesson.images[rows] / 255, lesson.is_of_the_field[rows], draws)
            inputs = backbone.normalise(send(images, device)).contiguous(memory_format=layout)
            targets = send(lesson.targets[rows], device)
            optimizer.zero_grad()
            if backward:
                backward(network, inputs, targets)
            else:
                with torch.autocast(device.type, torch.bfloat16, hardware.precision == "bfloat16"):
                    loss = loss_of(network, inputs, targets)
                loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimizer.step()
            advance(1)
    network.eval().requires_grad_(False).zero_grad()


def changed(images: Tensor, is_of_the_field: Tensor, draws: torch.Generator) -> Tensor:
    """Moved, recoloured, greyed, inverted and blurred, but never mirrored: a 2 would become a 5.

    The field's own images are only moved and mildly recoloured, since their look is the right one.
    """
    count, channels = images.shape[:2]
    is_training = ~is_of_the_field.view(-1, 1, 1, 1)

    def around_zero(*shape: int) -> Tensor:
        return 2 * torch.rand(count, *shape, generator=draws) - 1

    def sometimes(chance: float, other: Tensor) -> Tensor:
        is_drawn = torch.rand(count, 1, 1, 1, generator=draws) < chance
        return other.where(is_drawn & is_training, images)

    across, down = (0.9 * (0.15 * around_zero(1) + 0.08 * around_zero(2)).exp()).T
    turn, (shear, right, up) = 0.14 * around_zero(), 0.1 * around_zero(3).T
    rows = [across * turn.cos(), shear - turn.sin(), right, turn.sin(), down * turn.cos(), up]
    grid = F.affine_grid(torch.stack(rows, dim=1).view(-1, 2, 3), list(images.shape), False)
    images = F.grid_sample(images, grid, padding_mode="border", align_corners=False)

    strength, grey = torch.where(is_training, 1, _FIELD_STRENGTH), images.mean(dim=1, keepdim=True)
    images = grey + (images - grey) * (0.6 * strength * around_zero(1, 1, 1)).exp()
    images = sometimes(0.25, grey) * (0.2 * strength * around_zero(channels, 1, 1)).exp()
    mean, contrast = images.mean(dim=(1, 2, 3), keepdim=True), 0.7 * strength * around_zero(1, 1, 1)
    images = (
        (images - mean) * contrast.exp() + mean + 0.2 * strength * around_zero(1, 1, 1)
    ).clamp(0, 1)
    images = sometimes(0.25, 1 - images)
    return sometimes(0.3, F.avg_pool2d(images, 3, 1, 1, count_include_pad=False))
