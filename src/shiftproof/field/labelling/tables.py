"""The tables in which labels come back, and which picture each of their rows means."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from shiftproof.core.errors import InputError, warn
from shiftproof.core.text import a_few
from shiftproof.data.readers import conventions
from shiftproof.data.readers.label_maps import names_of
from shiftproof.data.readers.label_table import label_table, read_sheet
from shiftproof.data.readers.sheet import Row, refuse
from shiftproof.data.reading import Reading
from shiftproof.field.images.identity import IDENTITY
from shiftproof.field.labelling.ledger import Ledger
from shiftproof.field.labelling.matching import as_listed, token
from shiftproof.field.labelling.record import Entry
from shiftproof.field.labelling.spelling import Spelling, loose, unmarked
from shiftproof.field.labelling.to_label import HEADER, LIST

LabelMap = Mapping[str | int | os.PathLike[str], object]
"""From a path, or a position in the field, to its class."""
GIVEN_IN_PYTHON = Path("labels=")


@dataclass(frozen=True)
class Given:
    """A labelled row. `row` is None if its picture is not in the field."""

    table: Path
    line: int
    entry: Entry
    row: int | None
    typed: str | None

    @property
    def place(self) -> str:
        return conventions.place(self.table, self.line)

    @property
    def key(self) -> str:
        return self.entry.fingerprint or self.entry.path


def label_rows(file: Path, reading: Reading, spelling: Spelling) -> list[Row]:
    """Each has the cells of `HEADER`. Numbers that are no answers may have a file of names."""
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
    names = {} if all(map(spelling.meanings, labels)) else names_of(labels, file, reading.encoding)
    others = {row.line: {loose(k): x for k, x in row.cells.items()} for row in table.sheet.rows}
    return [
        Row(
            row.line,
            {name: others.get(row.line, {}).get(name, "") for name in HEADER}
            | {"path": row.cells["path"], "label": names.get(label, label)},
        )
        for row in table.rows
        for label in [row.cells["label"]]
    ]


def rows_of(labels: LabelMap, paths: Sequence[str]) -> list[Row]:
    rows = []
    for line, (key, label) in enumerate(labels.items(), start=1):
        is_path = isinstance(key, str | os.PathLike)
        if not is_path and key not in range(len(paths)):
            raise InputError(f"labels: {key!r} is neither a path nor a position in the field.")
        path = str(key) if is_path else paths[int(str(key))]
        cells = {"path": path, "label": "" if label is None or label != label else str(label)}
        rows.append(Row(line, dict.fromkeys(HEADER, "") | cells))
    return rows


def labelled(rows: Sequence[Row]) -> list[Row]:
    """A header that stands again where two files were joined is no label."""
    return [
        row
        for row in rows
        if (label := loose(row.cells["label"])) and (loose(row.cells["path"]), label) != HEADER[:2]
    ]


def table_token(table: Path) -> str:
    return "" if table.name == LIST else token(os.fsencode(table.name))[:7]


def typed_token(table: Path, row: Row) -> str:
    cells = [loose(unmarked(row.cells[name])) for name in HEADER[:2]]
    return table_token(table) + token(repr(cells).encode())


def understand(
    table: Path, rows: Sequence[Row], ledger: Ledger, listed: Sequence[Row], seen: Collection[str]
) -> tuple[list[Given], list[str]]:
    """The rows that say something new, and the faults among them.

    Args:
        listed: The rows of to-label.csv, which tell what picture a path meant at that time.
        seen: The `typed_token` of each row that was read before.
    """
    ledger.take_new_classes(dict.fromkeys(unmarked(row.cells["label"]) for row in labelled(rows)))
    spelling, pictures, answered = ledger.spelling, ledger.pictures, labelled(rows)
    cells = {row.cells["path"] for row in answered}
    found = ledger.matcher.find(cells, table, (row.cells["path"] for row in rows))
    shown = {unmarked(row.cells["path"]): row.cells for row in listed}
    meanings, fault = cache(spelling.meanings), cache(spelling.fault)
    given, faults = [], []
    for row in answered:
        path, label, purpose, stamp = (row.cells[name] for name in HEADER)
        images, place = found[path], conventions.place(table, row.line)
        image = images[0] if len(images) == 1 else None
        identity, _, count = stamp.partition(".")
        typed = (
            None if IDENTITY.fullmatch(identity) and count.isdecimal() else typed_token(table, row)
        )
        if typed in seen or (
            not typed and _is_old(ledger.history(identity), label, int(count), spelling)
        ):
            continue
        now = unmarked(path) if image is None else as_listed(pictures.paths[image])
        asked = shown.get(unmarked(path)) or shown.get(now) or dict.fromkeys(HEADER, "")
        if not IDENTITY.fullmatch(identity):
            identity = asked["fingerprint"].partition(".")[0]
        if not IDENTITY.fullmatch(identity):
            identity = "" if image is None else pictures[image]
        elif image is None or pictures[image] != identity:
            image = ledger.row_of(identity)
            now = now if image is None else as_listed(pictures.paths[image])
        if not (path or identity):
            faults.append(f"{place}: has a label but no path. Fill it in, or remove the row.")
        elif len(images) > 1 and not identity:
            both = " or ".join(repr(pictures.paths[each]) for each in images[:2])
            faults.append(f"{place}: {path!r} could be {both}. Give more of its path.")
        elif image is not None and len(meanings(label)) != 1:
            faults.append(f"{place}: {fault(label)}")
        else:
            meant = meanings(label)[0] if len(meanings(label)) == 1 else unmarked(label)
            entry = Entry(now, meant, identity, purpose=purpose or asked["purpose"])
            given.append(Given(table, row.line, entry, image, typed))
    _warn_of_lost_digits(table, {each.entry.label for each in given}, spelling)
    return given, faults


def _is_old(history: Sequence[Entry], label: str, count: int, spelling: Spelling) -> bool:
    """Whether the picture had this label when the row was written, or has been given it since."""
    since = {entry.label for entry in history[max(count - 1, 0) :]}
    meanings = spelling.meanings(label)
    # A name that is no class any more was that of a renamed one.
    return not since.isdisjoint(meanings) if meanings else label in since or len(history) > count


def _warn_of_lost_digits(table: Path, used: Collection[str], spelling: Spelling) -> None:
    for name in sorted(used):
        alike = spelling.of_equal_value(name)
        if len(alike) > 1 and name == min(alike, key=len) and sum(n in used for n in alike) == 1:
            warn(
                f"{table}: of the classes {a_few(alike)}, it has only {name!r}. A spreadsheet "
                "writes them all so. Check these labels, with the column formatted as text."
            )
