"""Shapes that cover a part of the image."""

import math

from torch import Tensor

from shiftproof.corruptions.bar.plane import around, each, side
from shiftproof.corruptions.draws import Draws

_GREY = 128
_FEWEST_RAYS, _MOST_RAYS = 50, 199
_BOARD = 32  # Cells. The choice of cells repeats beyond it, which only a long strip reaches.


def checkerboard_cutout(images: Tensor, draws: Draws, t: float) -> Tensor:
    down, across = around(images, draws)
    size, angle = side(images) * each(images, draws, 0.1, 0.25), each(images, draws, 0, 2 * math.pi)
    row = ((down * angle.cos() + across * angle.sin()) / size).floor().long() % _BOARD
    column = ((across * angle.cos() - down * angle.sin()) / size).floor().long() % _BOARD
    chosen = draws.uniform((len(images), _BOARD**2), 0, 1) < t
    covered = _look_up(chosen, row * _BOARD + column) & ((row + column) % 2 == 0)
    return images.masked_fill(covered, _GREY)


def sparkles(images: Tensor, draws: Draws, t: float) -> Tensor:
    for _ in range(5):
        light = _star(draws, *around(images, draws), 0.1 * t * side(images), 1)
        images = images + light * (255 - images)
    return images


def inverse_sparkles(images: Tensor, draws: Draws, t: float) -> Tensor:
    seen = _star(draws, *around(images, draws, 0.25, 0.75), 0.25 * side(images), 1.3 * t)
    return 255 + seen * (images - 255)


def _star(draws: Draws, down: Tensor, across: Tensor, length: float, exponent: float) -> Tensor:
    rays = draws.integers((len(down), 1, 1, 1), _FEWEST_RAYS, _MOST_RAYS + 1)
    lengths = (length * draws.normal((len(down), _MOST_RAYS), 1, 0.25)).clamp_min(1)
    position = (down.atan2(across) / (2 * math.pi) + 0.5) * rays
    ray, between = position.long(), position.frac()
    reach = _look_up(lengths, ray % rays).lerp(_look_up(lengths, (ray + 1) % rays), between)
    falloff = (reach**2 / (down**2 + across**2 + 1e-4)) ** exponent
    return ((1 - (between - 0.5) ** 2) * falloff).clamp(0, 1)


def lines(images: Tensor, draws: Draws, t: float) -> Tensor:
    direction, variety = each(images, draws, 0, 2 * math.pi), each(images, draws, 0.1, 1)
    for _ in range(int(t * side(images))):
        down, across = around(images, draws)
        angle = direction + variety * each(images, draws, -math.pi, math.pi)
        aside = down * angle.cos() - across * angle.sin()
        along = down * angle.sin() + across * angle.cos()
        ink = (1 - aside.abs()).clamp_min(0) * (along.abs() <= side(images))
        images = images + ink * (_GREY - images)
    return images


def _look_up(table: Tensor, index: Tensor) -> Tensor:
    """Each image's own row of `table` (N, T), at `index` (N, 1, H, W)."""
    return table.gather(1, index.flatten(1)).view(index.shape)
