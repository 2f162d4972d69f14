"""The shape that a model takes, and how any picture is brought to it."""

import math
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from shiftproof.core.errors import InputError, did_you_mean
from shiftproof.data.limits import LONGEST_SIDE
from shiftproof.data.rasters import Bands, Picture, Range, rendered

FILTERS = {resampling.name.lower(): resampling for resampling in Image.Resampling}
# A picture that scales to more than this many crops is a strip, and is never scaled whole.
_MOST_CROPS = 64


@dataclass(frozen=True)
class Geometry:
    """A picture is scaled to cover (height, width) / crop_fraction, then cropped at its centre.

    With a timm model's `crop_pct` and `interpolation`, the pixels equal those of timm's own
    evaluation transform. With `squash`, it is scaled to exactly that size, whatever its shape.
    With `pad`, it is scaled to lie inside (height, width), at the centre of a black ground.

    Attributes:
        pixel_range: The values that are black and white in an image of over 8 bits.
        bands: Those to take in place of the picture that a viewer shows, counted from 1.
    """

    channels: int
    height: int
    width: int
    crop_fraction: float = 1.0
    interpolation: str = "bilinear"
    squash: bool = False
    pad: bool = False
    pixel_range: Range | None = None
    bands: Bands | None = None

    def __post_init__(self) -> None:
        if not all(isinstance(side, Integral) and side is not True for side in self.shape):
            raise InputError(f"An image's shape is three whole numbers, not {self.shape}.")
        if self.channels not in (1, 3):
            raise InputError(f"Images have 1 channel (grey) or 3 (colour), not {self.channels}.")
        if min(self.height, self.width) < 1:
            raise InputError(
                f"The image size must be at least 1 pixel, not {self.height} × {self.width}. "
                "Choose a larger --size."
            )
        if max(self.height, self.width) > LONGEST_SIDE:
            raise InputError(
                f"A model's images have at most {LONGEST_SIDE:,} pixels a side, not {self.height} "
                f"× {self.width}. Choose a smaller --size."
            )
        if not 0 < self.crop_fraction <= 1:
            raise InputError(f"crop_fraction must be in (0, 1], not {self.crop_fraction}.")
        if self.interpolation not in FILTERS:
            raise InputError(
                f"Unknown interpolation {self.interpolation!r}"
                f"{did_you_mean(self.interpolation, FILTERS)}. Choose from {', '.join(FILTERS)}."
            )

        if self.pixel_range is not None:  # JSON gives lists.
            low, high = map(float, self.pixel_range)
            if not -math.inf < low < high < math.inf:
                raise ValueError(f"the pixel range {self.pixel_range} is impossible")
            object.__setattr__(self, "pixel_range", (low, high))
        if self.bands is not None:
            if len(self.bands) not in (1, 3) or min(self.bands) < 1:
                raise ValueError(f"the bands {self.bands} are impossible")
            object.__setattr__(self, "bands", tuple(map(int, self.bands)))

    @property
    def fitting(self) -> str:
        """As `--fit` calls it."""
        return "pad" if self.pad else "squash" if self.squash else "crop"

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.channels, self.height, self.width

    def blank(self, count: int) -> Tensor:
        """Float zeros (count, C, H, W), to try a network on."""
        return torch.zeros(count, *self.shape)

    def share_cut(self, width: int, height: int) -> float:
        """How much of such a picture is cut off because its proportions are not the model's."""
        ratio = width * self.height / (height * self.width)
        return 1 - min(ratio, 1 / ratio) if self.fitting == "crop" else 0

    def fit(self, picture: Picture) -> NDArray[np.uint8]:
        """(channels, height, width). May raise `UnreadableImageError`."""
        return self.resized(rendered(picture, self.pixel_range, self.bands))

    def resized(self, picture: Image.Image) -> NDArray[np.uint8]:
        """The same for a rendered picture, in grey or RGB. Grey is ITU-R 601 luma."""
        if self.channels == 1 and picture.mode != "L":
            picture = picture.convert("L")
        if self.pad:
            picture = self._scale_and_pad(picture)
        elif picture.size != (self.width, self.height) or self.crop_fraction != 1:
            picture = self._scale_and_crop(picture)
        pixels = np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1)
        return np.broadcast_to(pixels, self.shape)

    def extent(self, width: int, height: int) -> tuple[float, float, float, float]:
        """Such a picture's left, top, right and bottom, where the model's input spans 0 to 1."""
        width, height, left, top = self._placed(width, height)
        right, bottom = left + width, top + height
        return left / self.width, top / self.height, right / self.width, bottom / self.height

    def _placed(self, width: int, height: int) -> tuple[int, int, int, int]:
        """The scaled picture's width and height, and its corner in the model's input."""
        if self.pad:
            scale = min(self.width / width, self.height / height)
            width, height = (max(1, round(side * scale)) for side in (width, height))
            return width, height, (self.width - width) // 2, (self.height - height) // 2
        width, height = self._covering_size(width, height)
        return width, height, round((self.width - width) / 2), round((self.height - height) / 2)

    def _scale_and_pad(self, picture: Image.Image) -> Image.Image:
        width, height, left, top = self._placed(*picture.size)
        ground = Image.new(picture.mode, (self.width, self.height))
        ground.paste(picture.resize((width, height), FILTERS[self.interpolation]), (left, top))
        return ground

    def _scale_and_crop(self, picture: Image.Image) -> Image.Image:
        width, height, left, top = self._placed(*picture.size)
        left, top = -left, -top
        right, bottom = left + self.width, top + self.height
        resampling = FILTERS[self.interpolation]
        if width * height <= _MOST_CROPS * self.width * self.height:
            return picture.resize((width, height), resampling).crop((left, top, right, bottom))
        box = (
            left * picture.width / width,
            top * picture.height / height,
            right * picture.width / width,
            bottom * picture.height / height,
        )
        return picture.resize((self.width, self.height), resampling, box)

    def _covering_size(self, width: int, height: int) -> tuple[int, int]:
        cover_width = math.floor(self.width / self.crop_fraction)
        cover_height = math.floor(self.height / self.crop_fraction)
        if self.squash:
            return cover_width, cover_height
        # timm rounds down for a square and to the nearest otherwise; one pixel shifts the crop.
        if cover_width == cover_height:
            short = min(width, height)
            return cover_width * width // short, cover_height * height // short
        ratio = min(width / cover_width, height / cover_height)
        return round(width / ratio), round(height / ratio)
