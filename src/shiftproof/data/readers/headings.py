"""Which of a table's columns name the images, the labels, the split, the group and the unit."""

import re
from collections.abc import Mapping, Sequence

from shiftproof.core.errors import InputError, did_you_mean, warn
from shiftproof.core.settings import flag
from shiftproof.core.text import a_few
from shiftproof.data.readers.conventions import (
    BOOKKEEPING,
    HEADINGS,
    ID_WORDS,
    OTHER_HEADINGS,
    UNIT_WORDS,
    is_image_name,
    plain,
    words,
)
from shiftproof.data.readers.sheet import Row, Sheet
from shiftproof.data.reading import Reading

NO_UNITS = "none"

_ID = re.compile(r"[^\W\d][\w-]*\d[\w-]*|\d{4,}")
_FEWEST_UNITS = 10
_MARK = re.compile(r"1([.,]0*)?(e\+?0+)?|true|yes|x", re.IGNORECASE)
_NO_MARK = re.compile(r"(0([.,]0*)?(e[+-]?\d+)?|false|no)?", re.IGNORECASE)
_FEW_CLASSES = 10
_SAMPLE = 100


def named(sheet: Sheet, role: str, ranks: Sequence[str]) -> str | None:
    """The column with a heading of the first rank that the table has."""
    for rank in ranks:
        usable = (x for x in sheet.headings if "." not in x or not _is_bookkeeping(x))
        if found := _called(sheet, list(usable), set(rank.split())):
            if len(found) > 1:
                remedy = f", or give --{role}-column" if role in OTHER_HEADINGS else ""
                raise InputError(
                    f"{sheet.file}: two columns could be `{role}`: {a_few(found)}. Name only one "
                    f"so{remedy}."
                )
            return found[0]
    return None


def given(sheet: Sheet, role: str, heading: str | None) -> str | None:
    """The column that an option names. It may be meant for another of the command's tables."""
    if heading is None:
        return None
    option = f"{role}_column"
    if not isinstance(heading, str):
        raise InputError(f"{option} must be a column's name, got {heading!r}.")
    if heading in sheet.headings:
        return heading
    if len(found := _called(sheet, sheet.headings, {plain(heading)})) == 1:
        return found[0]
    usual, hint = named(sheet, role, HEADINGS[role]), did_you_mean(heading, sheet.headings)
    lack = f"{sheet.file}: has no column {heading!r}{hint}"
    if usual and len(sheet.headings) > 2 and not hint:
        warn(f"{lack}, which {flag(option)} names, so its column {usual!r} is read.")
    elif not usual or (hint and len(sheet.headings) > 2):
        raise InputError(f"{lack}. Give {flag(option)} one of {a_few(sheet.headings, 12)}.")
    return usual


def path_column(sheet: Sheet) -> str:
    """By its heading, or else by holding file names, or else by holding ids."""
    if found := named(sheet, "path", HEADINGS["path"]):
        return found
    sample = sheet.rows[:_SAMPLE]
    files = [
        heading
        for heading in sheet.headings
        if 2 * sum(is_image_name(row.cells.get(heading, "")) for row in sample) > len(sample)
    ]
    if len(files) == 1:
        return files[0]
    if found := named(sheet, "path", OTHER_HEADINGS["path"][: 2 if files else None]):
        return found
    first = sheet.column(sheet.headings[0])
    if not files and plain(sheet.headings[0]) and len(set(first)) == len(first):
        return sheet.headings[0]
    raise InputError(
        f"{sheet.file}: no header says which of {a_few(files or sheet.headings, 12)} names the "
        "images. Give --path-column, or start the table with: path,label"
    )


def names_images(sheet: Sheet, wanted: Sequence[str]) -> bool:
    """Whether it is a table of images, and not one of notes."""
    known = {*" ".join(HEADINGS["path"]).split(), *map(plain, wanted)}
    cells = (cell for row in sheet.rows[:_SAMPLE] for cell in row.cells.values())
    return bool(_called(sheet, sheet.headings, known)) or any(map(is_image_name, cells))


def unit_column(sheet: Sheet, heading: str | None, spare: Sequence[str], label: str) -> str | None:
    """The one that an option names, or that is called so, or an id that many images share."""
    if heading is not None and (found := _called(sheet, sheet.headings, {plain(str(heading))})):
        return found[0]
    if heading == NO_UNITS:
        return None
    if found := _called(sheet, sheet.headings, {"unit"}):
        return found[0]
    shared = [each for each in spare if _is_shared(sheet, each, label)]
    for word in UNIT_WORDS.split():
        if found := _called(sheet, shared, {word + end for end in ("", *ID_WORDS)}):
            return found[0]
    ids = [each for each in shared if _is_id(each) and all(sheet.column(each))]
    counts = {each: len(set(sheet.column(each))) for each in ids}
    return min((x for x in ids if counts[x] >= _FEWEST_UNITS), key=counts.__getitem__, default=None)


