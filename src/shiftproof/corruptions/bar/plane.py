"""Coordinates and draws in the shape (N, 1, H, W), or what broadcasts to it."""

import torch
from torch import Tensor

from shiftproof.corruptions.draws import Draws


def coordinates(images: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel's row (H, 1) and column (W,)."""
    height, width = images.shape[2:]
    steps = torch.arange(max(height, width), dtype=torch.float32, device="cpu")
    return steps[:height, None], steps[:width]


def side(images: Tensor) -> int:
    return min(images.shape[2:])


def each(images: Tensor, draws: Draws, low: float, high: float) -> Tensor:
    """One uniform draw for each image."""
    return draws.uniform((len(images), 1, 1, 1), low, high)


def around(images: Tensor, draws: Draws, low: float = 0, high: float = 1) -> tuple[Tensor, Tensor]:
    """Each pixel's offset, down and across, from a random point in this part of each side."""
    down, across = (
        axis - size * each(images, draws, low, high)
        for axis, size in zip(coordinates(images), images.shape[2:], strict=True)
    )
    return down, across
