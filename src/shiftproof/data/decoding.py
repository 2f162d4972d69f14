"""Image files. Training, evaluation and prediction all read them through this module."""

import functools
import math
import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from PIL import Image, UnidentifiedImageError
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.data.appearance import as_viewed, viewed_shape

LIMIT_VARIABLE = "SHIFTPROOF_MAX_MEGAPIXELS"
_DEFAULT_MEGAPIXELS = 100
MOST_THREADS = 16


class UnreadableImageError(InputError):
    """One image cannot be used. A set gathers these into one message."""


def read_image(path: str | os.PathLike[str]) -> Tensor:
    """Read an image file as a viewer shows it: upright, in sRGB, with transparency on white.

    JPEG, PNG, WebP, BMP, GIF and TIFF are read, whatever the file's name. An image of over 100
    megapixels is refused, unless the environment variable SHIFTPROOF_MAX_MEGAPIXELS allows it.

    Returns:
        A uint8 tensor (3, H, W).

    Raises:
        ValueError: The file is missing, damaged or too large. The message says which.
    """
    pixels = np.array(decode(Path(path)).convert("RGB"))
    return torch.from_numpy(pixels).permute(2, 0, 1).contiguous()


def decode(path: Path) -> Image.Image:
    """The file's picture, in mode L or RGB."""
    with _opened(path) as picture:
        return as_viewed(picture)


def decode_opened(picture: Image.Image, name: str | None = None) -> Image.Image:
    """The same for a picture that the user opened."""
    try:
        return as_viewed(picture)
    except (OSError, ValueError) as error:
        subject = f"{name}: " if name else ""
        raise UnreadableImageError(f"{subject}cannot be decoded ({error}).") from error


def header_shape(path: Path) -> tuple[int, int, int]:
    """(channels, height, width), without decoding."""
    with _opened(path) as picture:
        return viewed_shape(picture)


def has_image_header(path: Path) -> bool:
    """Whether a file with some other name is an image all the same."""
    try:
        header_shape(path)
    except UnreadableImageError:
        return False
    return True


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    limit = _pixel_limit()
    # Pillow has a limit of its own, which must not undercut ours.
    if Image.MAX_IMAGE_PIXELS is not None and limit > Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = limit
    try:
        with path.open("rb") as file:
            if not file.peek(1):
                raise InputError("the file is empty; replace or remove it")
            picture = Image.open(file, formats=_formats())
            if picture.width * picture.height > limit:
                raise Image.DecompressionBombError
            yield picture
    except Exception as error:  # Pillow's decoders raise many types for a damaged file.
        raise UnreadableImageError(f"{path}: {_cause(error, limit)}.") from error


def _cause(error: Exception, limit: int) -> str:
    match error:
        case InputError():
            return str(error)
        case Image.DecompressionBombError():
            return f"has over {limit / 1e6:g} megapixels; scale it down, or raise {LIMIT_VARIABLE}"
        case UnidentifiedImageError():
            return "is not a JPEG, PNG, WebP, BMP, GIF or TIFF image; convert or remove it"
        case OSError(strerror=str(reason)):
            return f"cannot be opened ({reason}); check the path and its permissions"
        case MemoryError():
            return "does not fit in memory; scale it down"
    return f"is damaged ({error}); replace or remove it"


@functools.cache
def _formats() -> list[str]:
    """Not all that Pillow knows: some of its formats, such as EPS, start other programs."""
    Image.init()
    wanted = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
    return [name for name in wanted if name in Image.OPEN]


def _pixel_limit() -> int:
    text = os.environ.get(LIMIT_VARIABLE) or _DEFAULT_MEGAPIXELS
    try:
        megapixels = float(text)
    except ValueError:
        megapixels = math.nan
    if not 0 < megapixels < math.inf:
        raise InputError(f"{LIMIT_VARIABLE} is {text!r}. Set it to a positive number, such as 400.")
    return round(megapixels * 1e6)


@contextmanager
def decoding_threads() -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(min(MOST_THREADS, os.cpu_count() or 1))
    with warnings.catch_warnings():
        # Pillow's remarks on odd metadata name no file, and leave the user nothing to do.
        warnings.filterwarnings("ignore", module=r"PIL\.")
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)  # Ctrl-C must not wait for the whole set.
