"""Tables of image files, with labels and optionally a split, a group and a unit."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from shiftproof.core.errors import InputError, did_you_mean, warn
from shiftproof.core.text import counted, in_unicode
from shiftproof.data.class_names import match_key, tidy, visible
from shiftproof.data.readers.conventions import SPLIT_CELLS, SPLITS, is_in_memory, place, position
from shiftproof.data.readers.folders import FilePictures
from shiftproof.data.readers.label_maps import names_of
from shiftproof.data.readers.label_table import LabelTable
from shiftproof.data.readers.listing import Column, Home, Listing, NoLabelsError, Parts, Some
from shiftproof.data.readers.locating import Found, Images, locate
from shiftproof.data.readers.sheet import refuse
from shiftproof.data.reading import Reading


class UnreadLabelsError(NoLabelsError):
    """There may be labels, so going on without them needs a warning."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A row with its file. `split` is empty where the row's own is not understood."""

    table: LabelTable
    line: int
    cells: Mapping[str, str]
    files: Found
    split: str

    @property
    def typed(self) -> str:
        return self.cells["path"].replace("\\", "/")

    @property
    def identity(self) -> str:
        return os.path.normpath(self.files[0]) if self.files else self.typed

    @property
    def label(self) -> str:
        return self.cells.get("label", "")


def table_parts(table: LabelTable, labelled: bool | None, reading: Reading) -> Parts:
    """With `labelled` None, the caller can do without labels."""
    file = table.file
    if not table.rows:
        raise InputError(f"{file}: lists no images. Give each a row under the header.")
    if labelled is not False and not table.has_labels:
        raise (UnreadLabelsError if table.may_have_labels else NoLabelsError)(
            table.lack_of_labels()
        )
    entries = entries_of(table, Images.near(file), Images.given(reading))
    return parts_of_entries(entries, file, labelled is not False, reading)


def entries_of(table: LabelTable, near: Images, root: Images | None) -> list[Entry]:
    return [
        Entry(table, row.line, row.cells, files, SPLIT_CELLS.get(match_key(split), ""))
        for row, files in zip(table.rows, locate(table, near, root), strict=True)
        for split in [row.cells.get("split", "train")]
    ]


def parts_of_entries(
    entries: Sequence[Entry], origin: Path, labelled: bool, reading: Reading
) -> Parts:
    """`origin` is the one table, or the folder of several."""
    tables = list(dict.fromkeys(entry.table for entry in entries))
    refuse([fault for table in tables for fault in table.faults])
    bare = set()
    if labelled:
        # A contest's test split has no labels, and a tool exports what nobody has labelled yet.
        bare = {x.split for x in entries} - {"", *(x.split for x in entries if x.label)}
        entries = [entry for entry in entries if entry.split not in bare]
        kept = [entry for entry in entries if entry.label or not entry.table.sheet.is_export]
        if lacking := len(entries) - len(kept):
            warn(f"{origin}: left out {counted(lacking, 'row')} with no label.")
        entries = kept
    refuse([f"{place(x.table.file, x.line)}: {cause}" for x, cause in _faults(entries)])
    once = list({entry.identity: entry for entry in entries}.values())
    if labelled and not is_in_memory(origin) and not all(table.is_plain for table in tables):
        names = names_of({entry.label for entry in once}, tables[0].file, reading.encoding)
        once = [replace(x, cells={**x.cells, "label": names.get(x.label, x.label)}) for x in once]
    return {
        split: partial(_listing, origin, [x for x in once if x.split == split], labelled)
        for split in dict.fromkeys(entry.split for entry in once)
    } | {split: partial(_no_labels, origin, split) for split in bare}


def _no_labels(origin: Path, split: str) -> Listing:
    raise NoLabelsError(
        f"{origin}: its {split} split has no labels. Only --field, --shift and --anomaly need none."
    )


def _faults(entries: Sequence[Entry]) -> Iterator[tuple[Entry, str]]:
    by_file: dict[str, Entry] = {}
    by_unit: dict[str, Entry] = {}
    for entry in entries:
        cells, name = entry.cells, entry.typed
        first = by_file.setdefault(entry.identity, entry)
        peer = by_unit.setdefault(visible(cells.get("unit", "")), entry)
        if empty := [key for key, cell in cells.items() if not cell]:
            other = " Or give --unit-column none." * (empty[0] == "unit")
            yield entry, f"its {empty[0]} is empty. Fill it in, or remove the row.{other}"
        elif not entry.files:
            start = "the working" if is_in_memory(entry.table.file) else "the table's"
            remedy = f"Paths start at {start} folder, or at --image-root."
            yield entry, f"there is no file {name!r}. {remedy}"
        elif len(entry.files) > 1:
            both = " or ".join(repr(in_unicode(str(file))) for file in entry.files[:2])
            yield entry, f"{name!r} could be {both}. Give more of its path, or --image-root."
        elif not entry.split:
            hint = did_you_mean(cells["split"], SPLITS)
            yield entry, f"{cells['split']!r} is no split{hint}. Use train, val or test."
        elif role := next((key for key in cells if _differs(first, entry, key)), None):
            yield entry, f"{name!r} has another {role} {_where(first, entry)}. Keep one."
        elif "unit" in cells and peer.split != entry.split:
            yield (
                entry,
                f"the unit {cells['unit']!r} is in another split {_where(peer, entry)}, which "
                "would flatter the results. Keep each unit in one split, or give "
                "--unit-column none.",
            )


def _where(other: Entry, seen_from: Entry) -> str:
    if other.table is seen_from.table:
        return f"on {position(other.table.file, other.line)}"
    return f"at {place(other.table.file, other.line)}"


def _differs(first: Entry, second: Entry, key: str) -> bool:
    if key == "split":
        return first.split != second.split
    if first is second or key == "path":
        return False
    return match_key(first.cells.get(key, "")) != match_key(second.cells[key])


def _name(entry: Entry, folder: Path) -> str:
    file = entry.files[0]
    if entry.table.sheet.unpacked:
        return in_unicode(f"{file.parent.name}/{file.name}")
    if file == folder / entry.typed:
        return entry.typed
    return in_unicode(Path(os.path.relpath(file, folder)).as_posix())


def _listing(path: Path, entries: Sequence[Entry], labelled: bool) -> Listing:
    origin = in_unicode(str(path))

    def named(key: str) -> Column | None:
        if not all(key in entry.cells for entry in entries):
            return None
        return Column.of([tidy(entry.cells[key]) for entry in entries])

    columns = named("label") if labelled else None, named("group"), named("unit")
    folder = path if path.is_dir() else path.parent
    names = tuple(_name(entry, folder) for entry in entries)
    if held := entries[0].table.sheet.pictures:
        return Listing(origin, Some(held, np.array([x.line for x in entries])), names, *columns)
    files = [entry.files[0] for entry in entries]
    home = Home(files[0] if is_in_memory(path) else path, entries[0].split, files)
    return Listing(origin, FilePictures(files), names, *columns, home=home)
