"""Finding the image files under a folder."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from shiftproof.core.errors import InputError, warn
from shiftproof.core.text import a_few, counted, in_unicode
from shiftproof.data.decoding import has_image_header
from shiftproof.data.formats.stored import VIDEO_SUFFIXES
from shiftproof.data.readers.conventions import (
    ARCHIVE_SUFFIXES,
    IMAGE_SUFFIXES,
    TABLE_FORMATS,
    UNSUPPORTED_SUFFIXES,
    format_of,
)

_SYSTEM_NAMES = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "lost+found", "thumbs.db"}


@dataclass
class Tree:
    """A folder's own image files and its subfolders, each sorted by name."""

    path: Path
    files: list[Path] = field(default_factory=list)
    folders: list["Tree"] = field(default_factory=list)
    unsupported: list[Path] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)
    archives: list[Path] = field(default_factory=list)

    def all_folders(self) -> list["Tree"]:
        return [self, *(inner for folder in self.folders for inner in folder.all_folders())]

    def all_files(self) -> list[Path]:
        return self.files + [file for folder in self.folders for file in folder.all_files()]

    def all_unsupported(self) -> list[Path]:
        return self.unsupported + [file for tree in self.folders for file in tree.all_unsupported()]

    def has_images(self) -> bool:
        return bool(self.files) or any(folder.has_images() for folder in self.folders)


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Tree:
    """Links are followed, except those that lead back to a folder on the way here."""
    real = folder.resolve()
    above |= {real} if above else {real, *real.parents}
    tree = Tree(folder)
    for entry in _visible_entries(folder):
        path = folder / entry.name
        suffix = path.suffix.lower()
        is_link = entry.is_symlink()
        # Path's tests, unlike the entry's, answer "no" for a link that points at itself.
        if path.is_dir() if is_link else entry.is_dir():
            if path.resolve() not in above:
                tree.folders.append(walk(path, above))
        elif is_link and not path.exists():
            if suffix in IMAGE_SUFFIXES:
                tree.files.append(path)  # Reading names it among the unreadable files.
            elif not suffix:
                tree.unsupported.append(path)  # It may once have led to a whole class.
        elif not entry.is_file() or suffix == ".md":
            continue
        elif suffix in TABLE_FORMATS:
            tree.tables.append(path)
        elif entry.name.lower().endswith(ARCHIVE_SUFFIXES):
            tree.archives.append(path)
        elif suffix in UNSUPPORTED_SUFFIXES or suffix in VIDEO_SUFFIXES:
            tree.unsupported.append(path)
        elif suffix in IMAGE_SUFFIXES or has_image_header(path):
            tree.files.append(path)
        elif format_of(path):
            tree.tables.append(path)
    return tree


def warn_of_unsupported(tree: Tree, origin: object) -> None:
    names = [in_unicode(x.relative_to(tree.path).as_posix()) for x in tree.all_unsupported()]
    if videos := [name for name in names if Path(name).suffix.lower() in VIDEO_SUFFIXES]:
        warn(
            f"{origin}: left out {counted(len(videos), 'video')}: {a_few(videos)}. To use one, "
            "save its frames as images, in a folder of their own."
        )
    if others := sorted(set(names) - set(videos)):
        warn(
            f"{origin}: left out {counted(len(others), 'file')}: {a_few(others)}. Convert such "
            "images to JPEG or PNG, and repair links that lead nowhere."
        )


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def _visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            visible = [entry for entry in entries if not is_clutter(entry.name)]
    except OSError as error:
        raise InputError(
            f"{folder}: cannot be listed ({error.strerror}). Check its permissions, or move it."
        ) from error
    return sorted(visible, key=lambda entry: entry.name)
