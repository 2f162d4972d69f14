import csv
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from layout_toys import as_csv, as_jsonl

from shiftproof import InputError
from shiftproof.data.readers.label_table import label_table, read_sheet
from shiftproof.data.reading import Reading


def labels(folder, content, encoding=None):
    (folder / "list.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    reading = Reading(encoding=encoding)
    table = label_table(read_sheet(folder / "list.csv", reading), reading)
    return [row.cells["label"] for row in table.rows]


def listed(names):
    return "path,label\n" + "".join(f"{i}.png,{name}\n" for i, name in enumerate(names))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", "café größe"),
        ("cp1250", "łąka kočka"),
        ("cp1251", "кошка собака"),
        ("cp1251", "кот ok"),
        ("cp949", "고양이 강아지"),
        ("cp949", "불량 ok"),
        ("cp1253", "γάτα σκύλος"),
        ("cp932", "ねこ 正常"),
        ("gbk", "合格 划痕"),
    ],
)
def test_a_legacy_code_page_is_refused_until_its_encoding_is_named(tmp_path, encoding, names):
    content = listed(names.split()).encode(encoding)
    with pytest.raises(InputError, match=r"list\.csv: is not .*--encoding"):
        labels(tmp_path, content)
    assert labels(tmp_path, content, encoding) == names.split()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_unicode_is_read_in_silence_however_late_it_shows(tmp_path, encoding):
    names = ["cat"] * 20_000 + ["кошка"]
    assert labels(tmp_path, listed(names).encode(encoding)) == names


@pytest.mark.filterwarnings("error")
def test_a_given_encoding_settles_it(tmp_path):
    content = listed(["γάτα"]).encode("cp1253")
    assert labels(tmp_path, content, "cp1253") == ["γάτα"]
    for marked in ("utf-8-sig", "utf-16"):  # Another table of the same command
        assert labels(tmp_path, listed(["γάτα"]).encode(marked), "cp1253") == ["γάτα"]
    with pytest.raises(InputError, match=r"list\.csv: is not text in utf-8.*--encoding"):
        labels(tmp_path, content, "utf-8")
    with pytest.raises(InputError, match="'greeek' is not known"):
        labels(tmp_path, content, "greeek")


def test_a_code_fence_and_the_words_around_it_are_passed_over(tmp_path):
    assert labels(tmp_path, f"Here:\n```csv\n{listed('ab')}```\nWell, yes, done.\n") == ["a", "b"]


def test_a_quoted_line_break_in_a_label_is_a_space(tmp_path):
    assert labels(tmp_path, listed(['"hot\r\ndog"', "b"])) == ["hot dog", "b"]


@pytest.mark.parametrize(
    "content", [listed(['"a', 'b"']), listed(['"a', '"b']), 'path,label,note\nx,a,"so\ny,b,\n']
)
def test_an_open_quote_never_swallows_rows(tmp_path, content):
    with pytest.raises(InputError, match=":2: a quote is not closed"):
        labels(tmp_path, content)


def test_rs_bare_na_is_no_label_and_its_quoted_one_is_a_class(tmp_path):
    rows = ['"","path","label"', '"1","a,NA,b.png","NA"', '"2","2.png",NA', '"3","3.png","red"']
    assert labels(tmp_path, "\n".join(rows)) == ["NA", "", "red"]
    assert labels(tmp_path, "\n".join(rows).replace(",", ";")) == ["NA", "", "red"]
    assert labels(tmp_path, listed(['"a, b"', "NA", "None", "#N/A"])) == ["a, b", "NA", "None", ""]


def faults(folder, names):
    (folder / "a.csv").write_text(as_csv([["path", "label"], *enumerate(names)]))
    return " ".join(label_table(read_sheet(folder / "a.csv", Reading()), Reading()).faults)


@pytest.mark.parametrize("mark", [" ", ",", ", ", ";", "|", "/", " + ", " & ", " and "])
def test_several_tags_in_a_cell_are_refused(tmp_path, mark):
    for names in (["red", "blue", f"red{mark}blue"], ["x", f"red{mark}blue", f"blue{mark}red"]):
        assert re.search("a.csv:[34]: .* each image has one label", faults(tmp_path, names))


@pytest.mark.parametrize(
    "names",
    [
        ["red", "blue", "red_blue"],
        ["dog", "hot dog", "tench, Tinca tinca", "N/A"],
        ["1", "2", "1/2", "2/1", "3+4", "4+3"],
        ["baseball", "bat", "baseball bat", *(f"thing{n}" for n in range(100))],
    ],
)
def test_a_class_may_have_several_words(tmp_path, names):
    assert faults(tmp_path, names) == ""


NAMES = st.lists(
    st.sampled_from(
        ["a", "007", "NA", "1.0", "é", "кот", "猫", ",", ";", '"', "'", "|", "=", "x y"]
    ),
    min_size=1,
    max_size=3,
).map("".join)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("any")


@given(
    names=st.lists(NAMES, min_size=1, max_size=5),
    header=st.sampled_from([("path", "label"), ("Image ID", "Target"), ("FILE_NAME", " Class")]),
    order=st.permutations(range(3)),
    style=st.fixed_dictionaries(
        {
            "delimiter": st.sampled_from(",;\t"),
            "lineterminator": st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
            "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        }
    ),
    around=st.sampled_from(["{}", "Survey of May\n\n{}", "```csv\n{}```\n", "sep=;\n{}"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_labels_come_back_as_typed_however_they_are_saved(
    folder, names, header, order, style, around, encoding
):
    rows = [(*header, "Remarks"), *((f"{i}.png", x, "so, so") for i, x in enumerate(names))]
    text = as_csv(([row[at] for at in order] for row in rows), **style)
    assert labels(folder, around.format(text).encode(encoding)) == names


@given(st.lists(NAMES | st.integers(0, 9), min_size=1, max_size=5), st.booleans())
def test_json_gives_the_labels_that_csv_does(folder, names, by_line):
    records = [{"file_name": f"{i}.png", "label": name} for i, name in enumerate(names)]
    file = folder / ("a.jsonl" if by_line else "a.json")
    file.write_text(as_jsonl(records) if by_line else json.dumps(records))
    table = label_table(read_sheet(file, Reading()), Reading())
    assert [row.cells["label"] for row in table.rows] == list(map(str, names))


@given(st.lists(st.integers(0, 3), min_size=1), st.sampled_from(["0 1", "0.0 1.0", "FALSE TRUE"]))
def test_one_hot_rows_give_the_heading_of_their_mark(folder, classes, marks):
    rows = [[f"{i}.png", *(marks.split()[k == x] for k in range(4))] for i, x in enumerate(classes)]
    assert labels(folder, as_csv([["image", *"abcd"], *rows])) == ["abcd"[x] for x in classes]
