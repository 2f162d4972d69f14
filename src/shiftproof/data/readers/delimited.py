"""Text files, and the rows of a CSV file as spreadsheets and people save it."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from shiftproof.core.errors import InputError
from shiftproof.data.class_names import match_key, tidy
from shiftproof.data.limits import MOST_TABLE_BYTES, check_images
from shiftproof.data.readers import conventions
from shiftproof.data.readers.conventions import PATH_HEADINGS, is_image_name, plain
from shiftproof.data.readers.sheet import Row, Sheet, as_cell

_DELIMITERS = ",;\t"
_FENCE = re.compile(r"\s*(```|~~~)")
_MOST_TITLE_LINES = 50
_KNOWN = set(" ".join(" ".join(ranks) for ranks in conventions.HEADINGS.values()).split())
_BARE_NA = re.compile(r'("[^"]*")|(?<![^,;\t])NA(?![^,;\t\r\n])')


def read_text(file: Path, encoding: str | None = None) -> str:
    return decoded(_content(file), file, encoding)


def decoded(content: bytes, origin: object, encoding: str | None) -> str:
    """`encoding` holds for all of a command's files, so one that is marked as Unicode stays so."""
    marked = json.detect_encoding(content)
    name = (marked == "utf-8" and encoding) or marked
    try:
        return content.decode(name)
    except LookupError:
        raise InputError(f"--encoding: {name!r} is not known. Give one such as cp1251.") from None
    except UnicodeError:
        raise InputError(
            f"{origin}: is not text in {name}. Save it as UTF-8, or name its encoding with "
            "--encoding, such as cp1252 (Western), cp1250 (Central European), cp1251 (Cyrillic), "
            "cp932 (Japanese), cp949 (Korean) or gbk (Chinese). The names in a zip from Windows "
            "are in a DOS code page, such as cp850."
        ) from None


def unfenced(text: str) -> list[str]:
    """The lines. A table that was pasted from a chat is only what stands in its code block."""
    lines = io.StringIO(text, newline="").readlines()
    start = next((at for at, x in enumerate(lines[:_MOST_TITLE_LINES]) if _FENCE.match(x)), None)
    if start is None:
        return lines
    end = next((at for at in range(start + 1, len(lines)) if _FENCE.match(lines[at])), None)
    block = lines[start + 1 : end]
    return ["\n"] * (start + 1) + block if "".join(block).strip() else lines[:start]


def read_delimited(table: Path, encoding: str | None = None, wanted: Sequence[str] = ()) -> Sheet:
    """`wanted` are headings that help to tell the header from a title above it."""
    return sheet_of_lines(table, unfenced(read_text(table, encoding)), wanted)


def sheet_of_lines(table: Path, lines: Sequence[str], wanted: Sequence[str]) -> Sheet:
    check_images(len(lines) - _MOST_TITLE_LINES, table)
    start, delimiter, header = _find_header(lines, set(map(plain, wanted)))
    if not header:
        first = int(table.suffix.lower() == ".lst")  # MXNet numbers its rows.
        records = _records(table, lines, start, delimiter)
        rows = [_unheaded(line, cells[first:] or cells) for line, cells in records]
        headings = [key for key in ("path", "label", "split") if any(key in x.cells for x in rows)]
        return Sheet(table, headings, rows, has_header=False)
    headings = []
    for heading in map(tidy, header):
        while heading in headings:
            heading += " "
        headings.append(heading)
    rows, typed = [], lines
    if lines[start].count('"') == 2 * len(header):  # R quotes every text, and no missing value.
        lines = [_BARE_NA.sub(r"\1", line) if '"' in line else line for line in lines]
    for line, cells in _records(table, lines, start + 1, delimiter):
        if any(cells[len(header) :]):
            raise InputError(
                f"{table}:{line}: has more cells than the header. Put quotes around a cell "
                f"that holds {delimiter!r}."
            )
        is_rule = delimiter == "|" and not "".join(cells).strip("-:")  # Markdown's
        if cells != header and not is_rule:  # A header stands again where two files were joined.
            rows.append(Row(line, dict(zip(headings, cells, strict=False))))
    return Sheet(table, headings, rows, is_export=list(typed) != list(lines))


