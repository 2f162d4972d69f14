"""Image files. Training, evaluation and prediction all read them through this module."""

import functools
import os
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.core.extras import import_extra
from shiftproof.data.appearance import as_picture, orientation_of, upright, viewed_shape
from shiftproof.data.formats.dicom import is_dicom, open_dicom
from shiftproof.data.formats.heic import is_heic, open_heic
from shiftproof.data.formats.pixel_limit import in_place_of_pillows, pixel_limit, too_large
from shiftproof.data.formats.stored import VIDEO_SUFFIXES, NoImageError, Stored
from shiftproof.data.image_options import ImageOptions
from shiftproof.data.rasters import Picture, Raster, picture_shape, rendered
from shiftproof.data.rasters import UnreadableImageError as UnreadableImageError

MOST_THREADS = 16
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_DEEP_COLOUR_PNG = (b"\x10\x02", b"\x10\x04", b"\x10\x06")  # Its depth and its colour type


def read_image(
    path: str | os.PathLike[str],
    *,
    pixel_range: Sequence[float] | None = None,
    bands: Sequence[int] | None = None,
) -> Tensor:
    """Read an image file as a viewer shows it: upright, in sRGB, with transparency on white.

    JPEG, PNG, WebP, BMP, GIF, TIFF, HEIC and DICOM are read, whatever the file's name. An image
    of over 100 megapixels is refused, unless the environment variable SHIFTPROOF_MAX_MEGAPIXELS
    allows it.

    Args:
        pixel_range: The values that are black and white, if the image has over 8 bits.
        bands: The one or three bands to take, counted from 1.

    Returns:
        A uint8 tensor (3, H, W).

    Raises:
        ValueError: The file is missing, damaged or too large. The message says which.
    """
    given = ImageOptions(pixel_range=pixel_range, bands=bands)
    picture = rendered(decode(Path(path)), given.given_range, given.given_bands)
    return torch.from_numpy(np.array(picture.convert("RGB"))).permute(2, 0, 1).contiguous()


def decode(path: Path) -> Picture:
    if path.suffix.lower() in VIDEO_SUFFIXES:
        raise NoImageError(f"{path}: is a video; save its frames as images.")
    return _decoded(Stored(str(path), path))


def decode_bytes(content: bytes, name: str) -> Picture:
    """The same for a file that lies inside another."""
    return _decoded(Stored(name, content))


def decode_opened(picture: Image.Image, name: str | None = None) -> Picture:
    """The same for a picture that the user opened."""
    try:
        return as_picture(picture, name or "")
    except (OSError, ValueError) as error:
        subject = f"{name}: " if name else ""
        raise UnreadableImageError(f"{subject}cannot be decoded ({error}).") from error


def header_shape(path: Path | bytes, name: str | None = None) -> tuple[int, int, int]:
    """(channels, height, width), without decoding."""
    with _opened(Stored(name or str(path), path)) as (picture, raster):
        return viewed_shape(picture) if picture else picture_shape(raster)  # type: ignore[arg-type]


def has_image_header(path: Path) -> bool:
    """Whether a file with some other name is an image all the same, readable or not."""
    try:
        header_shape(path)
    except NoImageError:
        return False
    except UnreadableImageError as error:
        return isinstance(error.__cause__, InputError)  # Too large, or its library is missing.
    return True


def _decoded(stored: Stored) -> Picture:
    with _opened(stored) as (picture, raster):
        if picture is None:
            assert raster is not None
            return raster
        shown = as_picture(picture, stored.name)
    # Pillow's own values serve if they are whole, since it needs no further codec for them.
    if raster is None or (isinstance(shown, Raster) and _holds_all(shown, raster)):
        return shown
    colours = 3 if picture.mode.startswith("RGB") else 1
    return replace(raster, colours=colours, as_viewed=functools.partial(rendered, shown))


def _holds_all(shown: Raster, raster: Raster) -> bool:
    return (shown.shape, shown.is_deep) == (raster.shape, raster.is_deep)


@contextmanager
def _opened(stored: Stored) -> Iterator[tuple[Image.Image | None, Raster | None]]:
    """What Pillow makes of the file, and what another library does. Neither is decoded yet."""
    limit = pixel_limit()
    with stored.open() as file, in_place_of_pillows(limit):
        picture, raster = _identified(stored, file)
        height, width = raster.shape[1:] if raster else picture.size if picture else (0, 0)
        if height * width > limit:
            raise too_large(limit)
        yield picture, raster


def _identified(stored: Stored, file: BinaryIO) -> tuple[Image.Image | None, Raster | None]:
    if not (head := file.read(132)):
        raise NoImageError("the file is empty; replace or remove it")
    file.seek(0)
    if is_dicom(head):  # Before TIFF, whose header may stand in its preamble.
        return None, open_dicom(stored, file)
    if is_heic(head):
        return open_heic(file), None
    raster = None
    if head.startswith(_TIFF_STARTS):
        from shiftproof.data.formats.tiff import open_tiff  # Few need the time of its import.

        raster, is_for_pillow = open_tiff(stored, file)
        if not is_for_pillow:
            return None, raster
    try:
        picture = Image.open(file, formats=_formats())
    except UnidentifiedImageError:
        if raster is None:
            raise
        return None, raster
    if picture.format == "PNG" and head[24:26] in _DEEP_COLOUR_PNG:
        raster = _deep_png(stored, picture, {2: 3, 4: 2, 6: 4}[head[25]])
    return picture, raster


def _deep_png(stored: Stored, picture: Image.Image, count: int) -> Raster:
    """Pillow keeps only the upper 8 bits of these."""

    def read(bands: Sequence[int]) -> NDArray[Any]:
        with stored.open() as file:
            codecs = import_extra("imagecodecs", "codecs", "All 16 bits of a colour PNG")
            return upright(codecs.png_decode(file.read())[..., bands], orientation_of(picture))

    return Raster(
        name=stored.name,
        shape=(count, *viewed_shape(picture)[1:]),
        read=read,
        is_deep=True,
        full_range=(0, 65535),
        colours=3 if count > 2 else 1,
        has_alpha=count != 3,
    )


@functools.cache
def _formats() -> list[str]:
    """Not all that Pillow knows: some of its formats, such as EPS, start other programs."""
    Image.init()
    wanted = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
    return [name for name in wanted if name in Image.OPEN]


@contextmanager
def decoding_threads() -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(min(MOST_THREADS, os.cpu_count() or 1))
    with warnings.catch_warnings():
        # Remarks on odd metadata name no file, and leave the user nothing to do.
        warnings.filterwarnings("ignore", module=r"(PIL|pydicom)\.")
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)  # Ctrl-C must not wait for the whole set.
