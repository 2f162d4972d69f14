import re
import subprocess
import sys
import zipfile

import openpyxl
import pytest
from layout_toys import PETS, each, lines, pictures, read, write
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from shiftproof import InputError
from shiftproof.data import limits

pytestmark = pytest.mark.filterwarnings("error::shiftproof.InputWarning")
ROWS = [["Image", "Label"], *each(lambda i, label: [f"{i}.png", label])]


def workbook(path, edit=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    edit(book)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "sheets",
    [
        {"a": ROWS},
        {"a": [["Survey; May, 2024"], [], *([None, *row, "a\nnote"] for row in ROWS), [], [" "]]},
        {"notes": [["By", "Ann"], ["On", "Monday"]], "empty": [], "a": ROWS},
    ],
)
def test_a_workbook_reads_as_its_csv_file_does(tmp_path, sheets):
    file = workbook(write(tmp_path, pictures("{i}.png")) / "labels.xlsx", **sheets)
    assert read(file) == read(tmp_path) == {"train": PETS}


def test_ids_that_lost_their_zeros_find_their_files(tmp_path):
    write(tmp_path, pictures("images/{i:04}.png") | {"a.csv": lines("id,label", "{i},{label}")})
    file = workbook(tmp_path / "a.xlsx", a=[["id", "label"], *each(lambda i, x: [i, x])])
    assert read(file) == read(tmp_path / "a.csv") == {"train": PETS}


def test_a_number_is_the_label_that_its_cell_shows(tmp_path):
    def edit(book):
        book.active["B2"].number_format = "000"

    rows = [["path", "label"], ["0.png", 7], ["1.png", 7.0], ["2.png", 1.5], ["3.png", "NA"]]
    file = workbook(write(tmp_path, pictures("{i}.png")) / "a.xlsx", edit, a=rows)
    assert read(file) == {"train": {0: "007", 1: "7", 2: "1.5", 3: "NA"}}


def test_of_two_sheets_of_images_one_must_be_hidden(tmp_path):
    write(tmp_path, pictures("{i}.png"))
    with pytest.raises(InputError, match="any of its sheets 'old', 'new'"):
        read(workbook(tmp_path / "a.xlsx", old=ROWS[:3], new=ROWS))

    def hide(book):
        book["old"].sheet_state = "hidden"

    assert read(workbook(tmp_path / "a.xlsx", hide, old=ROWS[:3], new=ROWS)) == {"train": PETS}


def test_a_fault_has_the_number_of_its_row(tmp_path):
    write(tmp_path, pictures("{i}.png"))
    with pytest.raises(InputError, match=r"a\.xlsx:9: there is no file"):
        read(workbook(tmp_path / "a.xlsx", a=[*ROWS, [], ["gone.png", "cat"]]))


@pytest.mark.parametrize(
    ("name", "message"), [("a.xlsx", "cannot be read as a workbook"), ("a.ods", r"only \.xlsx")]
)
def test_what_cannot_be_read_gets_a_remedy(tmp_path, name, message):
    with pytest.raises(InputError, match=f"{message}.*as a CSV file"):
        read(write(tmp_path, {name: "PK"}) / name)


def with_sheet(path, rows, strings=""):
    """A workbook whose sheet has this XML for its rows."""
    with zipfile.ZipFile(workbook(path, a=ROWS)) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    start, _, end = re.split("</?sheetData>", parts["xl/worksheets/sheet1.xml"])
    parts["xl/worksheets/sheet1.xml"] = f"{start}<sheetData>{rows}</sheetData>{end}"
    parts["xl/texts.xml"] = f'<sst xmlns="{SHEET_MAIN_NS}">{strings}</sst>'
    kind = f'<Override PartName="/xl/texts.xml" ContentType="{SHARED_STRINGS}"/></Types>'
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", kind)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


HUGE = {
    "its stated size": lambda: (" " * (limits.MOST_WORKBOOK_BYTES + 1),),
    "a far row": lambda: ('<row r="2000000000"><c r="A2000000000"><v>1</v></c></row>',),
    "far columns": lambda: (
        "".join(f'<row r="{n}"><c r="XFD{n}"><v>1</v></c></row>' for n in range(1, 50_000)),
    ),
    "one long text in every cell": lambda: (
        ("<row>" + '<c t="s"><v>0</v></c>' * 15_000 + "</row>") * 10,
        f"<si><t>{'x' * 100_000}</t></si>",
    ),
    "unclosed elements": lambda: ("<row>" + "<a>" * 15_000_000,),
    "one endless row": lambda: ("<row>" + "<c/>" * 12_000_000 + "</row>",),
}
CAPPED = """
import resource, sys
from pathlib import Path
from shiftproof.core.errors import InputError
from shiftproof.data.readers.workbooks import read_workbook
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 10**9,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
for name in sys.argv[1:]:
    try:
        read_workbook(Path(name), [])
    except InputError as error:
        print(error)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it caps the memory as Linux does")
def test_a_small_file_that_stands_for_a_huge_table_is_refused_within_a_gigabyte(tmp_path):
    files = [with_sheet(tmp_path / f"{name}.xlsx", *parts()) for name, parts in HUGE.items()]
    assert max(file.stat().st_size for file in files) < 10**6
    done = subprocess.run([sys.executable, "-c", CAPPED, *files], capture_output=True, text=True)
    assert ["the limit for a workbook" in line for line in done.stdout.splitlines()] == [True] * 6
