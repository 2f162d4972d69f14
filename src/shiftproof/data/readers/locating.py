"""The image file that each row of a table names."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path

from shiftproof.core.errors import InputError
from shiftproof.data.readers.archives import is_archive, unpack
from shiftproof.data.readers.conventions import TABLE_FOLDERS, is_in_memory, own_words, split_in
from shiftproof.data.readers.label_table import LabelTable
from shiftproof.data.readers.path_index import Match, PathIndex, parts_of
from shiftproof.data.readers.walking import Tree, walk
from shiftproof.data.reading import Reading

Found = Sequence[Path]
"""The files that a row could mean. It is understood if there is just one."""

_MOST_NAMESAKES = 1000


class Images:
    """Those under a folder, which is searched only for paths that are not right as they stand."""

    def __init__(self, folder: Path, tree: Tree | None = None) -> None:
        self.folder, self._tree = folder, tree

    @classmethod
    def near(cls, table: Path) -> "Images":
        folder = table.parent
        if folder.absolute().name.lower() in TABLE_FOLDERS:
            return cls(Path(os.path.normpath(folder / "..")))
        return cls(folder)

    @classmethod
    def given(cls, reading: Reading) -> "Images | None":
        """Those of --image-root, which is a folder or an archive."""
        if (root := reading.image_root) is None:
            return None
        if not isinstance(root, str | os.PathLike):
            raise InputError(f"image_root must be a path, got {root!r}.")
        path = Path(os.path.expanduser(root))  # noqa: PTH111  (Path's forms may raise.)
        if os.path.isdir(path):  # noqa: PTH112
            return cls(path)
        if os.path.isfile(path) and is_archive(path):  # noqa: PTH113
            return cls(unpack(path, reading.encoding))
        raise InputError(f"--image-root: {path} is no folder or archive. Check the path.")

    @cached_property
    def files(self) -> list[Path]:
        return (self._tree or walk(self.folder)).all_files()

    @cached_property
    def names(self) -> list[str]:
        depth = len(self.folder.parts)
        return ["/".join(file.parts[depth:]) for file in self.files]

    @cached_property
    def splits(self) -> list[str | None]:
        """The split that each image's folders mention."""
        of_folder = cache(split_in)
        return [of_folder(name.rpartition("/")[0]) for name in self.names]

    @cached_property
    def index(self) -> PathIndex:
        return PathIndex(self.names)


def locate(table: LabelTable, near: Images, root: Images | None) -> list[Found]:
    """`root` is the folder that the user named. It may be meant for another of their tables."""
    cells = [row.cells["path"].replace("\\", "/") for row in table.rows]
    if table.sheet.pictures:
        return [[Path(cell)] for cell in cells]
    if is_in_memory(table.file) and not root:  # The working folder may be a whole disk.
        return _as_typed([os.path.expanduser(cell) for cell in cells], Path())  # noqa: PTH111
    home = table.sheet.unpacked or table.file.parent
    own = _as_typed(cells, home)
    if root and not table.sheet.unpacked:
        found = _search(table, cells, _as_typed(cells, root.folder), root.folder, root)
        if sum(map(bool, found)) >= max(1, sum(map(bool, own))):
            return found
    return _search(table, cells, own, home, near)


def _as_typed(cells: Sequence[str], folder: Path) -> list[Found]:
    files = (folder / cell for cell in cells)
    return [[file] if os.path.isfile(file) else [] for file in files]  # noqa: PTH113  (Path's may raise.)


def _search(
    table: LabelTable, cells: Sequence[str], typed: list[Found], home: Path, images: Images
) -> list[Found]:
    if all(found or not cell for cell, found in zip(cells, typed, strict=True)):
        return typed
    inside = os.path.relpath(home, images.folder)
    # From the table's own folder, a path may lack its suffix or differ in unseen characters.
    found = [
        own or _whole(images, f"{inside}/{cell}") for cell, own in zip(cells, typed, strict=True)
    ]
    if 2 * sum(map(bool, found)) >= len(found):
        return found  # Paths start there, so a namesake elsewhere is some other image.
    matches = _in_own_folder([images.index.longest(cell) for cell in cells], table, images)
    # Where most rows name a file's folder too, one that fits only by its name is a namesake.
    depths = Counter(match.depth for match in matches if match.images)
    usual = max(depths, key=depths.__getitem__, default=0)
    return [
        own
        or [
            images.files[image]
            for image in match.images[:2]
            if match.depth >= min(usual, len(parts_of(cell)), images.names[image].count("/") + 1)
        ]
        for own, cell, match in zip(found, cells, matches, strict=True)
    ]


def _whole(images: Images, path: str) -> Found:
    path = os.path.normpath(path)
    match, depth = images.index.longest(path), len(parts_of(path))
    if match.depth < depth or len(match.images) > _MOST_NAMESAKES:
        return []
    return [images.files[x] for x in match.images if images.names[x].count("/") + 1 == depth]


def _in_own_folder(matches: list[Match], table: LabelTable, images: Images) -> list[Match]:
    """Ids may start anew in each split: the 1 of train.csv is then train_images/1.png."""
    of_table, folder = split_in(table.file.stem), table.file.parent
    if not of_table and folder != images.folder and not own_words(folder.name):
        of_table = split_in(folder.name)
    own = []
    for row, match in zip(table.rows, matches, strict=True):
        split = split_in(row.cells.get("split", "")) or of_table or "train"
        kept = (x for x in match.images if images.splits[x] == split)
        own.append(Match(list(kept), match.depth))
    is_there = 2 * sum(bool(x.images) for x in own) > sum(bool(x.images) for x in matches)
    if of_table or "split" in table.columns:
        return own if is_there else matches
    return [x if x.images and is_there else y for x, y in zip(own, matches, strict=True)]
