"""Each pixel is read from another place, and is black if that lies outside."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof.corruptions.bar.plane import coordinates, each, side
from shiftproof.corruptions.draws import Draws
from shiftproof.corruptions.filters import gaussian

_ROTATIONS = 21


def _read(images: Tensor, rows: Tensor, columns: Tensor, mode: str = "bilinear") -> Tensor:
    count, _, height, width = images.shape
    places = (2 * columns + 1) / width - 1, (2 * rows + 1) / height - 1
    grid = torch.stack([axis.expand(count, 1, height, width)[:, 0] for axis in places], dim=3)
    return F.grid_sample(images, grid, mode, "zeros", align_corners=False)


def _turned(down: Tensor, across: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    return down * angle.cos() + across * angle.sin(), across * angle.cos() - down * angle.sin()


def circular_motion_blur(images: Tensor, draws: Draws, t: float) -> Tensor:
    rows, columns = coordinates(images)
    middle, centre = rows.mean(), columns.mean()
    steps = torch.linspace(-1, 1, _ROTATIONS, device="cpu")
    total = torch.zeros_like(images)
    for step, weight in zip(steps, (-2 * steps**2).softmax(dim=0), strict=True):
        down, across = _turned(rows - middle, columns - centre, math.radians(15 * t) * step)
        total += weight * _read(images, middle + down, centre + across, "bicubic")
    return total


def pinch_and_twirl(images: Tensor, draws: Draws, t: float) -> Tensor:
    rows, columns = coordinates(images)
    heights, widths = (max(1, size // 3) for size in images.shape[2:])
    row, column = (rows // heights).clamp(max=2), (columns // widths).clamp(max=2)
    down = (rows - (row + 0.5) * heights + 0.5) / (heights / 2)
    across = (columns - (column + 0.5) * widths + 0.5) / (widths / 2)
    radius = torch.hypot(down, across).clamp(1e-6, 1)
    signs = 2 * draws.integers((len(images), 1, 3, 3), 0, 2) - 1
    angle = signs[:, :, row.long(), column.long()] * math.pi / 2 * t * (1 - radius) ** 2
    scale = torch.sin(math.pi / 2 * radius) ** -(0.1 + 0.4 * t)
    new_down, new_across = _turned(scale * down, scale * across, angle)
    moves = (new_down - down) * heights / 2, (new_across - across) * widths / 2
    return _read(images, rows + moves[0], columns + moves[1])


def ripple(images: Tensor, draws: Draws, t: float) -> Tensor:
    def rippled(axis: Tensor) -> Tensor:
        wavelength = side(images) * each(images, draws, 0.1, 0.3)
        phase = 2 * math.pi * (axis / wavelength + each(images, draws, 0, 1))
        return axis + 0.025 * t * side(images) * phase.sin()

    rows, columns = map(rippled, coordinates(images))
    return _read(images, rows, columns)


def chromatic_aberration(images: Tensor, draws: Draws, t: float) -> Tensor:
    zooms = 1 + t / 4 * draws.uniform((len(images), 3, 1, 1), 0, 1).argsort(dim=1)

    def spline(length: int) -> Tensor:
        """(N, 3, length, length): a cubic B-spline's weights, which blur even with no zoom."""
        pixels = torch.arange(length, dtype=torch.float32, device="cpu") - (length - 1) / 2
        away = (pixels[:, None] / zooms - pixels).abs()
        weights = (2 - away).clamp_min(0) ** 3 - 4 * (1 - away).clamp_min(0) ** 3
        return weights / weights.sum(dim=3, keepdim=True)

    return spline(images.shape[2]) @ images @ spline(images.shape[3]).mT


def caustic_refraction(images: Tensor, draws: Draws, t: float) -> Tensor:
    rows, columns = coordinates(images)
    surface = F.pad(gaussian(_caustics(images, draws), 1), [1] * 4)
    down = surface[..., 2:, 1:-1] - surface[..., :-2, 1:-1]
    across = surface[..., 1:-1, 2:] - surface[..., 1:-1, :-2]
    slope = torch.hypot(down, across)
    tilt = slope.atan()
    distance = 0.5 * t * side(images) * torch.sin(tilt - torch.asin(tilt.sin() / 4))
    step = torch.where(tilt.cos() < 0.999, distance / slope, 0)
    return _read(images, rows + step * down, columns + step * across) + 510 * t * (down - across)


def _caustics(images: Tensor, draws: Draws) -> Tensor:
    time, zoom = each(images, draws, 0.5, 2), side(images) * each(images, draws, 0.75, 1.25)
    p0, p1 = (2 * math.pi * (axis / zoom).frac() - 250 for axis in coordinates(images))
    q0, q1, light = p0, p1, torch.ones(())
    for n in range(1, 6):
        tau = time * (1 - 3.5 / n)
        q0, q1 = p0 + (tau - q0).cos() + (tau + q1).sin(), p1 + (tau - q1).sin() + (tau + q0).cos()
        light = light + 200 / torch.hypot(p0 / (q0 + tau).sin(), p1 / (q1 + tau).cos())
    return ((1.17 - (light / 5) ** 1.4) ** 8).clamp(max=1)
