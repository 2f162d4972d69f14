"""Images that come as arrays: which axis is which, and what value is white."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.data.appearance import viewed_shape
from shiftproof.data.decoding import UnreadableImageError, decode, decode_opened, header_shape
from shiftproof.data.rasters import Picture, Raster, as_image, eight_bits, on_white
from shiftproof.data.readers.listing import Shape

# Resizing in floats overshoots [0, 1] by a rounding error.
_SLACK = 1e-3
# Floats that pass 1 but stay under this may be on either scale, or on neither.
_DARKEST_WHITE = 8


@dataclass(frozen=True, eq=False)
class ArrayPictures:
    """(N, H, W, C) pixels, in which `white` is full brightness. C is 1, 3, or 4 with alpha.

    Attributes:
        refusal: Why these values are no picture without a pixel range; empty if they are.
    """

    pixels: NDArray[Any]
    white: int = 255
    refusal: str = ""
    threaded: bool = False

    def shape(self, index: int) -> Shape:
        _, height, width, channels = self.pixels.shape
        return min(channels, 3), height, width

    def load(self, index: int) -> Picture:
        pixels = self.pixels[index]
        height, width, count = pixels.shape
        is_float = pixels.dtype.kind == "f"
        is_deep = is_float or self.white > 255
        if not is_deep and count < 4:
            return self._as_viewed(pixels)
        return Raster(
            name="",
            shape=(count, height, width),
            read=lambda bands: pixels[..., bands],
            is_deep=is_deep,
            full_range=(0, self.white),
            colours=min(count, 3),
            has_alpha=count == 4,
            as_viewed=partial(self._as_viewed, pixels),
            # Values outside it are more often normalised than measured.
            has_own_range=is_float or bool(self.refusal),
        )

    def _as_viewed(self, pixels: NDArray[Any]) -> Image.Image:
        if self.refusal:
            raise InputError(self.refusal)
        if pixels.dtype != np.uint8:
            pixels = eight_bits(pixels.astype(np.float32), (0, self.white))
        picture = as_image(pixels)
        if picture.mode == "RGBA":
            return on_white(picture.convert("RGB"), picture.getchannel("A"))
        return picture


def as_numpy(value: object) -> NDArray[Any]:
    if isinstance(value, Tensor):
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    return np.asarray(value)


@dataclass(frozen=True, eq=False)
class LoosePictures:
    """Paths, Pillow images and arrays, each of its own size."""

    images: Sequence[object]
    names: Sequence[str]
    bgr: bool
    threaded: bool = False  # One Pillow image may be given twice.

    def shape(self, index: int) -> Shape:
        return shape_of(self.images[index], self.names[index])

    def load(self, index: int) -> Picture:
        return picture_of(self.images[index], self.names[index], self.bgr)


def shape_of(image: object, name: str) -> Shape:
    if isinstance(image, str | os.PathLike):
        return header_shape(Path(image))
    return (
        viewed_shape(image) if isinstance(image, Image.Image) else one_array(image, name).shape(0)
    )


def picture_of(image: object, name: str, bgr: bool) -> Picture:
    if isinstance(image, str | os.PathLike):
        return decode(Path(image))
    if isinstance(image, Image.Image):
        return decode_opened(image, name)
    return one_array(image, name, bgr).load(0)


def one_array(image: object, name: str, bgr: bool = False) -> ArrayPictures:
    if not isinstance(image, Tensor | np.ndarray):  # OpenCV gives None for a file that it lacks.
        raise UnreadableImageError(f"{name}: is a {type(image).__name__}, and no image.")
    # One dark image cannot tell [0, 255] from [0, 1], so floats are held to the latter.
    return array_pictures(as_numpy(image)[None], name, floats_to_255=False, bgr=bgr)


def array_pictures(
    pixels: NDArray[Any], subject: str, *, floats_to_255: bool, bgr: bool = False
) -> ArrayPictures:
    """Check NHWC, NCHW or NHW pixels, in RGB unless `bgr`. `subject` starts each message."""
    if pixels.dtype.kind not in "biuf":
        raise InputError(f"{subject} has type {pixels.dtype}. Give the pixels as uint8.")
    if pixels.size == 0:
        raise InputError(f"{subject} is empty. Give at least one image.")
    ordered = _channels_last(pixels, subject)
    if bgr and ordered.shape[3] > 1:
        ordered = ordered[..., ::-1] if ordered.shape[3] == 3 else ordered[..., [2, 1, 0, 3]]
    return ArrayPictures(ordered, *_white(pixels, subject, floats_to_255))


def _channels_last(pixels: NDArray[Any], subject: str) -> NDArray[Any]:
    shape = pixels.shape[1:]
    # (H, W, 3) is one colour image, and not H images that are 3 pixels wide.
    if len(shape) == 2 and shape[1] != 3:
        return pixels[..., None]
    if len(shape) == 3:
        for channels in ((1, 3), (4,)):
            first, last = shape[0] in channels, shape[2] in channels
            if first != last:
                return pixels.transpose(0, 2, 3, 1) if first else pixels
            if first:
                break
    raise InputError(
        f"{subject} gives an image the shape {shape}, in which the height, width and channels "
        "cannot be told apart. Shape each image as (H, W), (H, W, C) or (C, H, W), with C 1 or 3."
    )


def _white(pixels: NDArray[Any], subject: str, floats_to_255: bool) -> tuple[int, str]:
    if pixels.dtype == np.uint8:
        return 255, ""
    if pixels.dtype.kind == "b":
        return 1, ""
    if pixels.dtype.kind == "u" and pixels.dtype.itemsize == 2:
        return 65535, ""
    low, high = float(pixels.min()), float(pixels.max())
    if not np.isfinite([low, high]).all():
        raise InputError(f"{subject} holds NaN or infinite values. Remove or repair those images.")
    if pixels.dtype.kind != "f":
        if low >= 0 and high <= 255:
            return 255, ""
    elif low >= -_SLACK:
        if high <= 1 + _SLACK:
            return 1, ""
        if floats_to_255 and _DARKEST_WHITE <= high <= 255 * (1 + _SLACK):
            return 255, ""
    return 65535, (
        f"{subject} has values from {low:.4g} to {high:.4g}. Give uint8, or floats in [0, 1]. "
        "If the images are normalised, leave that step out: the model does it itself. If they "
        "are measurements, train with --pixel-range LOW,HIGH."
    )
