"""Text for people, and users' text made safe for a terminal or a file name."""

import hashlib
import os
import re
from collections.abc import Sequence


def a_few(items: Sequence[str], most: int = 5) -> str:
    """The first items, quoted, and the number of the others: "'a', 'b' and 3 more"."""
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: int, noun: str) -> str:
    """Return "1 image" or "2 images"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def printable(text: str) -> str:
    """`text` with control characters written out, so that a name cannot steer the terminal."""
    return re.sub(
        r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text
    )


def file_name(text: str) -> str:
    """A name that every file system takes, and that differs whenever `text` does."""
    if re.fullmatch(r"[a-z0-9][a-z0-9.=+:-]{0,80}", text) and not text.endswith("."):
        return text.replace(":", "_")
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:8]
    return f"{re.sub(r'[^a-z0-9=+]+', '-', text.lower())[:60].strip('-')}~{digest}"


def in_unicode(file_name: str) -> str:
    """Spell out the bytes of a file name that are not UTF-8: no report could hold them."""
    return os.fsencode(file_name).decode(errors="backslashreplace")
