"""Which of a table's columns name the images, the labels, the split, the group and the unit."""

import re
from collections.abc import Collection, Sequence

from shiftproof.core.errors import InputError, did_you_mean
from shiftproof.core.text import a_few
from shiftproof.data.readers import conventions
from shiftproof.data.readers.conventions import BOOKKEEPING, HEADINGS, is_image_name, plain, words
from shiftproof.data.readers.sheet import Row, Sheet
from shiftproof.data.reading import Reading

NO_UNITS = "none"

_MARK = re.compile(r"1([.,]0*)?(e\+?0+)?|true|yes|x", re.IGNORECASE)
_NO_MARK = re.compile(r"(0([.,]0*)?(e[+-]?\d+)?|false|no)?", re.IGNORECASE)
_FEW = 10  # classes, or units
_SAMPLE = 100


def roles(
    sheet: Sheet, reading: Reading, labelled: bool | None
) -> tuple[dict[str, str], list[str], list[str]]:
    """Each role's column; those with a mark for each class; and those that could hold labels."""
    holds_images = sheet.unpacked or sheet.pictures
    path = "path" if holds_images else _given(sheet, "path", reading.path_column)
    found = {"path": path or _path_column(sheet)} | {
        x: _named(sheet, x) for x in ("split", "group")
    }
    found["unit"] = next(iter(called(sheet, {plain(str(reading.unit_column or "unit"))})), None)
    spare = spare_columns(sheet, [*found.values(), folder_column(sheet, found["path"] or "")])
    label, marks = None, []
    if labelled is not False:
        label = _given(sheet, "label", reading.label_column)
        if not (label or has_boxes(sheet)):
            label = _named(sheet, "label")
            marks = [] if label else _one_hot_columns(sheet, spare, labelled)
            if not label and len(spare) == 1 and _is_answer(sheet, spare[0]):
                label = spare[0]
    found = {role: x for role, x in found.items() if x != label or role == "path"} | {
        "label": label
    }
    spare = [x for x in spare if x != label and x not in marks]
    if not found.get("unit") and reading.unit_column != NO_UNITS:
        found["unit"] = _named(sheet, "unit") or _unit_column(sheet, shared(sheet, spare, label))
    columns = {role: heading for role, heading in found.items() if heading is not None}
    return columns, marks, [x for x in spare if x != found.get("unit") and _repeats(sheet, x)]


def called(sheet: Sheet, names: Collection[str], among: Sequence[str] | None = None) -> list[str]:
    """By their whole heading, or else by its last keys."""
    among = sheet.headings if among is None else among
    found = [heading for heading in among if plain(heading) in names]
    if found or not sheet.is_export:
        return found
    return [x for x in among if any(plain(x[y.end() :]) in names for y in re.finditer("[./]", x))]


def spare_columns(sheet: Sheet, taken: Collection[str | None]) -> list[str]:
    return [each for each in sheet.headings if each not in taken and not _is_bookkeeping(each)]


def shared(sheet: Sheet, headings: Sequence[str], label: str | None) -> list[str]:
    """Those whose cells repeat, and are neither all alike nor the labels under other names."""
    labels, found = sheet.column(label or ""), []
    for heading in headings:
        count = len(set(cells := sheet.column(heading)) - {""})
        is_label = len(set(zip(cells, labels, strict=True))) == count == len(set(labels))
        found += [heading] * (1 < count < sum(map(bool, cells)) and not is_label)
    return found


def is_id(heading: str) -> bool:
    return not conventions.ID_WORDS.isdisjoint(words(heading)[-1:])


def folder_column(sheet: Sheet, path: str) -> str | None:
    """Timelapse and ExifTool write each image's folder apart from its name."""
    return next((x for x in called(sheet, conventions.FOLDER_HEADINGS) if x != path), None)


def has_boxes(sheet: Sheet) -> bool:
    keys = {x: set(map(plain, x.split("."))) for x in sheet.headings}
    return any(any(sheet.column(x)) for x in keys if keys[x] & conventions.BOX_HEADINGS)


def file_columns(sheet: Sheet) -> list[str]:
    """Those that hold the names of image files."""
    sample = sheet.rows[:_SAMPLE]
    counts = {x: sum(is_image_name(row.cells.get(x, "")) for row in sample) for x in sheet.headings}
    return [heading for heading, count in counts.items() if 2 * count > len(sample)]