def one_line(table: Path, line: int, cell: str) -> str:
    """A quoted line break is a space, unless what follows it starts as a row does."""
    if "\n" not in cell and "\r" not in cell:
        return cell
    parts = [part.strip() for part in cell.splitlines()]
    if any(re.match(r"[^,;\t]*([\d./][^,;\t]*[,;\t]|[,;\t]\S)", part) for part in parts[1:]):
        raise _open_quote(table, line)
    return " ".join(filter(None, parts))


def _content(file: Path) -> bytes:
    try:
        if file.stat().st_size > MOST_TABLE_BYTES:
            raise InputError(
                f"{file}: is over {MOST_TABLE_BYTES / 1e9:g} GB, the limit for a table. Drop the "
                "columns that are not read, or some rows."
            )
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"{file}: cannot be read ({error.strerror}). Check it.") from error


def _records(
    table: Path, lines: Sequence[str], start: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    """The cells of each filled row from `lines[start]` on, with the number of its first line."""
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    first = start
    try:
        for cells in reader:
            end = start + reader.line_num
            spans_rows = end - first > 1 and any(line.strip() for line in lines[first + 1 : end])
            if spans_rows and not _cells(lines[first:end], delimiter, strict=True):
                raise _open_quote(table, first + 1)
            if any(map(tidy, cells)):
                yield first + 1, [cell.strip() for cell in cells]
            first = end
    except csv.Error as error:
        raise InputError(f"{table}:{first + 1}: is not valid CSV ({error}). Repair it.") from error


def _open_quote(table: Path, line: int) -> InputError:
    return InputError(f"{table}:{line}: a quote is not closed on this line. Close it.")


def _find_header(lines: Sequence[str], wanted: set[str]) -> tuple[int, str, list[str]]:
    """Its place, the delimiter and its cells; or where the rows start, and no cells."""
    split = [
        max(((_cells([line], mark), mark) for mark in _DELIMITERS), key=lambda x: len(x[0]))
        for line in lines[:_MOST_TITLE_LINES]
    ]
    found = []
    for index, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for delimiter in _DELIMITERS + "|" * ("|" in line):
            cells = _cells([line], delimiter)
            known = (_KNOWN | wanted) & set(map(plain, cells))
            # A title may hold one such word too, so the line that has the most wins.
            if (len(known) > 1 or known & (PATH_HEADINGS | wanted)) and not any(
                map(is_image_name, cells)
            ):
                rank = (len(known), len(cells) > 1, bool(known & PATH_HEADINGS), -index, len(cells))
                found.append((rank, index, delimiter, cells))
    if found:
        return max(found)[1:]
    widths = [sum(map(bool, cells)) for cells, _ in split]
    if not any(widths):
        return len(lines), ",", []
    named = (at for at, line in enumerate(lines[: len(split)]) if _is_row(line, split[at][0]))
    first = next(named, None)
    width = max(widths) if first is None else widths[first]
    start = next(at for at, own in enumerate(widths) if own >= width)
    if first is not None and (width == 1 or start == first):
        return first, split[first][1], []
    return start, split[start][1], split[start][0]


def _is_row(line: str, cells: Sequence[str]) -> bool:
    if len(cells) > 1:
        return any(map(is_image_name, cells))
    return bool(conventions.end_of_image_name(line) or re.fullmatch(r"\S*\d\S*( \d+)+\s*", line))


def _unheaded(line: int, cells: list[str]) -> Row:
    """Such as Vertex AI's `test,gs://b/1.jpg,cat`, and ImageNet's `1.jpg 0`."""
    if len(cells) == 1:
        end = conventions.end_of_image_name(cells[0]) or len(cells[0].partition(" ")[0])
        path, label = cells[0][:end], cells[0][end:].strip()
        cells = [path, *(label.split() if re.fullmatch(r"[\d\s]+", label) else [label])]
    own, cells = {}, list(filter(None, cells))
    if len(cells) > 1 and match_key(cells[0]) in conventions.SPLIT_CELLS:
        own["split"] = cells.pop(0)
    at = next((at for at, cell in enumerate(cells) if is_image_name(cell)), 0)
    own["path"] = cells.pop(at)
    return Row(line, own | ({"label": as_cell(cells)} if cells else {}))


def _cells(lines: Sequence[str], delimiter: str, *, strict: bool = False) -> list[str]:
    """Those of the first row, or none if it is not valid."""
    try:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        return [cell.strip() for cell in next(reader)]
    except csv.Error:
        return []
