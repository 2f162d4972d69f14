"""The field before any image is decoded: its pictures, their labels, and their random order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shiftproof.core.errors import InputError, did_you_mean
from shiftproof.core.text import a_few, counted
from shiftproof.data.class_names import match_key
from shiftproof.data.readers.conventions import is_no_class
from shiftproof.data.source import Source
from shiftproof.data.sources import open_field
from shiftproof.field.images.identity import Identities
from shiftproof.field.labelling import answers, renaming
from shiftproof.field.labelling.answers import CANT_TELL_CODE, JUNK, UNLABELLED
from shiftproof.field.labelling.labels import enter_labels
from shiftproof.field.labelling.ledger import Ledger
from shiftproof.field.labelling.record import TEACH
from shiftproof.field.labelling.renaming import Change, Names
from shiftproof.field.labelling.spelling import CANT_TELL, NONE_OF_THESE
from shiftproof.field.options import FieldOptions

Integers = NDArray[np.int64]
DEFECTIVE = "defective"
"""The other class, while the data has only one and no label names a second."""


@dataclass(frozen=True, eq=False)
class Marks:
    """The labels at one moment, for each of the N pictures, as `Answers` has them.

    Attributes:
        classes: The model's, and then those that only the field's labels have.
        order: (N,) the rows in their random order.
    """

    classes: tuple[str, ...]
    codes: Integers
    blind: Integers
    is_chosen: NDArray[np.bool_]
    turns: Integers
    order: Integers


@dataclass(eq=False)
class FieldListing:
    """`own` is the class of each picture in the data itself, if it has any.

    Attributes:
        list_content: That of to-label.csv, whose labels the ledger has.
    """

    source: Source
    ledger: Ledger
    own: Sequence[str | None]
    list_content: bytes

    @classmethod
    def open(
        cls,
        options: FieldOptions,
        folder: Path,
        classes: Sequence[str],
        added: Sequence[str] = (),
        change: Change | None = None,
        names: Names | None = None,
    ) -> "FieldListing":
        """Reads and checks every label, and writes nothing."""
        assert options.field is not None
        source, tables = open_field(options.field, options, [*classes, *added, *(names or ())])
        source = source.renamed(names or {})
        ledger = Ledger(folder, Identities(source), classes)
        ledger.add_classes(added)
        ledger.rename(renaming.joined(names or {}, change.renamed if change else {}))
        content = enter_labels(ledger, [*tables, *options.given_labels], options)
        renaming.check_classless(ledger, change.before if change else None)
        known = _own_classes(source, ledger)
        own = [known[x] for x in source.labels] if known and source.labels is not None else []
        return cls(source.without_labels(), ledger, own, content)

    def __len__(self) -> int:
        return len(self.source)

    @property
    def offered(self) -> tuple[str, ...]:
        """A class that was added is offered before it has its first label."""
        names = (*self.ledger.classes, *self.ledger.added)
        return names if len(names) > 1 else (*names, DEFECTIVE)

    def rename(self, names: Names) -> None:
        ledger = self.ledger
        ledger.add_classes(self.offered)
        ledger.classes = tuple(names.get(name, name) for name in ledger.classes)
        ledger.rename(names)
        self.own = [name and names.get(name, name) for name in self.own]
        vars(self).pop("_own_names", None)

    def marks(self) -> Marks:
        ledger = self.ledger
        given, blind = ledger.labels(), ledger.labels(blind=True)
        used = {entry.label for entry in (*given.values(), *blind.values(), *ledger.elsewhere())}
        classes = (*ledger.classes, *(x for x in ledger.added if x in used or x in self._own_names))
        classes = classes if len(classes) > 1 else self.offered[:2]
        code: dict[str | None, int] = {NONE_OF_THESE: JUNK, CANT_TELL: CANT_TELL_CODE}
        code |= {name: index for index, name in enumerate(classes)}
        own = [code.get(name, UNLABELLED) for name in self.own] or [UNLABELLED] * len(self)
        codes, unseen, turns = np.array(own), np.array(own), np.zeros(len(self), np.int64)
        is_chosen = np.zeros(len(self), bool)
        for row, entry in given.items():
            codes[row], turns[row] = code[entry.label], ledger.turn_of(entry)
        for row, entry in blind.items():
            unseen[row], is_chosen[row] = code[entry.label], entry.purpose == TEACH
        order = self._order(unseen != UNLABELLED, is_chosen)
        return Marks(classes, codes, unseen, is_chosen, turns, order)

    def _order(self, is_answered: NDArray[np.bool_], is_chosen: NDArray[np.bool_]) -> Integers:
        """Release 0.2.0 drew by name. Labels that follow its list keep it, and so still measure."""

        def lead(order: Integers) -> int:
            reached = order[: answers.followed(is_answered[order], is_chosen[order])]
            return 3 * int(is_answered[reached].sum()) - 2 * len(reached)

        return max((self._by_content, self._by_name), key=lead)

    @cached_property
    def _by_content(self) -> Integers:
        order, units = self.ledger.pictures.by_content(), self.source.units
        return order if units is None else order[answers.in_turns(units.codes[order])]

    @cached_property
    def _by_name(self) -> Integers:
        return self.ledger.pictures.by_name()

    @cached_property
    def _own_names(self) -> set[str | None]:
        return set(self.own)


def _own_classes(source: Source, ledger: Ledger) -> list[str | None]:
    """The model's name for each class that the field's own labels have. "unlabelled" has none."""
    named = [name for name in source.classes if not is_no_class(name)]
    ledger.take_new_classes(named)
    classes = [*ledger.added, *ledger.classes]
    known = {match_key(name): name for name in classes}
    if unknown := [name for name in named if match_key(name) not in known]:
        raise InputError(
            f"{source.origin}: has {counted(len(unknown), 'label')} that the model does not know: "
            f"{a_few(unknown)}{did_you_mean(unknown[0], classes)}. Correct the name. In `auto`, "
            "--add-class NAME adds a class that only the field has."
        )
    return [known.get(match_key(name)) for name in source.classes]
