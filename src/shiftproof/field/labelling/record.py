"""labels.csv: every label that a folder was ever given."""

import codecs
from dataclasses import dataclass, field
from pathlib import Path

from shiftproof.core import files
from shiftproof.core.errors import InputError
from shiftproof.core.tables import write_csv
from shiftproof.data.readers.conventions import plain
from shiftproof.data.readers.delimited import read_delimited
from shiftproof.data.readers.sheet import Row
from shiftproof.field.labelling.matching import token

RECORD = "labels.csv"
_HEADER = ("path", "label", "replaced_label", "added_class", "fingerprint", "typed", "purpose")
CHECK, TEACH, REVIEW = "check", "teach", "review"
"""Why an image was shown: drawn at random, chosen by the model, or beside the model's guess."""


@dataclass(frozen=True)
class Entry:
    """One label of one image.

    Attributes:
        fingerprint: The picture's identity. Empty until a picture is found under `path`.
        typed: Hashes of the rows of users' own tables that gave this label. While such a row stays
            as it is, it is not read again, and so cannot undo a correction.
        purpose: Empty for an image that nobody asked for.
        is_replaced: It then stands in a column of its own, so the file can serve as `--labels`.
    """

    path: str
    label: str
    fingerprint: str = ""
    typed: frozenset[str] = frozenset()
    purpose: str = ""
    is_replaced: bool = False
    line: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Record:
    entries: tuple[Entry, ...] = ()
    added: tuple[str, ...] = ()

    @classmethod
    def read(cls, file: Path) -> "Record | None":
        """None if the file is a table of the user's own."""
        if not content_of(file):
            return cls()
        sheet = read_delimited(file)
        headings = {plain(heading): heading for heading in sheet.headings}
        if sheet.rows and not all(plain(name) in headings for name in _HEADER[:-1]):
            return None
        rows = [
            Row(
                row.line,
                {name: row.cells.get(headings.get(plain(name), ""), "") for name in _HEADER},
            )
            for row in sheet.rows
        ]
        entries = [
            Entry(
                row.cells["path"].removeprefix("'"),
                label.removeprefix("'"),
                row.cells["fingerprint"],
                frozenset(row.cells["typed"].split()),
                row.cells["purpose"],
                is_replaced=not row.cells["label"],
                line=row.line,
            )
            for row in rows
            if (label := row.cells["label"] or row.cells["replaced_label"])
        ]
        added = filter(None, (row.cells["added_class"].removeprefix("'") for row in rows))
        return cls(tuple(entries), tuple(added))

    def write(self, file: Path) -> None:
        """A file that the user made or reshaped may hold more than labels, so a copy stays."""
        old = content_of(file)
        if old and old.removeprefix(codecs.BOM_UTF8).partition(b"\r\n")[0] not in (
            ",".join(_HEADER[:n]).encode() for n in (-1, None)
        ):
            files.write_bytes(file.with_name(f"{file.stem}-{token(old)[:7]}.csv"), old)
        rows = [("", "", "", name, "", "", "") for name in self.added]
        for entry in self.entries:
            label = " ".join(entry.label.splitlines())
            now, before = ("", label) if entry.is_replaced else (label, "")
            typed = " ".join(sorted(entry.typed))
            rows.append((entry.path, now, before, "", entry.fingerprint, typed, entry.purpose))
        # Reading takes one apostrophe off, as `write_csv` puts one before a formula.
        marked = (["'" * cell.startswith("'") + cell for cell in row] for row in rows)
        write_csv(file, _HEADER, marked)


def content_of(file: Path) -> bytes:
    """Empty if there is no such file yet."""
    try:
        return file.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return b""
    except OSError as error:
        raise InputError(f"{file}: cannot be read ({error.strerror}). Check it.") from error
