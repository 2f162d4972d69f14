"""Predictions as CSV."""

import csv
import io
import math
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from shiftproof.core import out_file
from shiftproof.core.progress import Progress
from shiftproof.core.tables import as_text
from shiftproof.core.text import printable
from shiftproof.evaluation.prediction import Prediction

_FIRST_COLUMNS = ("path", "label", "confidence", "abstain", "reason", "anomaly", "candidates")
_COLUMNS = (*_FIRST_COLUMNS, "model")


def write_predictions(rows: Iterable[Prediction], out: Path | None, progress: Progress) -> None:
    """As CSV, row by row, into `out` or on standard output. Only predictions are overwritten."""
    if out is not None:
        out_file.check_replaceable(out, _holds_predictions)
    tally: Counter[str] = Counter()
    with _opened(out) as file:
        writer = csv.writer(file, lineterminator="\n")
        shown = printable if file.isatty() else str
        for row in rows:
            chances = row.probabilities or {}
            if not tally:
                writer.writerow([*_COLUMNS, *(shown(f"probability_{name}") for name in chances)])
            values = [*(getattr(row, name) for name in _COLUMNS), *chances.values()]
            writer.writerow(shown(_cell(value)) for value in values)
            tally[(row.reason or "answered").partition(":")[0]] += 1
            progress.now_and_then(f"{tally.total():,} images so far")
        if not tally:
            writer.writerow(_COLUMNS)
    progress.note(", ".join(f"{count:,} {outcome}" for outcome, count in tally.most_common()))


@contextmanager
def _opened(out: Path | None) -> Iterator[TextIO]:
    if out is None:
        yield sys.stdout
        sys.stdout.flush()  # A full disk must show before the tally does.
        return
    with out_file.writing(out) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        yield text
        text.detach()


def _cell(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float():
            return "" if math.isnan(value) else f"{value:.6g}"
        case tuple():
            return str(as_text("|".join(map(_candidate, value))))
    return str(as_text(str(value)))


def _candidate(name: str) -> str:
    """So that a CSV reader, with the bar as its delimiter, gives the names back."""
    return '"' + name.replace('"', '""') + '"' if re.search(r'^"|[|\r\n]', name) else name


def _holds_predictions(file: BinaryIO) -> bool:
    """A table to which the user has added a column is the user's work."""
    line = file.readline(csv.field_size_limit()).decode(errors="replace")
    header = next(csv.reader(line.splitlines()), [])
    first, later = tuple(header[: len(_FIRST_COLUMNS)]), header[len(_FIRST_COLUMNS) :]
    is_ours = all(name == "model" or name.startswith("probability_") for name in later)
    return not line or (first == _FIRST_COLUMNS and is_ours)
