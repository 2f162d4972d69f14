"""What processing and storage do to an image. Images are on the scale 0..255."""

import io
import itertools

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from shiftproof.corruptions.catalogue import constants_column
from shiftproof.corruptions.draws import Draws
from shiftproof.corruptions.filters import colour, gaussian

ELASTIC_UNIT = {32: 32, 64: 64, 224: 244}  # ImageNet-C was made with 244, not 224.
JPEG_TILE = 8192  # Within JPEG's largest side, and Pillow's limit on the pixels of a file.


def contrast(images: Tensor, factor: float) -> Tensor:
    mean = images.mean(dim=(2, 3), keepdim=True, dtype=torch.float64).float()
    return (images - mean).mul_(factor).add_(mean)


def saturate(images: Tensor, factor: float, shift: float) -> Tensor:
    """In HSV, saturation becomes factor · saturation + shift."""
    value = images.amax(dim=1, keepdim=True)
    chroma = value - images.amin(dim=1, keepdim=True)
    # How far each channel lies from the largest (0) to the smallest (1): this is the hue.
    depth = (value - images).div_(chroma.clamp(min=1))
    is_grey = (1 - chroma).clamp_(min=0)
    depth.addcmul_(is_grey, colour(0, 1, 1))  # Grey has hue 0, which is red.
    new_chroma = torch.minimum(factor * chroma + shift * value, value)
    return value - depth.mul_(new_chroma)


def elastic_transform(
    images: Tensor, draws: Draws, strength: float, sigma: float, jitter: float
) -> Tensor:
    """A random affine warp, then a smooth random displacement of each pixel."""
    count, _, height, width = images.shape
    unit = ELASTIC_UNIT[constants_column(height, width)]
    images = warp_affine(images, draws.uniform((count, 3, 2), -jitter * unit, jitter * unit))
    if strength == 0:
        return images
    noise = draws.uniform((count, 2, height, width), -strength * unit, strength * unit)
    return displace(images, gaussian(noise, sigma * unit, cut=3, border="symmetric"))


def warp_affine(images: Tensor, moves: Tensor) -> Tensor:
    """Warp so that three points around the centre move by `moves`: (N, 3, 2), column first."""
    height, width = images.shape[2:]
    sides = np.array([width, height])
    old = sides // 2 + np.array([[1, 1], [1, -1], [-1, -1]]) * np.maximum(sides // 3, 1)
    new = np.pad(old + moves.numpy(), ((0, 0), (0, 0), (0, 1)), constant_values=1)
    old_on_grid = 2 * old / np.maximum(sides - 1, 1) - 1
    # The pseudo-inverse, because the new points may fall on one line.
    new_to_old = torch.from_numpy(np.linalg.pinv(new) @ old_on_grid).float()
    per_column, per_row, origin = new_to_old[..., None, None].unbind(1)
    columns, rows = _coordinates(height, width)
    grid = (origin + per_row * rows) + per_column * columns
    # With aligned corners, the reflection does not repeat the edge pixel.
    return _sample(images, grid, align_corners=True)


def displace(images: Tensor, offsets: Tensor) -> Tensor:
    """Read each pixel from `offsets` away: (N, 2, H, W), column first."""
    height, width = images.shape[2:]
    columns, rows = _coordinates(height, width)
    across = (offsets[:, 0] + (columns + 0.5)).mul_(2 / width)
    down = (offsets[:, 1] + (rows + 0.5)).mul_(2 / height)
    return _sample(images, torch.stack([across, down], dim=1).sub_(1), align_corners=False)


def _coordinates(height: int, width: int) -> tuple[Tensor, Tensor]:
    steps = torch.arange(max(height, width), dtype=torch.float32, device="cpu")
    return steps[:width], steps[:height, None]


def _sample(images: Tensor, grid: Tensor, *, align_corners: bool) -> Tensor:
    return F.grid_sample(images, grid.permute(0, 2, 3, 1), "bilinear", "reflection", align_corners)


def pixelate(images: Tensor, fraction: float) -> Tensor:
    """Shrink each side to `fraction` and enlarge it again, with Pillow's box filter."""
    height, width = images.shape[2:]
    small = max(int(fraction * height), 1), max(int(fraction * width), 1)
    planes = images.to(torch.uint8).numpy()
    # Pillow resizes across, rounds, then resizes down. One axis at a time, a batch is one image.
    for rows, columns in (small, (height, width)):
        planes = _resize_last_axis(planes, columns).swapaxes(2, 3)
        planes = _resize_last_axis(planes, rows).swapaxes(2, 3)
    return torch.from_numpy(planes.astype(np.float32, order="C"))


def _resize_last_axis(planes: NDArray[np.uint8], length: int) -> NDArray[np.uint8]:
    lines = Image.fromarray(planes.reshape(-1, planes.shape[-1]))
    resized = lines.resize((length, lines.height), Image.Resampling.BOX)
    return np.asarray(resized).reshape(*planes.shape[:-1], length)


def jpeg_compression(images: Tensor, quality: int) -> Tensor:
    count, _, height, width = images.shape
    pixels = torch.stack(images.to(torch.uint8).unbind(1), dim=3).numpy()
    corners = range(count), range(0, height, JPEG_TILE), range(0, width, JPEG_TILE)
    for index, top, left in itertools.product(*corners):
        tile = pixels[index, top : top + JPEG_TILE, left : left + JPEG_TILE]
        file = io.BytesIO()
        Image.fromarray(tile).save(file, "JPEG", quality=quality)
        with Image.open(file, formats=["JPEG"]) as decoded:
            tile[:] = np.asarray(decoded)
    return torch.from_numpy(pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C"))