def marked(row: Row, headings: Sequence[str]) -> list[str]:
    return [heading for heading in headings if _MARK.fullmatch(row.cells.get(heading, ""))]


def is_odd(cell: str) -> bool:
    """Whether it is neither a mark nor the lack of one."""
    return not (_NO_MARK.fullmatch(cell) or _MARK.fullmatch(cell))


def _named(sheet: Sheet, role: str, among: Sequence[str] | None = None) -> str | None:
    """The column with a heading of the first rank that the table has."""
    usable = [x for x in among or sheet.headings if "." not in x or not _is_bookkeeping(x)]
    found = next(filter(None, (called(sheet, x.split(), usable) for x in HEADINGS[role])), [])
    if len(found) > 1:
        remedy = f", or give --{role}-column" * (role not in ("split", "group"))
        raise InputError(
            f"{sheet.file}: two columns could be `{role}`: {a_few(found)}. Keep one{remedy}."
        )
    return next(iter(found), None)


def _given(sheet: Sheet, role: str, heading: str | None) -> str | None:
    """The option may be meant for another table only where this one has nothing else to offer."""
    if heading is None or heading in sheet.headings:
        return heading
    if len(found := called(sheet, {plain(str(heading))})) == 1:
        return found[0]
    if set(map(plain, spare_columns(sheet, ()))) <= conventions.OWN_HEADINGS:
        return None
    raise InputError(
        f"{sheet.file}: has no column {heading!r}{did_you_mean(str(heading), sheet.headings)}. "
        f"Give --{role}-column one of {a_few(sheet.headings, 12)}. If it is meant for another "
        f"table, call that table's column `{role}` instead."
    )


def _path_column(sheet: Sheet) -> str:
    """A wrong one names no file, and is found out."""
    files, first = file_columns(sheet), sheet.headings[0]
    usual = called(sheet, conventions.PATH_HEADINGS, spare_columns(sheet, ()))
    among = [heading for heading in usual if heading in files] or usual or files
    if found := among[0] if len(among) == 1 else _named(sheet, "path", among):
        return found
    if not files and plain(first) and len(set(sheet.column(first))) == len(sheet.rows):
        return first
    raise InputError(
        f"{sheet.file}: no header says which of {a_few(files or sheet.headings, 12)} names the "
        "images. Give --path-column, or start the table with: path,label"
    )


def _unit_column(sheet: Sheet, headings: Sequence[str]) -> str | None:
    """One that is called after a kind of unit, or else the widest id that has many values."""
    for word in conventions.UNIT_WORDS:
        if found := called(sheet, {word + end for end in ("", *conventions.ID_WORDS)}, headings):
            return found[0]
    counts = {x: len(set(sheet.column(x))) for x in headings if is_id(x) and all(sheet.column(x))}
    return min((x for x in counts if counts[x] >= _FEW), key=counts.__getitem__, default=None)


def _one_hot_columns(sheet: Sheet, spare: Sequence[str], labelled: bool | None) -> list[str]:
    """A column with a few other cells counts only if some row has no mark without it."""
    filled = {heading: list(filter(None, sheet.column(heading))) for heading in spare}
    odd = {heading: sum(map(is_odd, cells)) for heading, cells in filled.items()}
    found = [heading for heading in spare if not odd[heading]]
    if not all(marked(row, found) for row in sheet.rows):
        found = [heading for heading in spare if 4 * odd[heading] <= len(filled[heading])]
    counts = [len(marked(row, found)) for row in sheet.rows]
    is_labels = any(counts) if labelled else 2 * counts.count(1) > len(counts)
    return found if len(found) > 1 and is_labels else []


def _is_answer(sheet: Sheet, heading: str) -> bool:
    """Whether a labelling tool wrote it, under the name of its question."""
    is_tools = not conventions.EXPORT_HEADINGS.isdisjoint(map(plain, sheet.headings))
    return sheet.is_export and (
        is_tools or re.match("annotations|file_attributes", heading) is not None
    )


def _repeats(sheet: Sheet, heading: str) -> bool:
    """Unlike names, captions and times, classes repeat."""
    cells = list(filter(None, sheet.column(heading)))
    return 0 < len(set(cells)) <= max(_FEW, len(cells) / 2) and not is_image_name(cells[0])


def _is_bookkeeping(heading: str) -> bool:
    first, *inner = map(plain, heading.split("."))
    is_index = first.startswith("unnamed")  # pandas'
    return is_index or not BOOKKEEPING.isdisjoint([first, *filter(None, inner)])
