"""Changes of tone and colour: uint8 (N, C, H, W) and N magnitudes on its device to new images.

Each follows torchvision's function of the same purpose, which takes one magnitude for all images.
An amount of 0 changes nothing, and −1 removes the quality altogether.
"""

import torch
from torch import Tensor


def brightness(images: Tensor, amounts: Tensor) -> Tensor:
    return to_levels(images.float().mul_(1 + _each(amounts)))


def colour(images: Tensor, amounts: Tensor) -> Tensor:
    values = images.float()
    return _push_away(values, _grey(values), amounts)


def contrast(images: Tensor, amounts: Tensor) -> Tensor:
    values = images.float()
    return _push_away(values, _grey(values).mean(dim=(2, 3), keepdim=True), amounts)


def sharpness(images: Tensor, amounts: Tensor) -> Tensor:
    """Away from a 3 × 3 blur that counts the centre five times. The outermost pixels stay."""
    values = images.float()
    inner = values[..., 1:-1, 1:-1]
    # Sums of slices are several times faster than a depthwise convolution on a CPU.
    tall = (values[..., :-2, :] + values[..., 1:-1, :]).add_(values[..., 2:, :])
    box = (tall[..., :-2] + tall[..., 1:-1]).add_(tall[..., 2:])
    blurred = box.add_(inner, alpha=4).div_(13).round_()
    inner.sub_(blurred.sub_(inner).mul_(_each(amounts)))
    return to_levels(values)


def posterize(images: Tensor, bits: Tensor) -> Tensor:
    """Keep the highest `bits` bits: 0 to 8, rounded to a whole number."""
    masks = (256 - torch.exp2(8 - bits.round()).round()).to(torch.uint8)
    return images & _each(masks)


def solarize(images: Tensor, thresholds: Tensor) -> Tensor:
    """Invert the levels at or above a threshold, given as a fraction of white."""
    lowest = (255 * thresholds).ceil().to(torch.uint8)
    return (images >= _each(lowest)).to(torch.uint8).mul_(255).bitwise_xor_(images)


def _each(magnitudes: Tensor) -> Tensor:
    return magnitudes.view(-1, 1, 1, 1)


def _grey(values: Tensor) -> Tensor:
    if values.shape[1] == 1:
        return values
    red, green, blue = values.split(1, dim=1)
    return (0.2989 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114).floor_()


def _push_away(values: Tensor, neutral: Tensor, amounts: Tensor) -> Tensor:
    return to_levels((values - neutral).mul_(_each(amounts)).add_(values))


def to_levels(values: Tensor) -> Tensor:
    """Clamp floats in place, and truncate them to uint8."""
    # On a CPU the two casts together take half as long as the direct one.
    return values.clamp_(0, 255).to(torch.int16).to(torch.uint8)
