"""The mean and spread of each channel, for normalising a model's input."""

import torch

from shiftproof.data.pixels import Images

_VALUES_AT_ONCE = 1 << 22
# One grey level, so that a constant channel never divides by zero.
_SMALLEST_STD = 1 / 255


def channel_statistics(images: Images) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Each channel's mean and standard deviation in [0, 1] units, of uint8 (N, C, H, W), N >= 1.

    They come from a histogram, so they are exact and need no float copy of the images.
    """
    counts = torch.zeros(images.shape[1], 256, dtype=torch.float64)
    for chunk in images.split(max(1, _VALUES_AT_ONCE // images[0].numel())):
        for channel, values in enumerate(chunk.unbind(dim=1)):
            counts[channel] += values.flatten().bincount(minlength=256).cpu()
    shares = counts / counts.sum(dim=1, keepdim=True)
    levels = torch.arange(256, dtype=torch.float64) / 255
    mean = (shares * levels).sum(dim=1)
    std = (shares * (levels - mean[:, None]).square()).sum(dim=1).sqrt()
    return tuple(mean.tolist()), tuple(std.clamp(min=_SMALLEST_STD).tolist())
