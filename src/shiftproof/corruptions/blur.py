"""Blurs. Images are on the scale 0..255."""

from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from shiftproof.corruptions.draws import Draws
from shiftproof.corruptions.filters import (
    correlate,
    gaussian,
    gaussian_weights,
    motion,
    quantise,
    zoom,
)


def gaussian_blur(images: Tensor, sigma: float) -> Tensor:
    return gaussian(images, sigma)


def defocus_blur(images: Tensor, radius: float, sigma: float) -> Tensor:
    return correlate(images, _disc(radius, sigma))


@cache
def _disc(radius: float, sigma: float) -> NDArray[np.float64]:
    """A smoothed disc. As published, it sums to 1.01 where it touches the edge of its grid."""
    half = max(8, int(radius))
    rows, columns = np.ogrid[-half : half + 1, -half : half + 1]
    disc = rows**2 + columns**2 <= radius**2
    reach = 2 if radius > 8 else 1
    weights = gaussian_weights(np.arange(-reach, reach + 1), sigma)
    kernel = ndimage.correlate(disc / disc.sum(), np.outer(weights, weights), mode="mirror")
    empty = int(kernel.any(axis=0).argmax())
    return kernel[empty : len(kernel) - empty, empty : len(kernel) - empty].copy()


def motion_blur(images: Tensor, draws: Draws, radius: int, sigma: float) -> Tensor:
    return motion(images, radius, sigma, draws.uniform([len(images)], -45, 45))


def zoom_blur(images: Tensor, count: int, step: float) -> Tensor:
    """The mean of the image and `count` zooms of it, by 1, 1 + step, 1 + 2 step and so on."""
    # As the channels of one channels-last image, all planes are resized in vector steps.
    planes = images.flatten(0, 1)[None].contiguous(memory_format=torch.channels_last)
    total = 2 * planes
    for index in range(1, count):
        total += zoom(planes, 1 + index * step)
    return total.div_(count + 1).contiguous().view(images.shape)


def glass_blur(images: Tensor, draws: Draws, sigma: float, reach: int, passes: int) -> Tensor:
    """Blur, let each inner pixel copy a random neighbour `passes` times, and blur again."""
    count, _, height, width = images.shape
    inner = (count, max(height - 2 * reach, 0), max(width - 2 * reach, 0))
    images = quantise(gaussian(images, sigma))
    for _ in range(passes):
        rows, columns = draws.integers((2, *inner), -reach, reach)
        images = copy_neighbours(images, rows, columns, reach)
    return gaussian(images, sigma)


def copy_neighbours(images: Tensor, rows: Tensor, columns: Tensor, reach: int) -> Tensor:
    """One pass of the glass blur: from the last pixel back, overwrite each with a neighbour.

    Args:
        images: (N, C, H, W).
        rows, columns: (N, H - 2 reach, W - 2 reach) offsets, in -reach .. reach - 1, for the
            pixels from (reach + 1, reach + 1) on.
    """
    count, _, height, width = images.shape
    offsets = rows.new_zeros(count, height, width)
    inner = offsets[:, reach + 1 :, reach + 1 :][:, : rows.shape[1], : rows.shape[2]]
    inner.copy_(columns).add_(rows, alpha=width)
    offsets = offsets.flatten(1)
    pixels = torch.arange(height * width, device="cpu")
    sources = pixels + offsets
    if reach > 1:
        # A later pixel has been overwritten by the time it is read. Follow each chain of such
        # reads to its end, doubling the stride every round.
        ends = pixels + offsets.clamp(min=0)
        while not torch.equal(further := ends.gather(1, ends), ends):
            ends = further
        sources = sources.gather(1, ends)
    planes = images.flatten(2)
    return planes.gather(2, sources[:, None].expand_as(planes)).view(images.shape)
