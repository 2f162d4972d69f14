"""A table of any format, before its columns mean anything."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path

from shiftproof.core.errors import InputError
from shiftproof.data.readers.listing import Pictures

_MOST_FAULTS = 10


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: Mapping[str, str]


@dataclass(frozen=True)
class Sheet:
    """Every cell is text, as typed, without its outer spaces. Several values are a JSON list.

    Attributes:
        rows: None is empty. A row may lack some of the `headings`.
        is_export: A program wrote it. Then "a.b" is the key b inside a, and an image that has no
            label is no slip.
        unpacked: The folder of the images that the file itself holds.
        pictures: Those that a table in memory holds, by the `line` of their rows.
    """

    file: Path
    headings: Sequence[str]
    rows: Sequence[Row]
    has_header: bool = True
    is_export: bool = False
    unpacked: Path | None = None
    pictures: Pictures | None = None

    def column(self, heading: str) -> list[str]:
        return [row.cells.get(heading, "") for row in self.rows]


def as_text(value: object) -> str:
    """A typed value as a cell. A gap in a column of whole numbers makes floats of the others."""
    if isinstance(value, str):
        return value
    if isinstance(value, Real) and not isinstance(value, Integral):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None or str(value) in ("<NA>", "NaT") else str(value)


def as_cell(values: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(filter(None, values)))
    return json.dumps(distinct, ensure_ascii=False) if len(distinct) > 1 else "".join(distinct)


def refuse(faults: Sequence[str]) -> None:
    """Raise one error with the first faults, if there are any."""
    if faults:
        more = [f"… and {len(faults) - _MOST_FAULTS:,} more."] * (len(faults) > _MOST_FAULTS)
        raise InputError("\n".join([*faults[:_MOST_FAULTS], *more]))
