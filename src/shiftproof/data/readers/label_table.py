"""A table's rows as a path and a label each, whatever its format and its columns."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from shiftproof.core.errors import warn
from shiftproof.core.text import a_few
from shiftproof.data.class_names import visible
from shiftproof.data.readers import conventions, headings
from shiftproof.data.readers.conventions import HEADINGS, OTHER_HEADINGS, place, plain
from shiftproof.data.readers.delimited import one_line, read_delimited
from shiftproof.data.readers.exports import JSON, leaves, read_json, read_xml, sheet_of
from shiftproof.data.readers.parquet import read_parquet
from shiftproof.data.readers.sheet import Row, Sheet
from shiftproof.data.readers.workbooks import read_workbook
from shiftproof.data.reading import Reading


@dataclass(frozen=True, eq=False)
class LabelTable:
    """Each row has a `path`, and the `label`, `split`, `group` and `unit` that the table has.

    Attributes:
        columns: The table's own heading for each of those. One-hot labels have none.
        is_guess: No heading or option says that this is the column of labels.
        candidates: Where there are no labels, the columns that might hold them.
        faults: The rows whose one label cannot be told.
    """

    sheet: Sheet
    rows: Sequence[Row]
    columns: Mapping[str, str]
    is_guess: bool
    candidates: Sequence[str]
    faults: Sequence[str]

    @property
    def file(self) -> Path:
        return self.sheet.file

    @property
    def has_labels(self) -> bool:
        return any(row.cells.get("label") for row in self.rows)

    @property
    def is_plain(self) -> bool:
        """Whether it is a CSV file with our own headings."""
        return not self.sheet.is_export and all(
            plain(self.columns.get(role, "")) in " ".join(HEADINGS[role]).split()
            and self.sheet.has_header
            for role in ("path", "label")
        )

    def lack_of_labels(self) -> str:
        if "label" in self.columns:
            return f"{self.file}: has no labels. Fill in its column `{self.columns['label']}`."
        if conventions.is_in_memory(self.file) and len(self.sheet.headings) == 1:
            return f"{self.file}: has no labels. Give (images, labels), or a dict of path: label."
        remedy = "Add one, with each image's class."
        if self.candidates:
            remedy = f"Give --label-column one of {a_few(self.candidates, 12)}."
        return f"{self.file}: has no column `label`. {remedy}"

    def tell_of_guess(self) -> None:
        if self.is_guess:
            warn(
                f"{self.file}: its column {self.columns['label']!r} is taken for the labels. "
                "--label-column names another."
            )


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
    return sheet_of(
        file, ((x.line, {k: _parsed(v) for k, v in x.cells.items()}) for x in sheet.rows)
    )


def label_table(sheet: Sheet, reading: Reading, labelled: bool | None = True) -> LabelTable:
    """With `labelled` None the labels may be absent, so a column of other things is not guessed."""
    if not sheet.rows:
        return LabelTable(sheet, [], {}, False, [], [])
    found = {role: headings.named(sheet, role, HEADINGS[role]) for role in ("split", "group")}
    path = (
        "path"
        if sheet.unpacked or sheet.pictures
        else headings.given(sheet, "path", reading.path_column)
    )
    found["path"] = path or headings.path_column(sheet)
    found["unit"] = headings.unit_column(sheet, reading.unit_column, [], "")
    spare, marks, is_guess = headings.spare_columns(sheet, list(found.values())), [], False
    candidates = [each for each in spare if headings.could_be_classes(sheet, each)]
    if labelled is not False:
        label = headings.given(sheet, "label", reading.label_column) if spare else None
        label = label or headings.named(sheet, "label", HEADINGS["label"])
        label = label or headings.named(sheet, "label", OTHER_HEADINGS["label"])
        if not label and not (marks := _marks(sheet, spare, labelled)):
            is_guess = len(candidates) == 1 and bool(labelled or sheet.is_export)
        found = {"path": found["path"], "label": candidates[0] if is_guess else label} | {
            role: heading for role, heading in found.items() if heading != label
        }
    spare = [each for each in spare if each != found.get("label") and each not in marks]
    if not found.get("unit"):
        found["unit"] = headings.unit_column(
            sheet, reading.unit_column, spare, found.get("label") or ""
        )
    columns = {role: heading for role, heading in found.items() if heading is not None}
    faults: list[str] = []
    rows = list(_rows(sheet, columns, marks, faults))
    return LabelTable(sheet, rows, columns, is_guess, candidates, faults)


def _marks(sheet: Sheet, spare: Sequence[str], labelled: bool | None) -> list[str]:
    marks = headings.one_hot_columns(sheet, spare)
    counts = [len(headings.marked(row, marks)) for row in sheet.rows]
    return marks if labelled or 2 * counts.count(1) > len(counts) else []


def _rows(
    sheet: Sheet, columns: Mapping[str, str], marks: Sequence[str], faults: list[str]
) -> Iterator[Row]:
    for row in sheet.rows:
        cells = {role: row.cells.get(heading, "") for role, heading in columns.items()}
        for role in cells.keys() - {"path"}:
            cell = one_line(sheet.file, row.line, cells[role])
            cells[role] = cell if visible(cell) else ""
        if "split" in cells and (sheet.is_export or not sheet.has_header):
            cells["split"] = cells["split"] or "train"
        if marks or "label" in cells:
            labels = [heading.strip() for heading in headings.marked(row, marks)]
            labels = labels if marks else _labels_in(cells["label"])
            faults += [
                f"{place(sheet.file, row.line)}: has {row.cells[heading]!r} under {heading!r}. "
                "In a table with a column for each class, write 1 or 0."
                for heading in marks
                if headings.is_odd(row.cells.get(heading, ""))
            ]
            if labels == ["Unlabeled"] and marks:  # Roboflow's column for no class
                labels = []
            if len(labels) > 1:
                faults.append(
                    f"{place(sheet.file, row.line)}: has {len(labels)} labels, {a_few(labels)}. "
                    "An image has one class. Keep one, or name one column with --label-column."
                )
            cells["label"] = labels[0] if labels else ""
        yield replace(row, cells=cells)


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
