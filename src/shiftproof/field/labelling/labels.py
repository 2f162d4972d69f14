"""Entering what is typed into a folder's list, and what is given, into its ledger."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from shiftproof.core.errors import warn
from shiftproof.core.text import a_few, counted
from shiftproof.data.readers.conventions import format_of, position
from shiftproof.data.readers.sheet import Row, refuse
from shiftproof.data.reading import AS_FOUND, Reading
from shiftproof.field.labelling import tables
from shiftproof.field.labelling.ledger import Ledger
from shiftproof.field.labelling.matching import as_listed
from shiftproof.field.labelling.record import RECORD, content_of
from shiftproof.field.labelling.spelling import CANT_TELL
from shiftproof.field.labelling.tables import Given, LabelMap
from shiftproof.field.labelling.to_label import LIST

_EXAMPLES = 3


def enter_labels(
    ledger: Ledger, given: Sequence[Path | LabelMap], reading: Reading = AS_FOUND
) -> bytes:
    """Enter what is new in to-label.csv, and then in the `given` tables, which must agree.

    Returns:
        The content of to-label.csv, as it was read. Nothing is written.
    """
    list_file, spelling = ledger.file.with_name(LIST), ledger.spelling
    # A spreadsheet offers to save the list in its own format.
    beside = [x for x in list_file.parent.glob(f"{list_file.stem}.*") if format_of(x) == "workbook"]
    given = [x for x in beside if not any(isinstance(y, Path) and _is(x, y) for y in given)] + [
        *given
    ]
    is_list_given = any(isinstance(each, Path) and _is(each, list_file) for each in given)
    others = [ledger.file] * ledger.is_foreign + [
        each
        for each in given
        if not (isinstance(each, Path) and (_is(each, list_file) or _is(each, ledger.file)))
    ]
    content, encoding = content_of(list_file), reading.encoding
    listed = tables.label_rows(list_file, Reading(encoding=encoding), spelling) if content else []
    if is_list_given and not tables.labelled(listed):
        _warn_of_no_labels(list_file)
    typed, faults = _news_in(list_file, listed, ledger, listed)
    rest: list[Given] = []
    for each in others:
        if isinstance(each, Path):
            table, rows = each, tables.label_rows(each, reading, spelling)
        else:
            table, rows = tables.GIVEN_IN_PYTHON, tables.rows_of(each, ledger.pictures.paths)
        own, own_faults = _news_in(table, rows, ledger, listed)
        rest, faults = rest + own, faults + (own_faults or _check_use(table, rows, own, ledger))
    rounds = [typed + rest] if is_list_given else [typed, rest]
    refuse(faults + [fault for each in rounds for fault in _disagreements(each, ledger)])
    for round_ in rounds:
        _enter(round_, ledger)
    return content


def _news_in(
    table: Path, rows: Sequence[Row], ledger: Ledger, listed: Sequence[Row]
) -> tuple[list[Given], list[str]]:
    prefix, now = (
        tables.table_token(table),
        {tables.typed_token(table, x) for x in tables.labelled(rows)},
    )
    before = {x for entry in ledger.entries for x in entry.typed if x[: x.rindex("h")] == prefix}
    # Another table under the same name may repeat a few rows by chance.
    seen = before & now if 2 * len(before & now) >= len(before) else set()
    ledger.forget(before - seen)
    paths = set(map(as_listed, ledger.pictures.paths))
    if gone := [x for x in ledger.elsewhere() if x.typed & seen and x.path in paths]:
        warn(
            f"{table}: {counted(len(gone), 'label')} here were given to pictures that others have "
            f"since replaced, such as {gone[0].path!r}, and stay with those. If the rows mean the "
            "new pictures, give them in a table of another name, or in to-label.csv."
        )
    return tables.understand(table, rows, ledger, listed, seen)


def _enter(rows: Sequence[Given], ledger: Ledger) -> None:
    changes = []
    for row in rows:
        old = ledger.standing(row.key)
        # Where one person could not tell and another could, that stands.
        if not (old and _is_undecided(row, ledger)):
            ledger.enter(row.entry, row.row)
            if old and old.label not in (row.entry.label, CANT_TELL):
                changes.append(
                    f"{old.path!r} from {old.label!r} to {row.entry.label!r} ({row.place})"
                )
        if row.typed:
            ledger.remember(row.key, row.typed)
    if changes:
        warn(
            f"Changed {counted(len(changes), 'label')}: {'; '.join(changes[:_EXAMPLES])}"
            f"{'; and so on' * (len(changes) > _EXAMPLES)}. {RECORD} keeps the old ones too."
        )
    if strangers := [row for row in rows if row.row is None]:
        first = strangers[0]
        warn(
            f"{first.table}: has {counted(len(strangers), 'labelled row')} whose picture is not "
            f"in the field, such as {first.entry.path!r} on {position(first.table, first.line)}. "
            "Check the paths. If the rows mean new pictures under old names, rename the table and "
            "give it again."
        )


def _is_undecided(row: Given, ledger: Ledger) -> bool:
    return row.entry.label == CANT_TELL and CANT_TELL not in ledger.classes


def _disagreements(rows: Sequence[Given], ledger: Ledger) -> Iterator[str]:
    firsts: dict[int, Given] = {}
    for row in rows:
        if row.row is not None and not _is_undecided(row, ledger):
            first = firsts.setdefault(row.row, row)
            if first.entry.label != row.entry.label:
                yield (
                    f"{row.place}: {row.entry.path!r} is {row.entry.label!r} here, and "
                    f"{first.entry.label!r} at {first.place}. Correct or empty one of the two."
                )


def _check_use(
    table: Path, rows: Sequence[Row], news: Sequence[Given], ledger: Ledger
) -> list[str]:
    """Warn of a file that gives less than its user expects. One of another field is a fault."""
    if not (answered := tables.labelled(rows)):
        _warn_of_no_labels(table)
    elif len(news) == len(answered) and not any(
        row.entry.fingerprint or row.row is not None for row in news
    ):
        return [
            f"{table}: none of its labelled rows is an image of the field. It has paths such as "
            f"{news[0].entry.path!r}, and the field {a_few(ledger.pictures.paths[:1])}. Check "
            "--field and --labels."
        ]
    return []


def _warn_of_no_labels(file: Path) -> None:
    warn(f"{file}: has no labels. Fill in its column `label`, and save it.")


def _is(file: Path, other: Path) -> bool:
    try:
        return file.samefile(other)
    except OSError:
        return False
