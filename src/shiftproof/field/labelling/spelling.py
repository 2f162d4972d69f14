"""What a typed label means, after a person and a spreadsheet have had it."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal

from shiftproof.core.errors import did_you_mean
from shiftproof.core.tables import as_text
from shiftproof.core.text import a_few
from shiftproof.data.class_names import match_key, tidy

NONE_OF_THESE = "none of these"
CANT_TELL = "can't tell"

_APOSTROPHES = str.maketrans("‘’ʼ´`′“”", "''''''\"\"")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]{1,3})?")


def loose(text: str) -> str:
    """Equal for texts that differ only in case, spacing, apostrophes or invisible characters."""
    return match_key(text.translate(_APOSTROPHES))


def tidy_name(name: str) -> str:
    return " ".join(tidy(name).split())


def unmarked(cell: str) -> str:
    """Without the apostrophe that kept a spreadsheet from running it as a formula."""
    return cell[1:] if as_text(cell[1:]) == cell else cell


def other_answers(classes: Sequence[str]) -> list[str]:
    """The answers that are no class. A class of the same name takes an answer's place."""
    taken = {_words(name) for name in classes}
    return [answer for answer in (NONE_OF_THESE, CANT_TELL) if answer not in taken]


class Spelling:
    """The classes, and the other answers."""

    def __init__(self, classes: Sequence[str], renamed: Mapping[str, str]) -> None:
        """The old name of a `renamed` class means its new one."""
        self.names = [*classes, *other_answers(classes)]
        self._by_key: dict[tuple[str, object], list[str]] = defaultdict(list)
        for name in self.names:
            for key in _keys(name):
                self._by_key[key].append(name)
        for old, new in renamed.items():
            self._by_key.setdefault(("loose", loose(old)), [new])

    def meanings(self, cell: str) -> list[str]:
        """The answers that fit `cell` most closely. It is understood if there is just one."""
        for keys in zip(_keys(cell), _keys(cell.removeprefix("'")), strict=True):
            for key in keys:
                if key in self._by_key:
                    return self._by_key[key]
        return []

    def of_equal_value(self, name: str) -> list[str]:
        """Such as 007 and 7, which a spreadsheet writes alike."""
        return self._by_key.get(("number", _number(name)), [])

    def fault(self, cell: str) -> str:
        """Why `cell` is not understood, and the remedy."""
        if meanings := self.meanings(cell):
            return f"{cell!r} could be any of {a_few(meanings)}. Type the class's exact name."
        hint = did_you_mean(cell, self.names) or f" (the answers are {a_few(self.names, 8)})"
        return (
            f"{cell!r} is not a class{hint}. Correct it, or add a class that only the field has "
            f"with --add-class {cell!r}."
        )


def _keys(text: str) -> list[tuple[str, object]]:
    """From the strictest to the loosest."""
    number = _number(text)
    value = text if number is None else number
    return [
        ("exact", tidy(text)),
        ("loose", loose(text)),
        ("words", _words(text)),
        ("number", value),
    ]


def _words(text: str) -> str:
    return loose(text.replace("_", " "))


def _number(text: str) -> Decimal | None:
    plain = loose(text)
    if not re.fullmatch(r".*[1-9][0-9]*,[0-9]{3}", plain):  # That comma may mark thousands.
        plain = plain.replace(",", ".")
    return Decimal(plain) if _NUMBER.fullmatch(plain) else None
