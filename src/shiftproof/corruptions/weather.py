"""Weather and light. Images are on the scale 0..255."""

import torch
from torch import Tensor

from shiftproof.corruptions.catalogue import constants_column
from shiftproof.corruptions.draws import Draws
from shiftproof.corruptions.filters import colour, gaussian, luma, motion, quantise, zoom
from shiftproof.corruptions.ice import frost_layer
from shiftproof.corruptions.water import water_layer

FOG_GRID = {32: 32, 64: 64, 224: 256}
WATER = (175, 238, 238)
MUD = (63, 42, 20)


def brightness(images: Tensor, shift: float) -> Tensor:
    """In HSV, add `shift` to the value."""
    value = images.amax(dim=1, keepdim=True)
    new_value = (value + 255 * shift).clamp_(max=255)
    # Scaling the distance below the value, and not the channel, lets black turn grey.
    return (images - value).mul_(new_value / value.clamp(min=1)).add_(new_value)


def snow(
    images: Tensor,
    draws: Draws,
    mean: float,
    std: float,
    flake_size: float,
    threshold: float,
    radius: int,
    sigma: float,
    kept: float,
) -> Tensor:
    """Whiten the scene, and add streaks of flakes twice: as drawn, and turned by 180°."""
    flakes = zoom(draws.normal(images[:, :1].shape, mean, std), flake_size)
    flakes = quantise(255 * flakes * (flakes >= threshold))
    streaks = motion(flakes, radius, sigma, draws.uniform([len(images)], -135, -45))
    whitened = torch.maximum(images, 1.5 * luma(images) + 127.5)
    return whitened.lerp_(images, kept).add_(streaks + streaks.flip(2, 3))


def frost(images: Tensor, draws: Draws, kept: float, added: float) -> Tensor:
    count, _, height, width = images.shape
    return frost_layer(count, height, width, draws).mul_(added).add_(images, alpha=kept)


def fog(images: Tensor, draws: Draws, density: float, decay: float) -> Tensor:
    count, _, height, width = images.shape
    side = FOG_GRID[constants_column(height, width)]
    # The plane wraps, so it repeats without a seam over an image larger than itself.
    cloud = plasma(count, side, decay, draws).tile(-(-height // side), -(-width // side))
    peak = images.amax(dim=(1, 2, 3), keepdim=True)
    fogged = images.add(cloud[:, None, :height, :width], alpha=255 * density)
    return fogged.mul_(peak / (peak + 255 * density))


def plasma(count: int, side: int, decay: float, draws: Draws) -> Tensor:
    """(count, side, side) wrapping diamond-square planes, each rescaled to [0, 1]."""
    corners = torch.zeros(count, 1, 1, dtype=torch.float32, device="cpu")
    amplitude = 1.0  # The rescaling cancels the first amplitude.
    while (known := corners.shape[1]) < side:
        centres, tops, lefts = draws.uniform((3, *corners.shape), -amplitude, amplitude)
        across, down = corners + corners.roll(-1, 2), corners + corners.roll(-1, 1)
        centres.add_(across + across.roll(-1, 1), alpha=0.25)
        tops.add_(across + centres + centres.roll(1, 1), alpha=0.25)
        lefts.add_(down + centres + centres.roll(1, 2), alpha=0.25)
        finer = corners.new_empty(count, 2 * known, 2 * known)
        finer[:, ::2, ::2], finer[:, ::2, 1::2] = corners, tops
        finer[:, 1::2, ::2], finer[:, 1::2, 1::2] = lefts, centres
        corners = finer
        amplitude /= decay**2
    corners -= corners.amin(dim=(1, 2), keepdim=True)
    return corners / corners.amax(dim=(1, 2), keepdim=True)


def spatter(
    images: Tensor,
    draws: Draws,
    mean: float,
    std: float,
    sigma: float,
    threshold: float,
    strength: float,
    is_mud: bool,
) -> Tensor:
    """Drops of water or of mud. `strength` is the water's opacity, or the σ of the mud's rim."""
    liquid = gaussian(draws.normal(images[:, :1].shape, mean, std), sigma)
    wet = (liquid >= threshold).float()
    if is_mud:
        cover = gaussian(wet, strength)
        return images.lerp(colour(*MUD), cover * (cover >= 0.8))
    shine = water_layer(quantise(255 * liquid * wet))
    return images.addcmul(shine, colour(*WATER), value=strength)
