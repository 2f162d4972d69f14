"""CutMix (Yun et al. 2019)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.methods.base import Method, Parts, RunContext
from shiftproof.methods.blending import Blending, blend_targets, draw_share, partners

__all__ = ["cutmix"]


def cutmix(
    images: Tensor, targets: Tensor, *, alpha: float = 1.0, generator: torch.Generator | None = None
) -> tuple[Tensor, Tensor]:
    """Paste one box from each image's neighbour in the batch, and blend the targets by area.

    The box covers 1 − λ of the image for one λ ~ Beta(α, α), less what falls over the edge.

    Args:
        images: (N, C, H, W), in shuffled order.
        targets: (N, K) probabilities.
    """
    side = math.sqrt(1 - draw_share(alpha, generator))
    height, width = images.shape[-2:]
    box = (..., _span(height, side, generator), _span(width, side, generator))
    mixed = images.clone()
    mixed[box] = partners(images[box])
    return mixed, blend_targets(targets, 1 - images[box].numel() / images.numel())


def _span(length: int, share: float, generator: torch.Generator | None) -> slice:
    centre = int(torch.randint(length, (), generator=generator))
    half = int(length * share / 2)
    return slice(max(centre - half, 0), centre + half)


@dataclass(frozen=True, kw_only=True)
class CutMix(Method):
    name = "cutmix"
    summary = "Pastes a patch of one training image onto another, and blends their labels."

    alpha: float = 1.0

    def __post_init__(self) -> None:
        self.require("alpha", 0 < self.alpha < math.inf, "above 0 and finite")

    def needs_images(self) -> bool:
        return True

    def parts(self, run: RunContext) -> Parts:
        if run.frozen:
            raise InputError("cutmix needs images, and frozen=true trains on features. Use mixup.")
        return Parts(transforms=[Blending(cutmix, self.alpha, self.name)])
