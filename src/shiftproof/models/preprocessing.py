"""What an image goes through before a network sees it."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from shiftproof.data.geometry import Geometry


@dataclass(frozen=True)
class Preprocessing:
    """The size and crop, and each channel's mean and standard deviation in units of [0, 1]."""

    geometry: Geometry
    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def unnormalised(cls, geometry: Geometry) -> "Preprocessing":
        """For a network that normalises inside."""
        return cls(geometry, (0.0,) * geometry.channels, (1.0,) * geometry.channels)


def in_grey(images: Tensor) -> Tensor:
    from torchvision.transforms.v2.functional import rgb_to_grayscale  # It takes seconds.

    return rgb_to_grayscale(images)


class Normalise(nn.Module):
    """Images, uint8 or float in [0, 1], to a network's float input."""

    mean: Tensor
    std: Tensor

    def __init__(self, preprocessing: Preprocessing) -> None:
        super().__init__()
        for name, values in (("mean", preprocessing.mean), ("std", preprocessing.std)):
            self.register_buffer(name, torch.Tensor(values).view(-1, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        if images.dtype == torch.uint8:
            images = images.float().div_(255)
        return (images.to(self.mean.dtype) - self.mean).div_(self.std)
