import openpyxl
import pytest
from layout_toys import PETS, each, lines, pictures, read, write

from shiftproof import InputError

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
