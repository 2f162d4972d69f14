"""When two class names are the same class, and in what order classes come."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from shiftproof.core.errors import InputError


def tidy(name: str) -> str:
    """The name as it is shown and saved."""
    return unicodedata.normalize("NFC", name).strip()


def match_key(name: str) -> str:
    """Equal for names that differ only in case, outer spaces or the encoding of accents."""
    return tidy(unicodedata.normalize("NFD", name).casefold())


def is_number(name: str) -> bool:
    return re.fullmatch(r"-?[0-9]+", name.strip()) is not None


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Numbers by their value, then the other names alphabetically."""
    return tuple(
        sorted(
            names,
            key=lambda name: (
                (0, int(name), name) if is_number(name) else (1, match_key(name), name)
            ),
        )
    )


def require_distinct(names: Sequence[str], origin: str) -> None:
    """Refuse two names that no other set could tell apart."""
    seen: dict[str, str] = {}
    for name in names:
        key = match_key(name)
        if key in seen:
            raise InputError(
                f"{origin}: the classes {seen[key]!r} and {name!r} have the same name, apart from "
                "case, outer spaces or the encoding of accents. Merge them, or rename one."
            )
        seen[key] = name
