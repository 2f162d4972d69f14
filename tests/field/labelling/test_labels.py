import codecs
import csv
import hashlib
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import openpyxl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from shiftproof import InputError, InputWarning
from shiftproof.core.tables import write_csv
from shiftproof.data.readers import path_index
from shiftproof.field.images.identity import Identities, of_file
from shiftproof.field.labelling.labels import enter_labels
from shiftproof.field.labelling.ledger import Ledger
from shiftproof.field.labelling.renaming import check_classless
from shiftproof.field.labelling.spelling import CANT_TELL, NONE_OF_THESE
from shiftproof.field.labelling.to_label import Ask, write_list

pytestmark = pytest.mark.filterwarnings("error::shiftproof.InputWarning")

CLASSES = ["cat", "Dog", "café_au_lait", "007", "1", "=sum"]
PATHS = ["/f/day1/a.png", "/f/day1/b.png", "/f/day2/a.png", "/f/day2/c.png", "field.npz[12]"]
CLEAN = "path,label\n/f/day1/a.png,cat\n/f/day1/b.png,\n/f/day2/a.png,Dog\nfield.npz[12],cat\n"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def table(file, *rows):
    file.parent.mkdir(exist_ok=True)
    file.write_text("\n".join(["path,label", *rows, ""]), encoding="utf-8")
    return file


class Named(Identities):
    """Each picture is its file, or else what its path says."""

    def __init__(self, paths):
        self.paths = paths

    def __getitem__(self, row):
        own = hashlib.sha256(self.paths[row].encode(errors="surrogatepass")).hexdigest()[:24]
        return of_file(Path(self.paths[row])) or f"p0-{own}"

    def find(self, identity):
        return next((row for row in range(len(self.paths)) if self[row] == identity), None)


def gather(out, files, paths=PATHS, classes=CLASSES, add_classes=()):
    ledger = Ledger(out, Named(paths), classes)
    ledger.add_classes(add_classes)
    content = enter_labels(ledger, files)
    check_classless(ledger, None)
    by_image = {row: entry.label for row, entry in ledger.labels().items()}
    return SimpleNamespace(ledger=ledger, content=content, by_image=by_image)


def run(out, *files, **options):
    labels = gather(out, files, **options)
    labels.ledger.write()
    return labels


def ask(out, **options):
    labels = run(out, **options)
    rows = [row for row in range(len(labels.ledger.pictures.paths)) if row not in labels.by_image]
    write_list(out, labels.ledger, [Ask(row, "check") for row in rows], labels.content)


def read(out, *rows, **options):
    return run(out, table(out.parent / "ann.csv", *rows), **options).by_image


def test_with_no_labels_nothing_is_written(out):
    assert run(out).by_image == {}
    assert not out.exists()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-16"),
        CLEAN.replace(",", ";").replace("\n", ";seen\r\n").encode("utf-8-sig"),
        "Class\tFile\ncat\tfield.npz[12]\n\nDOG\t/f/day2/a.png\ncat\t/f/day1/a.png\n",
        CLEAN.replace("/f/", "C:/Users/Bo/copy/").replace("/", "\\").upper(),
        CLEAN.replace("/f/", "../").replace("a.png", "a\u200b.png"),
        CLEAN + CLEAN,
        f"```csv\n{CLEAN}```\n",
    ],
)
def test_a_table_reads_alike_however_it_came_back(out, tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert gather(out, [tmp_path / "a.csv"], PATHS, CLASSES).by_image == {
        0: "cat",
        2: "Dog",
        4: "cat",
    }
    assert not out.exists()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("\u200edog\u00a0", "Dog"),
        ("Cafe\u0301 au  lait", "café_au_lait"),
        ("7", "007"),
        ("'007", "007"),
        ("1.0", "1"),
        ('"1,0"', "1"),
        ("'=sum", "=sum"),
        ("Can’t tell", CANT_TELL),
        ("None of these", NONE_OF_THESE),
    ],
)
def test_a_label_is_understood_and_kept(out, typed, meant):
    assert read(out, f"b.png,{typed}") == run(out).by_image == {1: meant}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b.png,catt", r"ann.csv:3: 'catt' is not a class \(did you mean 'cat'\?\).*--add-class"),
        ("b.png,zebra", "the answers are 'cat', 'Dog'"),
        ('b.png,"1,000"', "'1,000' is not a class"),
        ("a.png,cat", ":3: 'a.png' could be '/f/day1/a.png' or '/f/day2/a.png'"),
        (",cat", ":3: has a label but no path"),
        ("day2/c.png,dog", r":3: '/f/day2/c.png' is 'Dog' here, and 'cat' at .*ann.csv:2"),
    ],
)
def test_a_fault_is_named_with_its_line(out, row, message):
    with pytest.raises(InputError, match=message):
        read(out, "/f/day2/c.png,cat", row)


