"""to-label.csv: the labels so far, and below them what to label next."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from shiftproof.core import files
from shiftproof.core.errors import InputError, warn
from shiftproof.core.tables import write_csv
from shiftproof.field.labelling.ledger import Ledger
from shiftproof.field.labelling.matching import token
from shiftproof.field.labelling.record import content_of

LIST = "to-label.csv"
HEADER = ("path", "label", "purpose", "fingerprint")
_MOST_STAMPED = 1000  # open rows; each stamp reads a whole file.


class Ask(NamedTuple):
    """A row of the field, and why it is asked for."""

    row: int
    purpose: str


def stamp(ledger: Ledger, row: int) -> str:
    """The picture's identity, and how many labels it has had: an old copy can then undo nothing."""
    identity = ledger.pictures[row]
    return f"{identity}.{len(ledger.history(identity))}" if identity else ""


def write_list(folder: Path, ledger: Ledger, asks: Sequence[Ask], read_from: bytes) -> bytes:
    """Returns the file's content. `read_from` is the content whose labels the ledger has."""
    file, paths = folder / LIST, ledger.pictures.paths
    if (old := content_of(file)) != read_from:
        return read_from  # Someone is typing in it. The next run reads it.
    if old and not _holds_only_labels(old):
        files.write_bytes(file.with_stem(f"{file.stem}-{token(old)[:7]}"), old)
    asked = {ask.row for ask in asks}
    given = {row: entry for row, entry in ledger.labels().items() if row not in asked}
    rows = [(paths[row], x.label, x.purpose, stamp(ledger, row)) for row, x in given.items()]
    rows += [
        (paths[row], "", purpose, stamp(ledger, row) if at < _MOST_STAMPED else "")
        for at, (row, purpose) in enumerate(asks)
    ]
    try:
        write_csv(file, HEADER, rows)
    except InputError as error:
        if not isinstance(error.__cause__, PermissionError):
            raise
        warn(f"{file}: is not up to date, as another program holds it. Close it, and run again.")
    return content_of(file)


def _holds_only_labels(content: bytes) -> bool:
    """A user's further columns must not be lost."""
    text = io.StringIO(content.decode("utf-8-sig", "replace"), newline="")
    try:
        header, *rows = csv.reader(text)
    except csv.Error:
        return False
    return set(header) <= set(HEADER) and all(len(row) <= len(header) for row in rows)
