"""Image operations that several corruptions share. All take float32 (N, C, H, W) on the CPU."""

import math
from functools import lru_cache
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor

# NumPy's names. Left of abc, "edge" puts aa, "reflect" cb and "symmetric" ba.
Border = Literal["edge", "reflect", "symmetric"]

ROUNDING_SLACK = 2e-4
NEGLIGIBLE_WEIGHT = 1e-8
MOST_DIRECT_TAPS = 48  # Above this the FFT is faster.
BAND_PIXELS = 64


def quantise(images: Tensor) -> Tensor:
    """Clip to 0..255 and truncate, keeping the dtype."""
    # Without the slack, float error would turn a blurred flat 255 into 254.
    return (images + ROUNDING_SLACK).clamp_(0, 255).floor_()


def luma(images: Tensor) -> Tensor:
    """(N, 3, H, W) -> (N, 1, H, W), with the weights of ITU-R BT.601."""
    red, green, blue = images.split(1, dim=1)
    return (0.299 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def colour(red: float, green: float, blue: float) -> Tensor:
    """A (3, 1, 1) tensor that broadcasts over images."""
    return torch.tensor([red, green, blue], dtype=torch.float32, device="cpu").view(3, 1, 1)


def pad(images: Tensor, margin: int, border: Border) -> Tensor:
    """Extend every side by `margin`, which may exceed the image's size."""
    if border == "edge":
        return F.pad(images, [margin] * 4, mode="replicate")
    if border == "reflect" and margin < min(images.shape[2:]):
        return F.pad(images, [margin] * 4, mode="reflect")
    margins = ((0, 0), (0, 0), (margin, margin), (margin, margin))
    return torch.from_numpy(np.pad(images.numpy(), margins, mode=border))


def gaussian_weights(offsets: NDArray[np.integer], sigma: float) -> NDArray[np.float64]:
    """exp(-offset² / 2σ²), normalised."""
    weights = np.exp(-0.5 * (offsets / sigma) ** 2)
    return weights / weights.sum()


def gaussian(images: Tensor, sigma: float, *, cut: float = 4, border: Border = "edge") -> Tensor:
    """Filter each channel with a Gaussian that ends at `cut` standard deviations."""
    height, width = images.shape[2:]
    across = _gaussian_bands(width, sigma, cut, border)
    images = torch.cat([images[..., span] @ matrix.T for span, matrix in across], dim=3)
    down = _gaussian_bands(height, sigma, cut, border)
    return torch.cat([matrix @ images[:, :, span] for span, matrix in down], dim=2)


@lru_cache(maxsize=32)
def _gaussian_bands(
    length: int, sigma: float, cut: float, border: Border
) -> list[tuple[slice, Tensor]]:
    """The filter along one axis as matrices, each with the span of pixels that it reads.

    A matrix product beats a convolution here, and bands keep its cost linear in `length`.
    """
    radius = int(cut * sigma + 0.5)
    weights = gaussian_weights(np.arange(-radius, radius + 1), sigma)
    taps = sliding_window_view(np.pad(np.arange(length), radius, mode=border), len(weights))
    bands = []
    for first in range(0, length, BAND_PIXELS):
        sources = taps[first : first + BAND_PIXELS]
        low, high = int(sources.min()), int(sources.max()) + 1
        matrix = np.stack([np.bincount(row - low, weights, high - low) for row in sources])
        bands.append((slice(low, high), torch.from_numpy(matrix).float()))
    return bands


def correlate(images: Tensor, kernel: NDArray[np.float64], border: Border = "reflect") -> Tensor:
    """Correlate each channel with a square kernel of odd side."""
    height, width = images.shape[2:]
    padded = pad(images, len(kernel) // 2, border)
    taps = np.argwhere(np.abs(kernel) > NEGLIGIBLE_WEIGHT).tolist()
    if len(taps) > MOST_DIRECT_TAPS:
        # float64, because a float32 FFT errs by more than the rounding slack.
        shape = [-(-side // 32) * 32 for side in padded.shape[2:]]
        response = torch.fft.rfft2(torch.from_numpy(kernel), shape).conj()
        spectrum = torch.fft.rfft2(padded.double(), shape).mul_(response)
        return torch.fft.irfft2(spectrum, shape)[:, :, :height, :width].float()
    total = torch.zeros_like(images)
    for row, column in taps:
        shifted = padded[:, :, row : row + height, column : column + width]
        total.add_(shifted, alpha=float(kernel[row, column]))
    return total


def zoom(images: Tensor, factor: float) -> Tensor:
    """Enlarge about the centre by `factor` >= 1, bilinearly, and keep the size."""
    height, width = images.shape[2:]
    crop = _centre_crop(images, math.ceil(height / factor), math.ceil(width / factor))
    size = [round(side * factor) for side in crop.shape[2:]]
    enlarged = F.interpolate(crop, size, mode="bilinear", align_corners=True)
    return _centre_crop(enlarged, height, width)


def _centre_crop(images: Tensor, height: int, width: int) -> Tensor:
    top, left = (images.shape[2] - height) // 2, (images.shape[3] - width) // 2
    return images[:, :, top : top + height, left : left + width]


def motion(images: Tensor, radius: int, sigma: float, degrees: Tensor) -> Tensor:
    """ImageMagick's one-sided motion blur, rounded to whole levels. `degrees` is (N,)."""
    steps = np.arange(2 * radius + 1)
    weights = gaussian_weights(steps, sigma)
    steps = steps[weights > NEGLIGIBLE_WEIGHT]
    reach = int(steps[-1])
    angles = np.deg2rad(degrees.double().numpy())
    # Every shift of every image as a view, so that one lookup takes a tap for the whole batch.
    shifts = sliding_window_view(pad(images, reach, "edge").numpy(), images.shape[2:], (2, 3))
    each = np.arange(len(images))
    total = torch.zeros_like(images)
    for step in steps:
        rows = reach + np.ceil(step * np.sin(angles) - 0.5).astype(int)
        columns = reach + np.ceil(step * np.cos(angles) - 0.5).astype(int)
        total.add_(torch.from_numpy(shifts[each, :, rows, columns]), alpha=float(weights[step]))
    return total.round_()