def test_numbers_that_a_spreadsheet_merges_are_not_guessed(out):
    with pytest.raises(InputError, match=r"'7.0' could be any of '007', '7'"):
        read(out, "b.png,7.0", classes=["007", "7"])
    assert read(out, "b.png,7", "c.png,007", classes=["007", "7"]) == {1: "7", 3: "007"}
    with pytest.warns(InputWarning, match="it has only '7'"):
        read(out.with_name("other"), "b.png,7", classes=["007", "7"])


def test_a_class_may_have_the_name_of_another_answer(out):
    found = read(out, "b.png,none of these", "c.png,can't tell", classes=["a", "None_Of_These"])
    assert found == {1: "None_Of_These", 3: CANT_TELL}


def test_two_people_are_joined_and_all_they_dispute_is_one_error(out, tmp_path):
    ann = table(tmp_path / "ann.csv", "b.png,cat", "c.png,can't tell", "day1/a.png,cat")
    bob = table(tmp_path / "bob.csv", "day1/a.png,dog", "c.png,dog", "b.png,1")
    with pytest.raises(InputError, match=r"bob.csv:2: .*ann.csv:4.*\n.*bob.csv:4: .*ann.csv:2"):
        run(out, ann, bob)
    table(bob, "c.png,dog", "b.png,CAT", "day1/a.png,can't tell")
    assert run(out, ann, bob).by_image == {0: "cat", 1: "cat", 3: "Dog"}


def test_a_row_of_another_image_is_said_and_kept_for_later(out):
    with pytest.warns(InputWarning, match="has 1 labelled row .* 'new.png' on line 3"):
        assert read(out, "b.png,cat", "new.png,dog") == {1: "cat"}
    assert run(out, paths=["/f/new.png"]).by_image == {0: "Dog"}
    assert run(out, paths=[*PATHS, "/f/new.png"]).by_image == {1: "cat", 5: "Dog"}


def test_a_file_of_no_use_is_said(out, tmp_path):
    with pytest.raises(InputError, match="none of its labelled rows is an image of the field"):
        read(out, "other.png,cat")
    with pytest.warns(InputWarning, match="has no labels"):
        read(out, "b.png,")
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        run(out, tmp_path / "ann.xlsx")
    with pytest.raises(InputError, match=r"gone\.csv: cannot be read"):
        run(out, tmp_path / "gone.csv")


def test_the_label_of_a_removed_image_does_not_pass_to_its_namesake(out):
    rows = "old/day1/a.png,cat", "old/day2/a.png,", "old/day2/c.png,dog"
    with pytest.warns(InputWarning, match="'old/day1/a.png' on line 2"):
        assert read(out, *rows, paths=PATHS[2:4]) == {1: "Dog"}


def test_names_that_differ_only_in_case_stay_apart(out):
    assert read(out, r"D:\A.png,cat", paths=["/f/a.png", "/f/A.png"]) == {1: "cat"}


