"""The folder of `corrupt`: what each copy is called, and whether a second command may go on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from shiftproof.core import files, formats, out_folder
from shiftproof.core.text import portable_name
from shiftproof.data.readers.corrupted import UNFINISHED, Cell
from shiftproof.data.source import Source

_FORMAT = 1


class CorruptedFolder:
    """Refuses, as it is made, a folder with any file that this command would not write.

    Attributes:
        needs_checking: It has files under our names, but no record of their `request`. A finished
            folder keeps none.
    """

    def __init__(self, path: Path, source: Source, cells: Sequence[Cell], request: str) -> None:
        self.path, self._request = path, request
        folders = {PurePosixPath(name, str(severity)) for name, severity in cells}
        present: set[PurePosixPath] = set()
        for parts in self._files():
            if PurePosixPath(*parts[:2]) not in folders:
                raise out_folder.taken(self.path)
            present.add(PurePosixPath(*parts[2:]))
        self.needs_checking = not self._is_begun() and bool(present)
        self._names = _file_names(source)
        if not present <= set(self._names):
            raise out_folder.taken(self.path)

    def file(self, cell: Cell, index: int) -> Path:
        return self.path / cell[0] / str(cell[1]) / self._names[index]

    def holds(self, cell: Cell, index: int) -> bool:
        """A power cut may have left the file empty."""
        file = self.file(cell, index)
        return file.is_file() and file.stat().st_size > 0

    @contextmanager
    def filling(self) -> Iterator[None]:
        """Hold the folder. It is marked as unfinished unless the block ends well."""
        with out_folder.locked(self.path):
            self._is_begun()
            files.remove_partial_files(self.path)
            formats.write_json(
                self.path / UNFINISHED, {"format": _FORMAT, "request": self._request}
            )
            yield
            (self.path / UNFINISHED).unlink()
        (self.path / out_folder.LOCK).unlink(missing_ok=True)

    def _is_begun(self) -> bool:
        if not (self.path / UNFINISHED).is_file():
            return False
        is_same = formats.read_json(self.path / UNFINISHED, _FORMAT).get("request") == self._request
        if not is_same and any(self._files()):
            raise out_folder.taken(self.path)
        return bool(is_same)

    def _files(self) -> Iterator[tuple[str, ...]]:
        ours = (out_folder.LOCK, files.PARTIAL, UNFINISHED)
        found = (file for file in self.path.rglob("*") if not file.name.endswith(ours))
        return (file.relative_to(self.path).parts for file in found if not file.is_dir())


def _file_names(source: Source) -> list[PurePosixPath]:
    """Each image's place under a cell. No two are alike, even where case does not count."""
    targets, taken = [], set()
    for index, (name, label) in enumerate(source.named_labels()):
        own = PurePosixPath(name)
        stem = str(index) if name.endswith("]") else own.stem
        # A class name or a table's path may be anything, and must stay inside `out`.
        folders = own.parent.parts if label is None else (label,)
        parent = PurePosixPath(*(portable_name(part) or "_" for part in folders))
        while str(target := parent / portable_name(stem, ".png")).casefold() in taken:
            stem += f"-{index}"
        taken.add(str(target).casefold())
        targets.append(target)
    return targets
