"""A folder's labels, each tied to its picture. A new one replaces an old one, and none is lost."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from shiftproof.core.errors import InputError, did_you_mean
from shiftproof.field.images.identity import IDENTITY, Identities, of_file
from shiftproof.field.labelling.matching import PathMatcher, as_listed, token
from shiftproof.field.labelling.record import RECORD, REVIEW, Entry, Record, content_of
from shiftproof.field.labelling.spelling import CANT_TELL, NONE_OF_THESE, Spelling, loose, tidy_name


class Ledger:
    """The content of labels.csv. Only `write` changes the file.

    Attributes:
        added: The classes that only the field has, with a label or without.
        is_foreign: The file is a table of the user's own, which is yet to be read as one.
    """

    def __init__(self, folder: Path, pictures: Identities, classes: Sequence[str]) -> None:
        self.file, self.pictures, self.classes = folder / RECORD, pictures, tuple(classes)
        self.matcher = PathMatcher(pictures.paths)
        self._read_from, record = content_of(self.file), Record.read(self.file)
        self.is_foreign, self._stored = record is None, record
        self.entries = list(record.entries if record else ())
        self.added: tuple[str, ...] = ()
        self._renamed: dict[str, str] = {}
        self.add_classes(record.added if record else ())
        self._rows: dict[str, int] = {}
        self._find_pictures()
        self._history: dict[str, list[int]] = defaultdict(list)
        for at, entry in enumerate(self.entries):
            self._history[entry.fingerprint or entry.path].append(at)

    @property
    def spelling(self) -> Spelling:
        return Spelling([*self.classes, *self.added], self._renamed)

    def add_classes(self, names: Iterable[str]) -> None:
        taken = {loose(name) for name in (*self.classes, *self.added, NONE_OF_THESE, CANT_TELL)}
        for name in names:
            if not loose(name):
                raise InputError("--add-class: the name is empty. Give the class a name.")
            if loose(name) not in taken:
                taken.add(loose(name))
                self.added += (tidy_name(name),)

    def take_new_classes(self, names: Iterable[str]) -> None:
        """Where the data has one class, the labels name the others. A typo names none."""
        for name in names if len(self.classes) == 1 else ():
            if not (self.spelling.meanings(name) or did_you_mean(name, self.spelling.names)):
                self.add_classes([name])

    def rename(self, names: Mapping[str, str]) -> None:
        self.entries = [replace(x, label=names.get(x.label, x.label)) for x in self.entries]
        self._renamed |= names
        added, self.added = self.added, ()
        self.add_classes(names.get(name, name) for name in added)

    def row_of(self, identity: str) -> int | None:
        return self._rows[identity] if identity in self._rows else self.pictures.find(identity)

    def history(self, key: str) -> list[Entry]:
        """A picture's labels, the oldest first. `key` is its identity, or else its path."""
        return [self.entries[at] for at in self._history.get(key, ())]

    def standing(self, key: str) -> Entry | None:
        return next((x for x in self.history(key)[::-1] if not x.is_replaced), None)

    def turn_of(self, entry: Entry) -> int:
        """From 1, by when its picture got its first label."""
        return self._history[entry.fingerprint or entry.path][0] + 1

    def give(self, row: int, label: str, purpose: str = "") -> None:
        self.take_new_classes([label])
        if len(meanings := self.spelling.meanings(label)) != 1:
            raise InputError(self.spelling.fault(label))
        label = meanings[0]
        self.enter(
            Entry(as_listed(self.pictures.paths[row]), label, self.pictures[row], purpose=purpose),
            row,
        )

    def enter(self, entry: Entry, row: int | None) -> None:
        """`row` is None for a picture that is not in the field."""
        key = entry.fingerprint or entry.path
        old = self.standing(key)
        if row is not None:
            self._rows[key] = row
        # A blind answer that confirms a reviewed one may measure, and so is worth keeping.
        if not (
            old and old.label == entry.label and (old.purpose != REVIEW or entry.purpose == REVIEW)
        ):
            self.withdraw(key)
            self._history[key].append(len(self.entries))
            self.entries.append(entry)

    def withdraw(self, key: str) -> None:
        for at in self._history.get(key, ()):
            self.entries[at] = replace(self.entries[at], is_replaced=True)

    def remember(self, key: str, typed: str) -> None:
        at = self._history[key][-1]
        self.entries[at] = replace(self.entries[at], typed=self.entries[at].typed | {typed})

    def forget(self, typed: set[str]) -> None:
        self.entries = [replace(x, typed=x.typed - typed) for x in self.entries]

    def labels(self, *, blind: bool = False) -> dict[int, Entry]:
        """By row. With `blind`, each one's last label that was given without seeing a guess."""
        found, meanings_of = {}, cache(self.spelling.meanings)
        for key, row in self._rows.items():
            history = self.history(key) if self.standing(key) else []
            entries = (
                [x for x in history if x.purpose != REVIEW]
                if blind
                else [x for x in history if not x.is_replaced]
            )
            if entries and len(meanings := meanings_of(entries[-1].label)) == 1:
                found[row] = replace(entries[-1], label=meanings[0])
        return found

    def elsewhere(self) -> list[Entry]:
        """The labels of pictures that are not in the field."""
        keys = (key for key in self._history if key not in self._rows)
        return list(filter(None, map(self.standing, keys)))

    def classless(self) -> list[Entry]:
        """The labels that name no class any more."""
        spelling, standing = self.spelling, filter(None, map(self.standing, self._rows))
        return [entry for entry in standing if len(spelling.meanings(entry.label)) != 1]

    @contextmanager
    def changing(self) -> Iterator[None]:
        """The block's changes are on disk after it, or else undone."""
        before = [*self.entries], self.added, {**self._rows}
        history = defaultdict(list, {key: [*own] for key, own in self._history.items()})
        try:
            yield
            self.write()
        except BaseException:
            (self.entries, self.added, self._rows), self._history = before, history
            raise

    def write(self) -> None:
        """Whole or not at all. The caller holds the folder's lock."""
        if (record := Record(tuple(self.entries), self.added)) == self._stored:
            return
        if content_of(self.file) != self._read_from:
            raise InputError(
                f"{self.file}: was changed while this command read it. Run the command again."
            )
        record.write(self.file)
        self._read_from, self._stored = content_of(self.file), record

    @staticmethod
    def is_still_there(entry: Entry) -> bool:
        """Whether its path still has its picture."""
        own = of_file(Path(entry.path)) if IDENTITY.fullmatch(entry.fingerprint) else None
        return entry.fingerprint == (_first_fingerprint(entry.path) if own is None else own)

    def _find_pictures(self) -> None:
        """By its path if the picture is still there, and otherwise by its content."""
        found, pictures = (
            self.matcher.find({x.path for x in self.entries}, self.file),
            self.pictures,
        )
        for at, entry in enumerate(self.entries):
            rows, identity = found[entry.path], entry.fingerprint
            row = rows[0] if len(rows) == 1 else None
            if IDENTITY.fullmatch(identity):
                if row is None or pictures[row] != identity:
                    row = pictures.find(identity)
            elif row is not None and identity not in ("", _first_fingerprint(pictures.paths[row])):
                row = None
            if row is not None:
                path = as_listed(pictures.paths[row])
                self.entries[at] = replace(entry, path=path, fingerprint=pictures[row])
                self._rows[pictures[row] or path] = row


def _first_fingerprint(path: str) -> str:
    """What release 0.2.0 stored of a file."""
    try:
        with Path(path).open("rb") as file:
            return token(b"%d " % Path(path).stat().st_size + file.read(2**18))
    except (OSError, ValueError):
        return ""