def test_kept_labels_follow_a_moved_folder_but_not_to_other_pictures(out, tmp_path):
    def field(name):
        return [str(tmp_path / name / f"{i}.png") for i in range(2)]

    for name in ("may", "june"):
        (tmp_path / name).mkdir()
        for path in field(name):
            Path(path).write_text(path)
    may = table(tmp_path / "may.csv", f"{field('may')[1]},cat")
    with pytest.raises(InputError, match="none of its labelled rows"):
        run(out, may, paths=field("june"))
    run(out, may, paths=field("may"))
    shutil.move(tmp_path / "may", tmp_path / "moved")
    assert run(out, paths=field("june")).by_image == {}
    assert run(out, paths=field("moved")).by_image == {1: "cat"}


def test_an_added_class_is_remembered(out):
    assert run(out, add_classes=["fox", "owl", "CAT", "Fox"]).ledger.added == ("fox", "owl")
    assert read(out, "b.png,OWL") == {1: "owl"}
    assert run(out, classes=["cat", "Owl"]).ledger.added == ("fox",)


def test_a_label_outlives_its_class(out):
    read(out, "b.png,cat")
    with pytest.raises(InputError, match="1 label of 'cat', which is no class any more"):
        run(out, classes=["cats", "dogs"])
    assert run(out).by_image == {1: "cat"}


@pytest.mark.parametrize("is_given", [False, True])
def test_a_stale_entry_in_the_list_does_not_undo_a_correction(out, is_given):
    listed = table(out / "to-label.csv", "/f/day1/b.png,cat")
    files = [listed] * is_given
    assert run(out, *files).by_image == {1: "cat"}
    with pytest.warns(InputWarning, match="from 'cat' to 'Dog'"):
        run(out, *files, table(out.parent / "fix.csv", "b.png,dog"))
    table(listed, "/f/day2/c.png,1", "/f/day1/b.png,cat")
    assert run(out, *files).by_image == {1: "Dog", 3: "1"}
    table(listed, "/f/day1/b.png,7")
    with pytest.warns(InputWarning, match="from 'Dog' to '007'"):
        assert run(out, *files).by_image == {1: "007", 3: "1"}
    with (out / "labels.csv").open() as file:
        assert [row["replaced_label"] for row in csv.DictReader(file)] == ["cat", "Dog", "", ""]
    assert run(out.parent / "other", out / "labels.csv").by_image == {1: "007", 3: "1"}


def test_a_given_file_wins_over_the_list_for_good_unless_both_are_given(out, tmp_path):
    listed, fix = table(out / "to-label.csv", "b.png,cat"), table(tmp_path / "a.csv", "b.png,dog")
    with pytest.raises(InputError, match=r"a.csv:2: .*to-label.csv:2"):
        run(out, listed, fix)
    with pytest.warns(InputWarning, match="Changed 1 label"):
        run(out, fix)
    assert run(out).by_image == {1: "Dog"}


@pytest.mark.parametrize("is_given", [False, True])
def test_a_users_own_labels_csv_is_read_and_copied_before_it_is_rewritten(out, is_given):
    own = table(out / "labels.csv")
    own.write_text(content := "path;label;note\nb.png;cat;asleep\n")
    assert run(out, *[own] * is_given).by_image == run(out, own).by_image == {1: "cat"}
    assert [copy.read_text() for copy in out.glob("labels-*.csv")] == [content]


def test_labels_that_came_meanwhile_are_not_overwritten(out, tmp_path):
    slow = gather(out, [table(tmp_path / "bob.csv", "c.png,dog")], PATHS, CLASSES)
    read(out, "b.png,cat")
    with pytest.raises(InputError, match="was changed while"):
        slow.ledger.write()
    assert run(out).by_image == {1: "cat"}


def test_a_stop_while_writing_loses_nothing(out, monkeypatch):
    def stop(_):
        raise KeyboardInterrupt

    read(out, "b.png,cat")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", stop)
        with pytest.raises(KeyboardInterrupt):
            read(out, "c.png,dog")
    assert run(out).by_image == {1: "cat"}


