"""Which field image a path means, though its folder was moved or lies on another machine."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from shiftproof.data.readers.path_index import Match, PathIndex, parts_of
from shiftproof.field.images.identity import of_file
from shiftproof.field.labelling.spelling import loose, unmarked

_WHOLE = 10**6  # A depth that no path has.


class PathMatcher:
    """Finds images by their paths. The work is linear in the number of paths."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = paths
        self._exact = {as_listed(path): image for image, path in enumerate(paths)}
        self._index = PathIndex([as_listed(path) for path in paths])

    def find(
        self, cells: Collection[str], table: Path, others: Iterable[str] = ()
    ) -> dict[str, Sequence[int]]:
        """For each cell of `table`, the images that share the longest suffix with it.

        `others` are the table's other paths. Where one of those fits an image better, as
        day2/1.png does beside day1/1.png, the cell means some image that is gone.
        """
        folder = table.absolute().parent
        found = {cell: self._match(cell, folder) for cell in cells}
        best: dict[int, int] = defaultdict(int)
        if any(match.images and match.depth < _WHOLE for match in found.values()):
            names = set(map(_file_name, cells))
            rivals = (cell for cell in others if cell not in found and _file_name(cell) in names)
            for match in (*found.values(), *(self._match(cell, folder) for cell in rivals)):
                if len(match.images) == 1:
                    best[match.images[0]] = max(best[match.images[0]], match.depth)
        return {
            cell: ()
            if len(images) == 1 and self._is_other(cell, images[0], depth, best)
            else images
            for cell, (images, depth) in found.items()
        }

    def _match(self, cell: str, folder: Path) -> Match:
        for path in (cell, unmarked(cell)):
            if path in self._exact:
                return Match([self._exact[path]], _WHOLE)
        if (beside := os.path.normpath(f"{folder}{os.sep}{path}")) in self._exact:
            return Match([self._exact[beside]], _WHOLE)
        return self._index.longest(path)

    def _is_other(self, cell: str, image: int, depth: int, best: dict[int, int]) -> bool:
        if depth == _WHOLE:
            return False
        is_partly_matched = depth < len(parts_of(cell))
        if is_partly_matched and depth < best[image]:
            return True
        there, here = (
            of_file(Path(x)) if Path(x).is_absolute() else "" for x in (cell, self.paths[image])
        )
        return bool(there and here) and there != here


def as_listed(path: str) -> str:
    """What a CSV file gives back for `path`."""
    return path.encode(errors="backslashreplace").decode().strip()


def token(content: bytes) -> str:
    """A short hash. Its first letter keeps a spreadsheet from taking it for a number."""
    return "h" + hashlib.sha256(content).hexdigest()[:16]


def _file_name(path: str) -> str:
    return loose(path.replace("\\", "/").rpartition("/")[2])
