"""A table's rows as a path and a label each, whatever its format and its columns."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shiftproof.core.text import a_few
from shiftproof.data.class_names import is_number, match_key, visible
from shiftproof.data.readers import conventions, headings
from shiftproof.data.readers.conventions import place, plain
from shiftproof.data.readers.delimited import one_line, read_delimited
from shiftproof.data.readers.exports import JSON, leaves, read_json, read_xml, sheet_of
from shiftproof.data.readers.parquet import read_parquet
from shiftproof.data.readers.sheet import Row, Sheet
from shiftproof.data.readers.workbooks import read_workbook
from shiftproof.data.reading import Reading

BOXES = (
    "holds boxes or outlines, and a classifier gives a whole image one class. Cut each box out as "
    "an image of its own, in a folder named after its class."
)


@dataclass(frozen=True, eq=False)
class LabelTable:
    """Each row has a `path`, and the `label`, `split`, `group` and `unit` that the table has.

    Attributes:
        columns: The table's own heading for each of those. One-hot labels have none.
        candidates: Where there are no labels, the columns that might hold them.
        faults: The rows whose one label cannot be told.
    """

    sheet: Sheet
    rows: Sequence[Row]
    columns: Mapping[str, str]
    candidates: Sequence[str]
    faults: Sequence[str]

    @property
    def file(self) -> Path:
        return self.sheet.file

    @property
    def has_labels(self) -> bool:
        return any(row.cells.get("label") for row in self.rows)

    @property
    def may_have_labels(self) -> bool:
        return bool(self.candidates) and "label" not in self.columns

    @property
    def is_plain(self) -> bool:
        """Whether it is a CSV file with our own headings."""
        own = {plain(self.columns.get(role, "")) for role in ("path", "label")}
        return self.sheet.has_header and not self.sheet.is_export and own <= conventions.PLAIN

    def lack_of_labels(self) -> str:
        if "label" in self.columns:
            return f"{self.file}: has no labels. Fill in its column `{self.columns['label']}`."
        if conventions.is_in_memory(self.file) and len(self.sheet.headings) == 1:
            return f"{self.file}: has no labels. Give (images, labels), or a dict of path: label."
        option = f"--label-column one of {a_few(self.candidates, 12)}."
        if headings.has_boxes(self.sheet):
            return f"{self.file}: {BOXES} To classify the whole scenes, give {option}"
        remedy = f"Give {option}" if self.candidates else "Add one, with each image's class."
        return f"{self.file}: has no column `label`. {remedy}"


def read_sheet(file: Path, reading: Reading) -> Sheet:
    wanted = [str(each) for each in (reading.path_column, reading.label_column) if each]
    match conventions.format_of(file):
        case "workbook":
            return read_workbook(file, wanted)
        case "parquet":
            return read_parquet(file, reading.path_column)
        case "json":
            return read_json(file, reading.encoding)
        case "xml":
            return read_xml(file, reading.encoding)
    sheet = read_delimited(file, reading.encoding, wanted)
    if conventions.EXPORT_HEADINGS.isdisjoint(map(plain, sheet.headings)):
        return sheet
    # They keep an image's answers in one cell, as JSON.
    records = ((x.line, {key: _parsed(cell) for key, cell in x.cells.items()}) for x in sheet.rows)
    return sheet_of(file, records)


def label_table(sheet: Sheet, reading: Reading, labelled: bool | None = True) -> LabelTable:
    """With `labelled` None the labels may be absent, so stray marks are none."""
    if not sheet.rows:
        return LabelTable(sheet, [], {}, [], [])
    columns, marks, candidates = headings.roles(sheet, reading, labelled)
    folder, faults = headings.folder_column(sheet, columns["path"]), list[str]()
    rows = []
    for row in sheet.rows:
        cells = {role: row.cells.get(heading, "") for role, heading in columns.items()}
        for role in cells.keys() - {"path"}:
            cell = one_line(sheet.file, row.line, cells[role])
            cells[role] = cell if visible(cell) and cell not in conventions.ERRORS else ""
        if folder and row.cells.get(folder) and re.fullmatch(r"[^/\\]+", cells["path"]):
            cells["path"] = f"{row.cells[folder]}/{cells['path']}"
        if "split" in cells and (sheet.is_export or not sheet.has_header):
            cells["split"] = cells["split"] or "train"
        if marks or "label" in cells:
            labels = headings.marked(row, marks) if marks else _labels_in(cells["label"])
            faults += (f"{place(sheet.file, row.line)}: {x}" for x in _faults(row, labels, marks))
            cells["label"] = labels[0].strip() if labels else ""
        rows.append(Row(row.line, cells))
    return LabelTable(sheet, rows, columns, candidates, faults or _lists_of_tags(sheet.file, rows))


def _faults(row: Row, labels: Sequence[str], marks: Sequence[str]) -> Iterator[str]:
    for heading in marks:
        if headings.is_odd(cell := row.cells.get(heading, "")):
            yield f"has {cell!r} under {heading!r}. With a column for each class, write 1 or 0."
    if len(labels) > 1:
        yield (
            f"has {len(labels)} labels, {a_few(labels)}. An image has one class. Keep one, or name "
            "one column with --label-column."
        )


def _lists_of_tags(file: Path, rows: Sequence[Row]) -> list[str]:
    """Such as "red blue", beside "blue red" or beside both "red" and "blue"."""
    lines = {row.cells.get("label", ""): row.line for row in reversed(rows)}
    spelt = {match_key(label): label for label in lines if label}
    # Among hundreds of classes, a few such as "baseball bat" are made of others by chance.
    for marks, least in ((r"[,;|/+&]| and ", 0), (r"[\s,;|/+&]", len(spelt) / 50)):
        tags = {
            x: [tag for y in re.split(marks, x) if (tag := y.strip(" '\"()[]{}"))] for x in spelt
        }
        orders = {frozenset(own): own for own in tags.values()}
        lists = [x for x, own in tags.items() if len(set(own)) > 1 and not is_number(own[0])]
        found = [x for x in lists if all(frozenset([tag]) in orders for tag in tags[x])]
        found = [x for x in lists if orders[frozenset(tags[x])] != tags[x]] or found * (
            len(found) > least
        )
        if found:
            return [
                f"{place(file, lines[spelt[found[0]]])}: {spelt[found[0]]!r} is several tags, and "
                "each image has one label. Keep one. If they make a class of their own, join them "
                "with _, always in one order."
            ]
    return []


def _labels_in(cell: str) -> list[str]:
    """Tools write choices as ["a", "b"] or {"choices": ["a"]}. The class "[0, 10]" is no list."""
    if cell[:2] in ('["', "['", '{"', "[{", "[]"):
        return list(dict.fromkeys(text for _, text in leaves(_parsed(cell)) if text))
    return [cell] if cell else []


def _parsed(cell: str) -> Any:
    if cell.startswith(("[", "{")):
        for parse in (JSON.decode, ast.literal_eval):  # pandas writes lists as Python does.
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(cell)
    return cell