def test_rewriting_the_list_loses_nothing_that_was_typed(out):
    file = table(out / "to-label.csv")
    file.write_text(typed := "path,label,note\nb.png,cat,asleep\n")
    ask(out)
    with file.open(encoding="utf-8-sig") as rows:
        assert [row["label"] for row in csv.DictReader(rows)] == ["cat", "", "", "", ""]
    assert [copy.read_text() for copy in out.glob("to-label-*.csv")] == [typed]
    labels = run(out)
    table(file, "c.png,dog")  # Someone saves it while the command runs.
    write_list(out, labels.ledger, [], labels.content)
    assert run(out).by_image == {1: "cat", 3: "Dog"}


def test_the_list_is_read_where_a_spreadsheet_has_saved_it_as_a_workbook(out):
    paths = ["/f/Žluť.png", "/f/b.png"]
    ask(out, paths=paths)
    assert (out / "to-label.csv").read_bytes().startswith(codecs.BOM_UTF8)
    book = openpyxl.Workbook()
    for row in csv.reader((out / "to-label.csv").read_text("utf-8-sig").splitlines()):
        book.active.append(row)
    book.active["B2"], book.active["B3"] = "café au lait", 7
    book.save(out / "to-label.xlsx")
    assert run(out, paths=paths).by_image == {0: "café_au_lait", 1: "007"}
    with pytest.warns(InputWarning, match="Changed 1 label"):
        read(out, "b.png,cat", paths=paths)
    assert run(out, paths=paths).by_image == {0: "café_au_lait", 1: "cat"}
    assert not list(out.glob("labels-*"))
    (out / "to-label.ods").write_bytes(b"PK")
    with pytest.raises(InputError, match=r"to-label\.ods"):
        run(out, paths=paths)


def test_files_that_begin_alike_are_other_pictures(tmp_path):
    for name in "ab":
        (tmp_path / name).write_bytes(bytes(2**20) + name.encode())
    assert of_file(tmp_path / "a") != of_file(tmp_path / "b")


def test_a_label_that_was_given_beside_a_guess_only_trains(out):
    ledger = run(out).ledger
    for row, label, purpose in ((0, "cat", "check"), (0, "dog", "review"), (1, "cat", "review")):
        ledger.give(row, label, purpose)
    ledger.write()
    assert run(out).by_image == {0: "Dog", 1: "cat"}
    assert {row: x.label for row, x in run(out).ledger.labels(blind=True).items()} == {0: "cat"}


NAMES = st.text(st.sampled_from([*"aB7=-',;\" \n\té猫", "\udcff"]), min_size=1, max_size=5)


@settings(max_examples=40)
@example(["'=", "=\n,"], "'=")
@given(st.lists(NAMES, min_size=1, max_size=4, unique=True), NAMES)
def test_any_names_come_back_from_the_list_and_from_the_record(tmp_path_factory, names, label):
    out = tmp_path_factory.mktemp("out")
    label = label.replace("\udcff", "").replace("\n", "").strip() or "a"
    paths, options = (
        [f"{name}.npz[{i}]" for i, name in enumerate(names)],
        {"classes": [label, "other"]},
    )
    ask(out, paths=paths, **options)
    assert run(out, paths=paths, **options).by_image == {}
    write_csv(out / "to-label.csv", ["path", "label"], [(path, label) for path in paths])
    expected = dict.fromkeys(range(len(paths)), label)
    assert run(out, paths=paths, **options).by_image == expected
    (out / "to-label.csv").unlink()
    assert run(out, paths=paths, **options).by_image == expected


def test_matching_is_linear_though_every_file_has_the_same_name(out, monkeypatch):
    calls, parts = [], path_index.parts_of
    monkeypatch.setattr(path_index, "parts_of", lambda path: calls.append(path) or parts(path))
    rows = [rf"E:\{i}\scan\0.png,cat" for i in range(500)]
    found = read(out, *rows, paths=[f"/f/{i}/scan/0.png" for i in range(500)])
    assert found == dict.fromkeys(range(500), "cat")
    assert len(calls) < 20 * 500
