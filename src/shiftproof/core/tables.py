"""CSV files that a spreadsheet opens as text."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from shiftproof.core import files

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    content = io.StringIO()
    csv.writer(content).writerows([header, *(map(as_text, row) for row in rows)])
    # Without the mark, a spreadsheet takes the file for its own country's code page.
    encoding = "utf-8" if content.getvalue().isascii() else "utf-8-sig"
    files.write_bytes(path, content.getvalue().encode(encoding, "backslashreplace"))


def as_text(cell: str | float) -> str | float:
    """A spreadsheet would run a name such as =cmd(). An apostrophe marks it as text."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
