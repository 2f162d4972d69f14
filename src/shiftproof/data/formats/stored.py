"""An image file on a disk or in memory, and what can be wrong with it."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from PIL import UnidentifiedImageError

from shiftproof.core.errors import InputError
from shiftproof.data.rasters import UnreadableImageError

FORMATS = "JPEG, PNG, WebP, BMP, GIF, TIFF, HEIC or DICOM"
VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".mpg", ".mpeg", ".mts"),
    *(".m2ts", ".3gp", ".flv", ".ogv"),
}


class NoImageError(UnreadableImageError):
    """The file is something else altogether, and no image that failed."""


@dataclass(frozen=True)
class Stored:
    name: str
    content: Path | bytes

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Whatever fails in the block becomes an `UnreadableImageError` that names the file."""
        own = self.content
        try:
            with own.open("rb") if isinstance(own, Path) else io.BytesIO(own) as file:
                yield file
        except Exception as error:  # Decoders raise many types for a damaged file.
            if isinstance(error, UnreadableImageError) and str(error).startswith(self.name):
                raise
            is_other = isinstance(error, NoImageError | UnidentifiedImageError)
            kind = NoImageError if is_other else UnreadableImageError
            raise kind(f"{self.name}: {_cause(error).rstrip('.')}.") from error


def _cause(error: Exception) -> str:
    match error:
        case InputError():
            return str(error)
        case UnidentifiedImageError():
            return f"is not a {FORMATS} image; convert or remove it"
        case OSError(strerror=str(reason)):
            return f"cannot be opened ({reason}); check the path and its permissions"
        case MemoryError():
            return "does not fit in memory; scale it down"
    return f"is damaged ({' '.join(str(error).split())}); replace or remove it"
