"""The list that asks for labels, and the tables in which they come back."""

import csv
import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from shiftproof.core.errors import InputError, warn
from shiftproof.core.tables import write_csv
from shiftproof.core.text import a_few, counted
from shiftproof.data.readers import conventions
from shiftproof.data.readers.label_maps import names_of
from shiftproof.data.readers.label_table import label_table, read_sheet
from shiftproof.data.readers.sheet import Row, refuse
from shiftproof.data.reading import AS_FOUND, Reading
from shiftproof.field.labelling.matching import Field, as_listed, token
from shiftproof.field.labelling.record import content_of
from shiftproof.field.labelling.spelling import Answers, loose, unmarked

LIST = "to-label.csv"
_HEADER = ["path", "label"]


@dataclass(frozen=True)
class Given:
    """A labelled row. `image` is None if it matches no field image; `label` is then as typed."""

    table: Path
    line: int
    path: str
    image: int | None
    label: str
    typed: str

    @property
    def place(self) -> str:
        return conventions.place(self.table, self.line)


def write_list(folder: Path, paths: Sequence[str]) -> None:
    """Write to-label.csv, unless a user has written in the one that is there."""
    file = folder / LIST
    listed = untouched_paths(file)
    if listed is None:
        _warn_if_incomplete(file, paths)
    elif not listed or listed != [as_listed(path) for path in paths]:
        write_csv(file, _HEADER, ((path, "") for path in paths))


def untouched_paths(file: Path) -> list[str] | None:
    """The paths of a list that holds nothing else. None if it does, or was saved in another way."""
    try:
        rows = list(csv.reader(io.StringIO(content_of(file).decode(), newline=""), strict=True))
    except (UnicodeError, csv.Error):
        return None
    if rows and (rows[0] != _HEADER or any(row[1:] != [""] for row in rows[1:])):
        return None
    return [unmarked(row[0]).strip() for row in rows[1:]]


def label_rows(file: Path, reading: Reading, answers: Answers) -> list[Row]:
    """Each has a `path` and a `label`. Numbers that are no answers may have a file of names."""
    table = label_table(read_sheet(file, reading), reading)
    if set(table.sheet.headings) >= conventions.PREDICTION_HEADINGS:
        raise InputError(
            f"{file}: holds the answers of `predict`, against which a model would always be right. "
            "Label the images in label.html or to-label.csv."
        )
    if table.rows and "label" not in table.rows[0].cells:
        raise InputError(table.lack_of_labels())
    refuse(table.faults)
    labels = {row.cells["label"] for row in table.rows} - {""}
    names = {} if all(map(answers.meanings, labels)) else names_of(labels, file, reading.encoding)
    return [
        Row(row.line, {"path": row.cells["path"], "label": names.get(label, label)})
        for row in table.rows
        for label in [row.cells["label"]]
    ]


def labelled(rows: Sequence[Row]) -> list[Row]:
    """A header that stands again where two files were joined is no label."""
    return [
        row
        for row in rows
        if (label := loose(row.cells["label"])) and [loose(row.cells["path"]), label] != _HEADER
    ]


def typed_token(row: Row) -> str:
    return token(repr([loose(unmarked(row.cells[name])) for name in _HEADER]).encode())


def understand(
    table: Path, rows: Sequence[Row], field: Field, answers: Answers, seen: Collection[str] = ()
) -> tuple[list[Given], list[str]]:
    """The labelled rows whose `typed_token` was not `seen`, and the faults among them."""
    fresh = [row for row in labelled(rows) if typed_token(row) not in seen]
    cells = {row.cells["path"] for row in fresh}
    found = field.find(cells, table, (row.cells["path"] for row in rows))
    meanings, fault = cache(answers.meanings), cache(answers.fault)
    given, faults = [], []
    for row in fresh:
        path, label = row.cells["path"], row.cells["label"]
        images, place = found[path], conventions.place(table, row.line)
        if not path:
            faults.append(f"{place}: has a label but no path. Fill it in, or remove the row.")
        elif len(images) > 1:
            both = " or ".join(repr(field.paths[image]) for image in images[:2])
            faults.append(f"{place}: {path!r} could be {both}. Give more of its path.")
        elif not images:
            given.append(
                Given(table, row.line, unmarked(path), None, unmarked(label), typed_token(row))
            )
        elif len(meanings(label)) != 1:
            faults.append(f"{place}: {fault(label)}")
        else:
            path = as_listed(field.paths[images[0]])
            given.append(
                Given(table, row.line, path, images[0], meanings(label)[0], typed_token(row))
            )
    _warn_of_lost_digits(table, {row.label for row in given}, answers)
    return given, faults


def _warn_of_lost_digits(table: Path, used: Collection[str], answers: Answers) -> None:
    for name in sorted(used):
        alike = answers.of_equal_value(name)
        if len(alike) > 1 and name == min(alike, key=len) and sum(n in used for n in alike) == 1:
            warn(
                f"{table}: of the classes {a_few(alike)}, it has only {name!r}. A spreadsheet "
                "writes them all so. Check these labels, with the column formatted as text."
            )


def _warn_if_incomplete(file: Path, paths: Sequence[str]) -> None:
    try:
        rows = label_table(read_sheet(file, AS_FOUND), AS_FOUND, labelled=False).rows
    except InputError:
        return  # It is being edited. The next run reads it, and names the fault.
    found = Field(paths).find({row.cells["path"] for row in rows}, file).values()
    if lacking := len(set(paths)) - len({images[0] for images in found if len(images) == 1}):
        warn(
            f"{file}: was edited, so it stays as it is, though it lacks "
            f"{counted(lacking, 'field image')}. Rename it to get a whole list."
        )