def check_units(sheet: Sheet, columns: Mapping[str, str], reading: Reading) -> None:
    """An id that repeats is never passed over in silence, unless the user has chosen."""
    chosen, asked = columns.get("unit"), reading.unit_column
    if asked == NO_UNITS or reading.units is not None:
        return
    spare = spare_columns(sheet, list(columns.values()))
    shared = [each for each in spare if _is_shared(sheet, each, columns.get("label", ""))]
    if asked is not None and not _called(sheet, sheet.headings, {plain(str(asked))}):
        lack = f"{sheet.file}: has no column {asked!r}{did_you_mean(str(asked), sheet.headings)}"
        if shared and not chosen:
            raise InputError(
                f"{lack}. Give --unit-column one of {a_few(shared, 12)}. If it is meant for "
                "another table, call that table's column `unit` instead."
            )
        warn(f"{lack}, so {f'{chosen!r} gives its units' if chosen else 'it gives no units'}.")
    elif chosen is None:
        if ids := [x for x in shared if _is_id(x) or all(map(_ID.fullmatch, sheet.column(x)))]:
            warn(
                f"{sheet.file}: images share their {a_few(ids)}, yet count as independent. If that "
                "is a patient, clip or part, name it with --unit-column. If not, give "
                f"--unit-column {NO_UNITS}."
            )
    elif asked is None and not plain(chosen).startswith(("unit", *UNIT_WORDS.split())):
        warn(
            f"{sheet.file}: images that share their {chosen!r} stay in one split. --unit-column "
            f"names another column, or {NO_UNITS}."
        )


def _is_id(heading: str) -> bool:
    return not ID_WORDS.isdisjoint(words(heading)[-1:])


def _is_shared(sheet: Sheet, heading: str, label: str) -> bool:
    """Whether its cells repeat, and are neither all alike nor the labels under other names."""
    cells, labels = sheet.column(heading), sheet.column(label)
    count = len(set(cells) - {""})
    is_label = len(set(zip(cells, labels, strict=True))) == count == len(set(labels))
    return 1 < count < sum(map(bool, cells)) and not is_label


def one_hot_columns(sheet: Sheet, others: Sequence[str]) -> list[str]:
    """Two or more columns of marks and blanks, or none.

    A column with a few other cells counts only if some row has no mark without it.
    """
    filled = {heading: list(filter(None, sheet.column(heading))) for heading in others}
    odd = {heading: sum(map(is_odd, cells)) for heading, cells in filled.items()}
    found = [heading for heading in others if not odd[heading]]
    if not all(marked(row, found) for row in sheet.rows):
        found = [heading for heading in others if 4 * odd[heading] <= len(filled[heading])]
    return found if len(found) > 1 and any(marked(row, found) for row in sheet.rows) else []


def marked(row: Row, headings: Sequence[str]) -> list[str]:
    return [heading for heading in headings if _MARK.fullmatch(row.cells.get(heading, ""))]


def is_odd(cell: str) -> bool:
    """Whether it is neither a mark nor the lack of one."""
    return not (_NO_MARK.fullmatch(cell) or _MARK.fullmatch(cell))


def spare_columns(sheet: Sheet, taken: Sequence[str | None]) -> list[str]:
    return [each for each in sheet.headings if each not in taken and not _is_bookkeeping(each)]


def could_be_classes(sheet: Sheet, heading: str) -> bool:
    """Unlike names, captions and times, classes repeat."""
    cells = list(filter(None, sheet.column(heading)))
    is_few = 0 < len(set(cells)) <= max(_FEW_CLASSES, len(cells) / 2)
    return is_few and not is_image_name(cells[0])


def _called(sheet: Sheet, headings: Sequence[str], names: set[str]) -> list[str]:
    """By their whole heading, or else by its last keys."""
    found = [heading for heading in headings if plain(heading) in names]
    if found or not sheet.is_export:
        return found
    return [
        heading
        for heading in headings
        if any(plain(heading[dot.end() :]) in names for dot in re.finditer("[./]", heading))
    ]


def _is_bookkeeping(heading: str) -> bool:
    first, *inner = map(plain, heading.split("."))
    is_index = first.startswith("unnamed")  # pandas'
    return is_index or not BOOKKEEPING.isdisjoint([first, *filter(None, inner)])
