"""What a picture is, whatever it is called: the digest of its content."""

import hashlib
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shiftproof.core.text import in_unicode
from shiftproof.data.rasters import Raster, UnreadableImageError
from shiftproof.data.source import Source

IDENTITY = re.compile(r"p([0-9]+)-[0-9a-f]{24}")
"""It starts with a letter, so a spreadsheet takes it for text. The number is a file's size."""
_SAMPLE_BYTES = 2**14


class Identities:
    """Those of one set. Few files are read whole, since a field may hold terabytes.

    Attributes:
        paths: How people find each picture.
    """

    def __init__(self, source: Source) -> None:
        self._source, self._known = source, dict[int, str]()
        self._files = source.files if len(set(source.files)) == len(source) else ()
        self.paths = [in_unicode(str(file.absolute())) for file in source.files] or source.names

    def __getitem__(self, row: int) -> str:
        """Empty if the picture cannot be read."""
        if row not in self._known:
            self._known[row] = of_file(self._files[row]) if self._files else self._of_pixels(row)
        return self._known[row]

    def find(self, identity: str) -> int | None:
        """A row with this picture, wherever it has moved."""
        size = IDENTITY.fullmatch(identity)
        rows = self._by_size.get(int(size[1]), ()) if size else ()
        return next((row for row in rows if self[row] == identity), None)

    def by_content(self) -> NDArray[np.int64]:
        """The rows in a random order that new, renamed and moved files leave as it was."""
        if not self._files:
            return self.by_name()
        keys, rows = [_sample_of(file) for file in self._files], defaultdict(list)
        for row, key in enumerate(keys):
            rows[key].append(row)
        for row in (row for alike in rows.values() if len(alike) > 1 for row in alike):
            keys[row] = self[row].encode()
        return _ordered(keys)

    def by_name(self) -> NDArray[np.int64]:
        return _ordered([name.encode(errors="surrogatepass") for name in self._source.names])

    @cached_property
    def _by_size(self) -> dict[int, list[int]]:
        rows = defaultdict(list)
        for row in range(len(self.paths)):
            rows[_size_of(self._files[row]) if self._files else 0].append(row)
        return rows

    def _of_pixels(self, row: int) -> str:
        try:
            picture = self._source.load(row)
            is_raster = isinstance(picture, Raster)
            values = picture.read(range(picture.shape[0])) if is_raster else np.asarray(picture)  # type: ignore[union-attr]
        except UnreadableImageError:
            return ""
        return f"p0-{hashlib.sha256(values.tobytes()).hexdigest()[:24]}"


def of_file(file: Path) -> str:
    try:
        with file.open("rb") as opened:
            return f"p{_size_of(file)}-{hashlib.file_digest(opened, 'sha256').hexdigest()[:24]}"
    except (OSError, ValueError):
        return ""


def _size_of(file: Path) -> int:
    return file.stat().st_size if file.is_file() else -1


def _sample_of(file: Path) -> bytes:
    try:
        with file.open("rb") as opened:
            size = opened.seek(0, 2)
            opened.seek(max(0, size - _SAMPLE_BYTES) // 2)
            return hashlib.sha256(b"%d " % size + opened.read(_SAMPLE_BYTES)).digest()
    except OSError:
        return b""


def _ordered(keys: list[bytes]) -> NDArray[np.int64]:
    return np.argsort(
        [int.from_bytes(hashlib.sha256(key).digest()[:7]) for key in keys], kind="stable"
    )
