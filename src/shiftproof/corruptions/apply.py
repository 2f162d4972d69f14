"""Check the arguments, then corrupt the images a block at a time."""

from collections.abc import Callable, Mapping
from numbers import Integral

import torch
from torch import Tensor

from shiftproof.core.errors import InputError, did_you_mean
from shiftproof.core.seeds import derive_seed
from shiftproof.corruptions import bar, blur, digital, noise, weather
from shiftproof.corruptions.catalogue import (
    BAR_NAMES,
    NAMES,
    SEVERITIES,
    bar_levels,
    constants_column,
)
from shiftproof.corruptions.constants import BAR_LARGE, BAR_SMALL, CONSTANTS
from shiftproof.corruptions.draws import Draws
from shiftproof.corruptions.filters import luma, quantise

# A block fits the CPU's cache. Changing either number changes the pixels that a seed gives.
BLOCK_PIXELS = 2**16
BLOCK_IMAGES = 64

# Every operation maps float32 (N, 3, H, W) on the scale 0..255 to the same, not yet clipped.
RANDOM: Mapping[str, Callable[..., Tensor]] = {
    "gaussian_noise": noise.gaussian_noise,
    "shot_noise": noise.shot_noise,
    "impulse_noise": noise.impulse_noise,
    "speckle_noise": noise.speckle_noise,
    "glass_blur": blur.glass_blur,
    "motion_blur": blur.motion_blur,
    "snow": weather.snow,
    "frost": weather.frost,
    "fog": weather.fog,
    "spatter": weather.spatter,
    "elastic_transform": digital.elastic_transform,
}
DETERMINISTIC: Mapping[str, Callable[..., Tensor]] = {
    "defocus_blur": blur.defocus_blur,
    "zoom_blur": blur.zoom_blur,
    "gaussian_blur": blur.gaussian_blur,
    "brightness": weather.brightness,
    "contrast": digital.contrast,
    "pixelate": digital.pixelate,
    "jpeg_compression": digital.jpeg_compression,
    "saturate": digital.saturate,
}


def corrupt(images: Tensor, name: str, severity: int, seed: int = 0, *, start: int = 0) -> Tensor:
    """Apply one of the common corruptions (Hendrycks & Dietterich, ICLR 2019), or of C-bar.

    An image's result depends on its pixels, its position, `name`, `severity` and `seed`, and not
    on the other images. The work is done on the CPU, so every device gets the same pixels.

    Args:
        images: uint8 (N, C, H, W) of any size; C is 1 or 3.
        name: One of `NAMES` or `BAR_NAMES`.
        severity: 1 (mild) to 5.
        seed: Selects the random draws. Global generators are neither read nor moved.
        start: The position of the first image, for a set that is corrupted in parts:
            `corrupt(x[k:], ..., start=k)` equals `corrupt(x, ...)[k:]`.

    Returns:
        A new tensor with the shape, dtype and device of `images`.
    """
    _check_images(images)
    _check_settings(name, severity, seed, start)
    result = images.new_empty(images.shape)
    if result.numel() == 0:
        return result
    count, channels, height, width = images.shape
    size = min(max(BLOCK_PIXELS // (height * width), 1), BLOCK_IMAGES)
    start = int(start)
    stop = start + count
    # Blocks are aligned on positions and padded to full size. So an image always meets the same
    # draws, and the same float rounding, however the caller splits the set.
    for origin in range(start - start % size, stop, size):
        first, last = max(origin, start), min(origin + size, stop)
        in_block = slice(first - origin, last - origin)
        in_images = slice(first - start, last - start)
        block = torch.zeros(size, 3, height, width, dtype=torch.float32, device="cpu")
        block[in_block] = images[in_images].cpu()
        block_seed = derive_seed(seed, f"corrupt/{name}/{severity}", origin)
        block = _corrupt_block(block, name, severity, block_seed)[in_block]
        result[in_images] = (block if channels == 3 else luma(block).round_()).to(torch.uint8)
    return result


def _corrupt_block(block: Tensor, name: str, severity: int, seed: int) -> Tensor:
    # A caller's mixed precision would round the filters' sums to a few bits.
    with torch.autocast("cpu", enabled=False):
        if name in bar.OPERATIONS:
            levels = {**BAR_SMALL, **BAR_LARGE, **bar_levels(*block.shape[2:])}[name]
            return quantise(bar.OPERATIONS[name](block, Draws(seed), levels[severity - 1] / 10))
        constants = CONSTANTS[name][constants_column(*block.shape[2:])][severity - 1]
        if name in RANDOM:
            return quantise(RANDOM[name](block, Draws(seed), *constants))
        return quantise(DETERMINISTIC[name](block, *constants))


def _check_images(images: object) -> None:
    if not isinstance(images, Tensor):
        raise InputError(
            f"images must be a torch.Tensor, got {type(images).__name__}. "
            "Convert an array with torch.from_numpy."
        )
    if images.dtype != torch.uint8:
        raise InputError(
            f"images must be uint8, got {images.dtype}. "
            "Convert values in [0, 1] with (images * 255).round().byte()."
        )
    if images.ndim != 4 or images.shape[1] not in (1, 3):
        raise InputError(
            f"images must have shape (N, C, H, W) with 1 or 3 channels, got {tuple(images.shape)}. "
            "Use images[None] for one image, or images.permute(0, 3, 1, 2) for (N, H, W, C)."
        )


def _check_settings(name: object, severity: object, seed: object, start: object) -> None:
    known = NAMES + BAR_NAMES
    if not isinstance(name, str) or name not in known:
        raise InputError(
            f"unknown corruption {name!r}{did_you_mean(str(name), known)}. "
            f"Choose from {', '.join(known)}."
        )
    if not _is_integer(severity) or severity not in SEVERITIES:
        raise InputError(f"severity must be 1, 2, 3, 4 or 5, got {severity!r}.")
    if not _is_integer(seed):
        raise InputError(f"seed must be an integer, got {seed!r}.")
    if not isinstance(start, Integral) or start < 0:
        raise InputError(f"start must be the first image's position, 0 or more, got {start!r}.")


def _is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
