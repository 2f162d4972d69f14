"""Lists, counts and file names inside messages."""

import os
from collections.abc import Sequence


def a_few(items: Sequence[str], most: int = 5) -> str:
    """The first items, quoted, and the number of the others: "'a', 'b' and 3 more"."""
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: int, noun: str) -> str:
    """Return "1 image" or "2 images"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def in_unicode(file_name: str) -> str:
    """Spell out the bytes of a file name that are not UTF-8: no report could hold them."""
    return os.fsencode(file_name).decode(errors="backslashreplace")
