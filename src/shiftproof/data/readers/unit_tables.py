"""Units and groups from a table's columns, or from a table of their own."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from shiftproof.core.errors import InputError, did_you_mean, warn
from shiftproof.core.text import a_few, counted
from shiftproof.data.class_names import visible
from shiftproof.data.readers import headings
from shiftproof.data.readers.conventions import UNIT_WORDS, place, plain, position
from shiftproof.data.readers.label_table import LabelTable, label_table, read_sheet
from shiftproof.data.readers.listing import Listing
from shiftproof.data.readers.path_index import PathIndex
from shiftproof.data.readers.sheet import Row
from shiftproof.data.readers.table import Entry
from shiftproof.data.reading import Reading

_ID = re.compile(r"[^\W\d][\w-]*\d[\w-]*|\d{4,}")


def check_units(table: LabelTable, reading: Reading) -> None:
    """An id that repeats is never passed over in silence, unless the user has chosen."""
    sheet, chosen, asked = table.sheet, table.columns.get("unit"), reading.unit_column
    if asked == headings.NO_UNITS or reading.units is not None:
        return
    spare = headings.spare_columns(sheet, table.columns.values())
    shared = [] if chosen else headings.shared(sheet, spare, table.columns.get("label"))
    if asked and shared:
        raise InputError(
            f"{sheet.file}: has no column {asked!r}{did_you_mean(asked, sheet.headings)}. Give "
            f"--unit-column one of {a_few(shared, 12)}. If it is meant for another table, call "
            "that table's column `unit` instead."
        )
    if ids := [x for x in shared if headings.is_id(x) or all(map(_ID.fullmatch, sheet.column(x)))]:
        warn(
            f"{sheet.file}: images share their {a_few(ids)}, yet count as independent. If that is "
            "a patient, clip or part, name it with --unit-column. If not, give --unit-column none."
        )
    elif asked and not headings.called(sheet, {plain(asked)}):
        warn(f"{sheet.file}: has no column {asked!r}, which --unit-column names.")
    elif chosen and not asked and not plain(chosen).startswith(("unit", *UNIT_WORDS)):
        warn(
            f"{sheet.file}: images that share their {chosen!r} stay in one split. --unit-column "
            "names another column, or none."
        )


def with_entries(listing: Listing, entries: Sequence[Entry], reading: Reading) -> Listing:
    """A table among the images gives their units and groups, even where it gives no labels."""
    for table in dict.fromkeys(entry.table for entry in entries):
        check_units(table, reading)
    known = [entry for entry in entries if entry.cells.keys() & {"unit", "group"}]
    if not known or listing.home is None:
        return listing
    cells = {entry.identity: entry.cells for entry in known}
    rows = [cells.get(os.path.normpath(file), {}) for file in listing.home.files]
    return _with_rows(listing, rows, known[0].table.file)


def with_given_units(listing: Listing, reading: Reading) -> Listing:
    """The table of --units may also cover the command's other sets, or only those."""
    if reading.units is None:
        return listing
    file = Path(os.path.expanduser(reading.units))  # noqa: PTH111  (Path's form may raise.)
    table = label_table(read_sheet(file, reading), reading, labelled=False)
    if "unit" not in table.columns:
        others = [x for x in table.sheet.headings if table.rows and x not in table.columns.values()]
        option = f", or give --unit-column one of {a_few(others, 12)}" * bool(others)
        raise InputError(
            f"{file}: has no rows under a column `unit`. Start it with path,unit{option}."
        )
    found = _rows_of(listing, table)
    rows = [found[image].cells if image in found else {} for image in range(len(listing.names))]
    return _with_rows(listing, rows, file)


def _with_rows(listing: Listing, rows: Sequence[Mapping[str, str]], table: Path) -> Listing:
    units, groups = ([row.get(role, "") for row in rows] for role in ("unit", "group"))
    if any(units) and not all(units):
        warn(
            f"{table}: gives no unit for {counted(units.count(''), 'image')} of {listing.origin}, "
            f"such as {listing.names[units.index('')]!r}. Add them, unless they are independent."
        )
    return listing.declaring(units, groups)


def _rows_of(listing: Listing, table: LabelTable) -> dict[int, Row]:
    """A row means the file that it leads to, or else the image with which it ends alike."""
    files = listing.home.files if listing.home else ()
    paths = [os.path.abspath(file) for file in files] or listing.names  # noqa: PTH100
    real = {os.path.realpath(file): image for image, file in enumerate(files)}
    index, best, is_for_others = PathIndex(paths), dict[int, tuple[int, Row]](), False
    for row in table.rows:
        path, where = row.cells["path"], place(table.file, row.line)
        if empty := [role for role in ("path", "unit") if not row.cells[role]]:
            raise InputError(f"{where}: its {empty[0]} is empty. Fill it in, or remove the row.")
        if not os.path.isfile(typed := table.file.parent / path.replace("\\", "/")):  # noqa: PTH113
            images, depth = index.longest(path)
        elif (own := real.get(os.path.realpath(typed))) is not None:
            images, depth = [own], len(paths[own])
        else:
            images, is_for_others = [], True
        if len(images) > 1:
            both = " or ".join(repr(paths[image]) for image in images[:2])
            raise InputError(f"{where}: {path!r} could be {both}. Give more of its path.")
        for image in images:
            rank, first = best.setdefault(image, (depth, row))
            if depth > rank:
                best[image] = depth, row
            elif depth == rank and visible(first.cells["unit"]) != visible(row.cells["unit"]):
                raise InputError(
                    f"{where}: {listing.names[image]!r} has another unit on "
                    f"{position(table.file, first.line)}. Keep one, or give more of each path."
                )
    if not best and not is_for_others:
        warn(
            f"{table.file}: names no image of {listing.origin}. Paths start at the table's folder."
        )
    return {image: row for image, (_, row) in best.items()}
