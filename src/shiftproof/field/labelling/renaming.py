"""Labels follow a class that was renamed, in the app or by its folder of training images."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from shiftproof.core.errors import InputError, warn
from shiftproof.core.text import a_few, counted
from shiftproof.data.source import Source
from shiftproof.field.images.identity import Identities
from shiftproof.field.labelling.ledger import Ledger
from shiftproof.field.labelling.spelling import loose

Landmarks = Mapping[str, Sequence[str]]
"""For each class, the identities of a few of its training images."""
Names = Mapping[str, str]
"""From each earlier name of a class that was renamed in the app, to its name now."""
_EACH = 3


def joined(earlier: Names, later: Names) -> Names:
    names = {old: later.get(new, new) for old, new in earlier.items()} | {**later}
    return {old: new for old, new in names.items() if old != new}


def check_free(name: str, ledger: Ledger, names: Names, owner: str | None = None) -> None:
    """An earlier name stays taken, since the data may still have it."""
    if not loose(name):
        raise InputError("Give the class a name.")
    earlier = [new for old, new in names.items() if loose(old) == loose(name)]
    if taken := {*ledger.spelling.meanings(name), *earlier} - {owner}:
        raise InputError(f"That name already stands for {min(taken)!r}. Choose another.")


def landmarks_of(training: Source) -> Landmarks:
    assert training.labels is not None
    pictures, order = Identities(training), training.labels.argsort(kind="stable")
    by_class = np.split(order, np.bincount(training.labels).cumsum()[:-1])
    return {
        name: [pictures[int(row)] for row in rows[:_EACH]]
        for name, rows in zip(training.classes, by_class, strict=True)
    }


class Change(NamedTuple):
    """The classes of the last run, and the new name of each that has one."""

    before: Sequence[str]
    renamed: Mapping[str, str]


def change_since(before: Landmarks | None, training: Source | None) -> Change | None:
    """A class is renamed if it is gone, and its images are now those of another."""
    if before is None or training is None or training.labels is None:
        return None
    names = {}
    for old in before.keys() - set(training.classes):
        rows = [row for row in map(Identities(training).find, before[old]) if row is not None]
        if len(now := set(training.labels[rows].tolist())) == 1:
            names[old] = training.classes[now.pop()]
    return Change(list(before), names)


def check_classless(ledger: Ledger, before: Sequence[str] | None) -> None:
    """Ask what became of a class that has labels, unless it was simply dropped."""
    if not (lost := ledger.classless()):
        return
    found = (
        f"{ledger.file}: has {counted(len(lost), 'label')} of "
        f"{a_few(sorted({entry.label for entry in lost}))}, which is no class any more"
    )
    if before is not None and set(ledger.classes) <= set(before):
        warn(f"{found}. They are kept, and not used.")
        return
    raise InputError(
        f"{found}. If it has a new name, replace the old one in that file. To keep it as a class "
        f"that only the field has, give `auto` --add-class {lost[0].label!r}."
    )
