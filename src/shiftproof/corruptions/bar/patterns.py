"""Noise and waves laid over the image."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from shiftproof.corruptions.bar.plane import around, coordinates, each, side
from shiftproof.corruptions.draws import Draws

_PERLIN_CELLS = 7
_OCTAVES = (1, 2, 4, 8, 16)


def blue_noise_sample(images: Tensor, draws: Draws, t: float) -> Tensor:
    return images * (_field(images, draws, 1, lambda radius: radius) > 3 * t - 2.5)


def brownish_noise(images: Tensor, draws: Draws, t: float) -> Tensor:
    return images + 64 * t * _field(images, draws, 3, lambda radius: 1 / (radius**2 + 1))


def _field(
    images: Tensor, draws: Draws, channels: int, amplitude: Callable[[Tensor], Tensor]
) -> Tensor:
    """Random phases, with an amplitude for each frequency in cycles an image, at unit spread."""
    height, width = images.shape[2:]
    down, across = (torch.fft.fftfreq(n, 1 / n, device="cpu") for n in (height, width))
    phases = draws.uniform((len(images), channels, height, width), 0, 2 * math.pi)
    sizes = amplitude(torch.hypot(down[:, None], across)).float().expand_as(phases)
    field = torch.fft.ifft2(torch.polar(sizes, phases)).real
    spread = field.std(dim=(2, 3), keepdim=True, correction=0)
    return torch.where(spread > 0, field / spread, 0)


def concentric_sine_waves(images: Tensor, draws: Draws, t: float) -> Tensor:
    down, across = around(images, draws)
    frequency = each(images, draws, 0, 10)
    amplitude, width = (each(images, draws, 0, side(images) / 10) for _ in range(2))
    radius = torch.hypot(down, across) + amplitude * torch.sin(frequency * down.atan2(across))
    return images + 128 * t * ((radius / width) % 1 - 0.5)


def perlin_noise(images: Tensor, draws: Draws, t: float) -> Tensor:
    period = _PERLIN_CELLS * _OCTAVES[-1] + 1
    angles = draws.uniform((len(images), period, period), 0, 2 * math.pi)
    slopes = angles.sin(), angles.cos()

    def noise(rows: Tensor, columns: Tensor) -> Tensor:
        total = torch.zeros(())
        for row in (rows.floor(), rows.floor() + 1):
            for column in (columns.floor(), columns.floor() + 1):
                down, across = rows - row, columns - column
                first, second = (s[:, row.long() % period, column.long() % period] for s in slopes)
                total = total + _fade(down) * _fade(across) * (first * down + second * across)
        return 1.5 * total[:, None]

    rows, columns = (axis * _PERLIN_CELLS / side(images) for axis in coordinates(images))
    turbulence = sum(noise(f * rows, f * columns).abs() / f for f in _OCTAVES)
    assert isinstance(turbulence, Tensor)
    return images.lerp(255 * (0.5 + 0.5 * turbulence).clamp(max=1), t / 2)


def _fade(offset: Tensor) -> Tensor:
    nearness = 1 - offset.abs()
    return nearness**2 * (3 - 2 * nearness)


def plasma_noise(images: Tensor, draws: Draws, t: float) -> Tensor:
    time, detail = each(images, draws, 0, 6 * math.pi), each(images, draws, 0.5, 1)
    zoom, rounds = side(images) * each(images, draws, 0.075, 0.2), each(images, draws, 4, 7).floor()
    y, x = (axis / zoom for axis in coordinates(images))
    for k in range(6):
        size, phase = (k < rounds) / (2.25 - detail) ** k, time / 1.15**k
        u, v = size * torch.cos(1.93**k * y + phase), size * torch.sin(1.93**k * x + phase)
        x, y = x + u - 0.3 * v, y + v + 0.3 * u
    colours = torch.cat([x - time, (x + y + time.sin()) / 2, y + time], dim=1).sin()
    return (1 - 64 * t / 255) * images + 64 * t * colours


def single_frequency_greyscale(images: Tensor, draws: Draws, t: float) -> Tensor:
    rows, columns = coordinates(images)
    major = each(images, draws, -math.pi, math.pi)
    minor, swap = major.abs() * each(images, draws, -1, 1), each(images, draws, 0, 1) < 0.5
    phase = torch.where(swap, major * rows + minor * columns, major * columns + minor * rows)
    return images + 196 * t * torch.sin(phase + each(images, draws, 0, 2 * math.pi))
