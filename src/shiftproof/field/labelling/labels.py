"""The field's labels: those that a folder keeps, those typed into its list, and those given."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from shiftproof.core.errors import InputError, warn
from shiftproof.core.text import a_few, counted
from shiftproof.data.class_names import tidy
from shiftproof.data.readers.conventions import position
from shiftproof.data.readers.sheet import refuse
from shiftproof.data.reading import AS_FOUND, Reading
from shiftproof.field.labelling.ledger import Ledger
from shiftproof.field.labelling.matching import Field
from shiftproof.field.labelling.record import RECORD, Record, content_of
from shiftproof.field.labelling.spelling import CANT_TELL, NONE_OF_THESE, Answers, loose
from shiftproof.field.labelling.tables import (
    LIST,
    Given,
    label_rows,
    labelled,
    typed_token,
    understand,
    untouched_paths,
)

_NO_RECORD = Record()


@dataclass(frozen=True)
class Labels:
    """The labels of a field.

    Attributes:
        by_image: From a position in the field's paths to a class's exact name, NONE_OF_THESE or
            CANT_TELL. Look among the classes first: one may have either of those names.
        added: The classes that only the field has, and that have a label.
        record: What `keep_labels` writes. Its `added` has the classes with no label yet too.
        read_from: The content of labels.csv that `record` builds on.
    """

    by_image: dict[int, str]
    added: tuple[str, ...]
    record: Record = _NO_RECORD
    read_from: bytes = b""


def gather_labels(
    folder: Path,
    files: Sequence[Path],
    paths: Sequence[str],
    classes: Sequence[str],
    *,
    add_classes: Sequence[str] = (),
    reading: Reading = AS_FOUND,
) -> Labels:
    """Join what `folder` keeps, what is new in its to-label.csv, and `files`. Writes nothing.

    Each of the three corrects those before it. The `files` must agree among themselves.
    """
    kept_file, list_file = folder / RECORD, folder / LIST
    read_from, kept = content_of(kept_file), Record.read(kept_file)
    others = [file for file in files if not _is(file, list_file) and not _is(file, kept_file)]
    is_list_given = any(_is(file, list_file) for file in files)
    if kept is None:
        kept, others = Record(), [kept_file, *others]
    added = _new_classes(classes, [*kept.added, *add_classes])
    field, answers = Field(paths), Answers([*classes, *added])

    rows = []
    if untouched_paths(list_file) is None:
        encoding = reading.encoding if is_list_given or not others else None
        rows = label_rows(list_file, Reading(encoding=encoding), answers)
    still_typed = {typed_token(row) for row in labelled(rows)}
    entries = [replace(entry, typed=entry.typed & still_typed) for entry in kept.entries]
    seen = {typed for entry in entries for typed in entry.typed}
    typed, faults = understand(list_file, rows, field, answers, seen)
    if is_list_given and not still_typed:
        _warn_of_no_labels(list_file)
    _warn_of_strangers(typed)

    given: list[Given] = []
    for file in others:
        own, own_faults = understand(file, label_rows(file, reading, answers), field, answers)
        given, faults = given + own, faults + (own_faults or _check_use(file, own, paths))
    rounds = [typed + given] if is_list_given else [typed, given]
    refuse(faults + [fault for round_ in rounds for fault in _disagreements(round_, classes)])

    ledger = Ledger(entries, kept_file, field, answers)
    for round_ in rounds:
        ledger.enter(_decided(round_, classes), round_, list_file)
    by_image = ledger.by_image()
    used = set(by_image.values())
    record = Record(tuple(ledger.entries), added)
    return Labels(by_image, tuple(name for name in added if name in used), record, read_from)


def keep_labels(folder: Path, labels: Labels) -> None:
    """Write labels.csv, whole or not at all. The caller holds the folder's lock."""
    file = folder / RECORD
    if Record.read(file) == labels.record:
        return
    if content_of(file) != labels.read_from:
        raise InputError(f"{file}: was changed while this command read it. Run the command again.")
    labels.record.write(file)


def _new_classes(classes: Sequence[str], names: Iterable[str]) -> tuple[str, ...]:
    taken = {loose(name) for name in (*classes, NONE_OF_THESE, CANT_TELL)}
    added: dict[str, str] = {}
    for name in names:
        if not loose(name):
            raise InputError("--add-class: the name is empty. Give the class a name.")
        if loose(name) not in taken:
            added.setdefault(loose(name), " ".join(tidy(name).split()))
    return tuple(added.values())


def _is(file: Path, other: Path) -> bool:
    try:
        return file.samefile(other)
    except OSError:
        return False


def _is_undecided(row: Given, classes: Sequence[str]) -> bool:
    return row.label == CANT_TELL and CANT_TELL not in classes


def _decided(rows: Sequence[Given], classes: Sequence[str]) -> Iterable[Given]:
    """One row for each image. Where one person could not tell and another could, that stands."""
    chosen: dict[int | str, Given] = {}
    for row in rows:
        image = row.path if row.image is None else row.image
        if image not in chosen or _is_undecided(chosen[image], classes):
            chosen[image] = row
    return chosen.values()


def _disagreements(rows: Sequence[Given], classes: Sequence[str]) -> Iterator[str]:
    firsts: dict[int, Given] = {}
    for row in rows:
        if row.image is not None and not _is_undecided(row, classes):
            first = firsts.setdefault(row.image, row)
            if first.label != row.label:
                yield (
                    f"{row.place}: {row.path!r} is {row.label!r} here, and {first.label!r} at "
                    f"{first.place}. Correct or empty one of the two."
                )


def _check_use(file: Path, rows: Sequence[Given], paths: Sequence[str]) -> list[str]:
    """Warn of a file that gives less than its user expects. One of another field is a fault."""
    if not rows:
        _warn_of_no_labels(file)
    elif all(row.image is None for row in rows):
        return [
            f"{file}: none of its labelled rows is an image of the field. It has paths such as "
            f"{rows[0].path!r}, and the field {a_few(paths[:1])}. Check --field and --labels."
        ]
    _warn_of_strangers(rows)
    return []


def _warn_of_no_labels(file: Path) -> None:
    warn(f"{file}: has no labels. Fill in its column `label`, and save it.")


def _warn_of_strangers(rows: Sequence[Given]) -> None:
    if strangers := [row for row in rows if row.image is None]:
        first = strangers[0]
        warn(
            f"{first.table}: left out {counted(len(strangers), 'labelled row')} whose image is "
            f"not in the field, such as {first.path!r} on {position(first.table, first.line)}. "
            "Check the paths."
        )
