"""The names of numbered classes, from a file beside their table."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from shiftproof.core.errors import InputError
from shiftproof.data.class_names import is_number
from shiftproof.data.readers.columns import first_number
from shiftproof.data.readers.conventions import LABEL_MAP, end_of_image_name
from shiftproof.data.readers.delimited import read_text
from shiftproof.data.readers.exports import JSON

_SUFFIXES = (".json", ".txt", ".csv", ".tsv", ".names")
_MOST_BYTES = 2 * 10**6


def names_of(labels: Collection[str], table: Path, encoding: str | None) -> dict[str, str]:
    """Nothing unless all `labels` are numbers, and a map names them all."""
    found: dict[str, str] = {}
    are_numbers = labels and all(map(is_number, labels))
    for file in sorted(set(table.parent.iterdir()) - {table}) if are_numbers else ():
        names = label_map(file, encoding)
        if isinstance(names, list):
            remedy = "Put its number before each name, as in: 0 cat"
            first = first_number(list(map(int, labels)), len(names), str(file), remedy)
            names = {} if first is None else {str(n): x for n, x in enumerate(names, first)}
        if all(label in names for label in labels):
            own = {label: names[label] for label in labels}
            if own != (found := found or own):
                raise InputError(
                    f"{file}: another file beside it names the classes otherwise. Keep one."
                )
    return found


def label_map(file: Path, encoding: str | None) -> dict[str, str] | list[str]:
    """The names by number, or in order. Empty if the file is something else."""
    if LABEL_MAP.fullmatch(file.stem) and file.suffix.lower() in _SUFFIXES:
        with suppress(InputError, OSError, RecursionError, ValueError):
            text = read_text(file, encoding) if file.stat().st_size < _MOST_BYTES else ""
            if not end_of_image_name(text):
                return _parse(text, file.suffix.lower())
    return []


def _parse(text: str, suffix: str) -> dict[str, str] | list[str]:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if suffix == ".json":
        if isinstance(top := JSON.decode(text), list):
            return top if all(isinstance(name, str) for name in top) else []
        pairs = [list(pair) for pair in top.items()] if isinstance(top, dict) else []
    elif suffix in (".csv", ".tsv"):
        pairs = [[cell.strip('" ') for cell in re.split("[,;\t]", line)] for line in lines]
        pairs = pairs[1:] if pairs and not any(map(is_number, pairs[0])) else pairs
    elif all(re.match(r"\d+[\s,;:]", line) for line in lines):
        pairs = [re.split(r"[\s,;:]+", line, maxsplit=1) for line in lines]
    else:
        return lines
    if all(len(pair) == 2 and isinstance(pair[1], str) for pair in pairs):
        for names in (dict(pairs), {b: a for a, b in pairs}):
            if len(names) == len(set(names.values())) == len(pairs) and all(map(is_number, names)):
                return names
    return []
