"""A CSV list of image files, with labels and optionally a split, a group and a unit."""

import codecs
import csv
import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from shiftproof.core.errors import InputError, did_you_mean, warn
from shiftproof.core.text import counted, in_unicode
from shiftproof.data.class_names import match_key, tidy
from shiftproof.data.limits import MOST_TABLE_BYTES, check_images
from shiftproof.data.readers.columns import column
from shiftproof.data.readers.folders import SPLITS, FilePictures
from shiftproof.data.readers.listing import Column, Home, Listing, NoLabelsError, Parts

SUFFIXES = (".csv", ".tsv")
_HEADERS = {
    "path": ("path", "filepath", "imagepath", "file", "filename", "image"),
    "label": ("label", "class", "category"),
    "split": ("split",),
    "group": ("group",),
    "unit": ("unit",),
}
_DELIMITERS = ",;\t"
_MOST_TITLE_LINES = 50
_MOST_FAULTS = 10


@dataclass(frozen=True)
class _Row:
    line: int
    cells: Mapping[str, str]

    @property
    def name(self) -> str:
        return self.cells["path"].replace("\\", "/")

    @property
    def split(self) -> str:
        return SPLITS.get(match_key(self.cells.get("split", "train")), "")


def table_parts(table: Path, labelled: bool) -> Parts:
    """Paths are relative to the table. Every cell is text, as typed."""
    rows = list(_rows(table))
    if not rows:
        raise InputError(f"{table}: lists no images. Give each a row under the header.")
    if labelled and "label" not in rows[0].cells:
        raise NoLabelsError(f"{table}: has no column `label`. Add one, with each image's class.")
    if faults := [f"{table}:{line}: {cause}" for line, cause in _faults(table, rows, labelled)]:
        more = [f"… and {len(faults) - _MOST_FAULTS:,} more."] * (len(faults) > _MOST_FAULTS)
        raise InputError("\n".join(faults[:_MOST_FAULTS] + more))
    once = list({_identity(table, row): row for row in rows}.values())
    if len(once) < len(rows):
        warn(f"{table}: left out {counted(len(rows) - len(once), 'row')} that only repeat others.")
    return {
        split: partial(_listing, table, [row for row in once if row.split == split], labelled)
        for split in dict.fromkeys(row.split for row in once)
    }


def _text(table: Path) -> str:
    try:
        if table.stat().st_size > MOST_TABLE_BYTES:
            raise InputError(
                f"{table}: is over {MOST_TABLE_BYTES / 1e9:g} GB, the limit for a table. Drop the "
                "columns that are not read, or some rows."
            )
        content = table.read_bytes()
    except OSError as error:
        raise InputError(f"{table}: cannot be read ({error.strerror}). Check it.") from error
    encodings = ["utf-8-sig", "cp1252"]
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif b"\0" in content[:2]:
        encodings = ["utf-16-le" if content[0] else "utf-16-be"]
    for encoding in encodings:
        try:
            return content.decode(encoding)
        except UnicodeError:
            continue
    raise InputError(f"{table}: is not text that can be read. Save it as a UTF-8 CSV file.")


def _rows(table: Path) -> Iterator[_Row]:
    lines = io.StringIO(_text(table), newline="").readlines()
    check_images(len(lines) - _MOST_TITLE_LINES, table)
    start, delimiter, header = _find_header(table, lines)
    columns = _columns(table, start + 1, header)
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
    line = start + 2
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(
                    f"{table}:{line}: has more cells than the header. Put quotes around a cell "
                    f"that holds {delimiter!r}."
                )
            padded = [cell.strip() for cell in cells] + [""] * len(header)
            own = {name: padded[index] for name, index in columns.items()}
            if any("\n" in cell or "\r" in cell for cell in own.values()):
                raise InputError(f"{table}:{line}: a quote is not closed on this line. Close it.")
            if any(padded):
                yield _Row(line, own)
            line = start + 2 + reader.line_num
    except csv.Error as error:
        raise InputError(f"{table}:{line}: is not valid CSV ({error}). Repair it.") from error


def _find_header(table: Path, lines: Sequence[str]) -> tuple[int, str, list[str]]:
    """The line that names the most columns, a path among them. A title may hold one such word."""
    known, found = {name for names in _HEADERS.values() for name in names}, []
    for index, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            header = [re.sub(r"[\W_]", "", cell.casefold()) for cell in _cells(line, delimiter)]
            if set(header) & set(_HEADERS["path"]):
                rank = (len(known & set(header)), -index, len(header))
                found.append((rank, index, delimiter, header))
    if not found:
        raise InputError(f"{table}: has no header with a column `path`. Start it with: path,label")
    return max(found)[1:]


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []  # It is no header.


def _columns(table: Path, line: int, header: Sequence[str]) -> dict[str, int]:
    """A column's own name wins over its other names."""
    columns = {}
    for name, aliases in _HEADERS.items():
        wanted = (name,) if name in header else aliases
        places = [index for index, cell in enumerate(header) if cell in wanted]
        if len(places) > 1:
            raise InputError(f"{table}:{line}: two columns could be `{name}`. Name only one so.")
        if places:
            columns[name] = places[0]
    return columns


def _faults(table: Path, rows: Sequence[_Row], labelled: bool) -> Iterator[tuple[int, str]]:
    by_file: dict[str, _Row] = {}
    by_unit: dict[str, _Row] = {}
    for row in rows:
        first = by_file.setdefault(_identity(table, row), row)
        peer = by_unit.setdefault(tidy(row.cells.get("unit", "")), row)
        if empty := [
            key for key, cell in row.cells.items() if not cell and (labelled or key != "label")
        ]:
            yield row.line, f"its {empty[0]} is empty. Fill it in, or remove the row."
        elif not os.path.isfile(table.parent / row.name):  # noqa: PTH113  (Path's form may raise.)
            yield row.line, f"there is no file {row.name!r}. Paths start at the table's folder."
        elif not row.split:
            typed = row.cells["split"]
            hint = did_you_mean(typed, SPLITS)
            yield row.line, f"{typed!r} is no split{hint}. Use train, val or test."
        elif other := next((key for key in row.cells if _differs(first, row, key)), None):
            yield row.line, f"{row.name!r} has another {other} on line {first.line}. Keep one."
        elif "unit" in row.cells and peer.split != row.split:
            yield (
                row.line,
                f"the unit {row.cells['unit']!r} is in another split on line {peer.line}, which "
                "would flatter the results. Keep each unit in one split.",
            )


def _differs(first: _Row, second: _Row, key: str) -> bool:
    if key == "split":
        return first.split != second.split
    return key != "path" and match_key(first.cells[key]) != match_key(second.cells[key])


def _identity(table: Path, row: _Row) -> str:
    return os.path.normpath(table.parent / row.name)


def _listing(table: Path, rows: Sequence[_Row], labelled: bool) -> Listing:
    origin = in_unicode(str(table))

    def named(key: str) -> Column | None:
        if key not in rows[0].cells:
            return None
        return column(np.array([tidy(row.cells[key]) for row in rows]), len(rows), origin)

    pictures = FilePictures([table.parent / row.name for row in rows])
    labels = named("label") if labelled else None
    names = tuple(row.name for row in rows)
    home = Home(table, rows[0].split, pictures.files)
    return Listing(origin, pictures, names, labels, named("group"), named("unit"), home=home)
