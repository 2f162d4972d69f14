"""Shears, translations and rotations, as matrices that one `warp` applies together.

A matrix (2, 3) takes a pixel (x, y, 1) of the result to its place in the source. Both are in
pixels from the image's centre, with y pointing down. Each builder takes N magnitudes and the
image's height and width, and returns (N, 2, 3).
"""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof.data.augment.tone import to_levels

Interpolation = Literal["nearest", "bilinear"]


def shear_x(slopes: Tensor, height: int, width: int) -> Tensor:
    """The top edge stays in place."""
    return _identity_plus(slopes, [[0, 1, height / 2], [0, 0, 0]])


def shear_y(slopes: Tensor, height: int, width: int) -> Tensor:
    """The left edge stays in place."""
    return _identity_plus(slopes, [[0, 0, 0], [1, 0, width / 2]])


def translate_x(pixels: Tensor, height: int, width: int) -> Tensor:
    """To the right, by whole pixels."""
    return _identity_plus(pixels.trunc(), [[0, 0, -1], [0, 0, 0]])


def translate_y(pixels: Tensor, height: int, width: int) -> Tensor:
    """Downwards, by whole pixels."""
    return _identity_plus(pixels.trunc(), [[0, 0, 0], [0, 0, -1]])


def rotate(degrees: Tensor, height: int, width: int) -> Tensor:
    """Anticlockwise, about the centre."""
    angles = degrees.deg2rad()
    cos, sin, zero = angles.cos(), angles.sin(), torch.zeros_like(angles)
    return torch.stack([cos, -sin, zero, sin, cos, zero], dim=1).view(-1, 2, 3)


def _identity_plus(amounts: Tensor, direction: list[list[float]]) -> Tensor:
    return torch.eye(2, 3) + amounts.view(-1, 1, 1) * torch.tensor(direction)


def warp(images: Tensor, matrices: Tensor, interpolation: Interpolation) -> Tensor:
    """Resample uint8 (N, C, H, W) through (N, 2, 3) matrices. What lies outside is black."""
    height, width = images.shape[2:]
    x = torch.arange(width, device=images.device) - (width - 1) / 2
    y = torch.arange(height, device=images.device)[:, None] - (height - 1) / 2
    # grid_sample puts the image's edges at −1 and 1.
    scaled = torch.stack([matrices[:, 0] * (2 / width), matrices[:, 1] * (2 / height)], dim=1)
    per_x, per_y, offset = scaled[..., None, None].unbind(2)
    # A sum, because a matrix product would lose whole pixels under autocast or TF32.
    grid = (per_x * x + (per_y * y + offset)).permute(0, 2, 3, 1)
    sampled = F.grid_sample(images.float(), grid, mode=interpolation, align_corners=False)
    return to_levels(sampled.round_())
