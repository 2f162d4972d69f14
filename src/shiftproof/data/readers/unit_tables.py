"""Units and groups from a table that lies apart from the images' labels."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from shiftproof.core.errors import InputError, warn
from shiftproof.core.text import a_few, counted
from shiftproof.data.class_names import visible
from shiftproof.data.readers.columns import text_column
from shiftproof.data.readers.conventions import place, position
from shiftproof.data.readers.label_table import LabelTable, label_table, read_sheet
from shiftproof.data.readers.listing import Listing
from shiftproof.data.readers.path_index import PathIndex
from shiftproof.data.readers.sheet import Row, refuse
from shiftproof.data.reading import Reading


def with_given_units(listing: Listing, reading: Reading) -> Listing:
    """The table of --units may also cover the command's other sets, or only those."""
    if reading.units is None:
        return listing
    file = Path(os.path.expanduser(reading.units))  # noqa: PTH111  (Path's form may raise.)
    table = label_table(read_sheet(file, reading), reading, labelled=False)
    if "unit" not in table.columns:
        raise InputError(
            f"{file}: has no rows under a column `{reading.unit_column or 'unit'}`. Start it with "
            f"path,unit, or give --unit-column one of {a_few(table.sheet.headings, 12)}."
        )
    refuse(
        [
            f"{place(file, row.line)}: its {role} is empty. Fill it in, or remove the row."
            for row in table.rows
            for role in ("path", "unit")
            if not row.cells[role]
        ]
    )
    return with_rows(
        listing, [row.cells if row else None for row in _rows_of(listing, table)], file
    )


def with_rows(listing: Listing, rows: Sequence[Mapping[str, str] | None], table: Path) -> Listing:
    """`rows` has each image's cells, if the table lists it."""
    for role in ("unit", "group"):
        cells = [row.get(role, "") if row else "" for row in rows]
        if not any(cells):
            continue
        if lacking := [name for name, cell in zip(listing.names, cells, strict=True) if not cell]:
            warn(
                f"{table}: gives no {role} for {counted(len(lacking), 'image')} of "
                f"{listing.origin}, such as {lacking[0]!r}. Add the rows, unless those images "
                "have nothing in common with any other."
            )
        alone = listing.names if role == "unit" else ["other"] * len(cells)
        found = text_column([cell or name for cell, name in zip(cells, alone, strict=True)])
        listing = replace(listing, **{f"{role}s": found})  # type: ignore[arg-type]
    return listing


def _rows_of(listing: Listing, table: LabelTable) -> list[Row | None]:
    """A row means the file that it leads to, or else the image with which it ends alike."""
    files = listing.home.files if listing.home else ()
    paths = [os.path.abspath(file) for file in files] or listing.names  # noqa: PTH100
    real = {os.path.realpath(file): image for image, file in enumerate(files)}
    index, best, is_for_others = PathIndex(paths), dict[int, tuple[float, Row]](), False
    for row in table.rows:
        typed = table.file.parent / row.cells["path"].replace("\\", "/")
        if not os.path.isfile(typed):  # noqa: PTH113  (Path's form may raise.)
            images, depth = index.longest(row.cells["path"])
        elif (own := real.get(os.path.realpath(typed))) is not None:
            images, depth = [own], len(paths[own])
        else:
            is_for_others = True
            continue
        if len(images) > 1:
            raise InputError(
                f"{place(table.file, row.line)}: {row.cells['path']!r} could be "
                f"{paths[images[0]]!r} or {paths[images[1]]!r}. Give more of its path."
            )
        for image in images:
            rank, first = best.setdefault(image, (depth, row))
            if depth > rank:
                best[image] = depth, row
            elif depth == rank and visible(first.cells["unit"]) != visible(row.cells["unit"]):
                raise InputError(
                    f"{place(table.file, row.line)}: {listing.names[image]!r} has another unit on "
                    f"{position(table.file, first.line)}. Keep one, or give more of each path."
                )
    if not best and not is_for_others:
        warn(
            f"{table.file}: names no image of {listing.origin}, so those count as independent. "
            "Paths start at the table's folder."
        )
    return [best[image][1] if image in best else None for image in range(len(paths))]
