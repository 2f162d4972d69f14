"""An .xlsx workbook, as the rows that its sheet would give as a CSV file."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from shiftproof.core.errors import InputError
from shiftproof.core.text import a_few
from shiftproof.data import limits
from shiftproof.data.readers.conventions import PLAIN, plain
from shiftproof.data.readers.delimited import sheet_of_lines
from shiftproof.data.readers.headings import called, file_columns
from shiftproof.data.readers.sheet import Sheet, as_text

_REMEDY = "Save its sheet as a CSV file in UTF-8, and give that."


def read_workbook(file: Path, wanted: Sequence[str]) -> Sheet:
    """Its one visible sheet that lists images. A formula gives the value that was saved."""
    if file.suffix.lower() not in (".xlsx", ".xlsm"):
        raise InputError(f"{file}: of workbooks, only .xlsx is read. {_REMEDY}")
    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl names each style that it drops.
            pages = _pages(file)
    except InputError:
        raise
    except Exception as error:  # The archive, the XML and openpyxl each have their own.
        raise InputError(f"{file}: cannot be read as a workbook ({error}). {_REMEDY}") from error
    sheets = {title: sheet_of_lines(file, lines, wanted) for title, lines in pages.items()}
    filled = {title: sheet for title, sheet in sheets.items() if sheet.rows}
    known = {*PLAIN, *map(plain, wanted)}
    found = {
        title: x for title, x in filled.items() if called(x, known) or file_columns(x)
    } or filled
    if len(found) > 1:
        raise InputError(
            f"{file}: any of its sheets {a_few(list(found))} could be meant. Hide the others, or "
            "save the one as a file of its own."
        )
    return next(iter(found.values()), Sheet(file, [], []))


def _pages(file: Path) -> dict[str, list[str]]:
    import openpyxl  # Few need the time of its import.

    _check_size(file)
    book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
    pages, cells, size = dict[str, list[str]](), 0, 0
    with closing(book):
        for page in (x for x in book.worksheets if x.sheet_state == "visible"):
            page.reset_dimensions()  # Some programs state them wrongly.
            writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL)
            for row in page.iter_rows():
                # Gaps and shared texts can make the table far larger than its file.
                cells += len(row) + 1
                size += sum(len(cell.value) for cell in row if isinstance(cell.value, str))
                limits.check_workbook(file, size, cells)
                writer.writerow(map(_shown, row))
            pages[page.title] = io.StringIO(text.getvalue(), newline="").readlines()
    return pages


def _check_size(file: Path) -> None:
    """Before openpyxl, which holds a whole row, or all the styles, in memory."""
    with zipfile.ZipFile(file) as archive:
        # Pictures, which hardly compress, are never read.
        parts = [
            part
            for part in archive.infolist()
            if not (
                part.filename.startswith("xl/media/") and part.file_size < 2 * part.compress_size
            )
        ]
        limits.check_workbook(file, sum(part.file_size for part in parts), 0)
        elements = sum(x.count(b"<") - x.count(b"</") for x in map(archive.read, parts))
        limits.check_workbook(file, 0, elements // 2)  # A cell and its value


def _shown(cell: Any) -> str:
    if cell.value is None:
        return ""
    text = " ".join(as_text(cell.value).splitlines())
    is_padded = cell.data_type == "n" and re.fullmatch("0+", cell.number_format or "")
    return text.zfill(len(cell.number_format)) if is_padded else text
