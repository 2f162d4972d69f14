import json
import sys

import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st

import shiftproof
from shiftproof import InputError, InputWarning
from shiftproof.cli.app import main
from shiftproof.data.geometry import Geometry
from shiftproof.data.sources import open_data, open_evaluation_set

CLEAN = "path,label\nblue/0.png,007\ngreen/1.png,NA\nred/2.png,1.0\nblue/3.png,café\n"
OPTIONS = toys.QUICK | {"model": toys.tiny_cnn, "methods": "erm", "seeds": 1, "corruptions": "none"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return toys.write_folders(tmp_path_factory.mktemp("table"), 90)


def table(root, content):
    (root / "list.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return root / "list.csv"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", "\n,\n", ",,\n")),
        *(CLEAN.replace(",", delimiter) for delimiter in (";", "\t", ", ")),
        "sep=;\nImage\n\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("path,label", '"File Name", CLASS '),
        CLEAN.replace("/", "\\"),
        CLEAN.partition("\n")[2],
        CLEAN.replace(",", ",9,").replace("\n", ",note\n").replace("9", '"size, px"', 1),
    ],
)
def test_a_table_reads_alike_however_it_was_saved(root, content):
    read = open_data(table(root, content))["train"].read(Geometry(3, 8, 8))
    assert [read.classes[label] for label in read.labels] == ["007", "NA", "1.0", "café"]
    assert read.images[:].permute(0, 2, 3, 1).tolist() == toys.coloured(90)[0][:4].tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "\ngone.png,a\n", "list.csv:7: there is no file 'gone.png'"),
        (CLEAN + "red/5.png,\n", ":6: its label is empty"),
        (CLEAN + "./blue/0.png,NA\n", ":6: './blue/0.png' has another label on line 2"),
        (CLEAN + "red/5.png,hot,dog\n", ":6: has more cells"),
        (CLEAN.replace("NA", '"NA'), ":3: a quote is not closed"),
        ("path,label,split\nblue/0.png,a,tarin\n", ":2: 'tarin' is no split .*'train'"),
        ("path,label,split,unit\nblue/0.png,a,train,7\nred/2.png,b,test,7\n", ":3: the unit '7'"),
        ("file,image,label\na,b,c\n", "two columns could be `path`"),
        ("path,label\n", "lists no images"),
    ],
)
def test_a_fault_is_named_with_its_line(root, content, message):
    with pytest.raises(InputError, match=message):
        open_data(table(root, content))


WORDS = [
    "path",
    "label",
    "split",
    "unit",
    "blue/0.png",
    "train",
    ",",
    ";",
    "\t",
    '"',
    "\n",
    "\0",
    "é",
]


@pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")
@given(st.binary() | st.lists(st.sampled_from(WORDS)).map(lambda words: "path," + "".join(words)))
def test_any_bytes_give_a_listing_or_our_own_error(root, content):
    try:
        listed = len(open_evaluation_set(table(root, content), labelled=None))
    except InputError as error:
        assert "list.csv" in str(error)  # noqa: PT017
    else:
        assert listed == 1


def rows(extra):
    return "".join(
        f"{toys.CLASSES[i % 3]}/{i}.png,{toys.CLASSES[i % 3]},{extra(i)}\n" for i in range(90)
    )


def test_splits_are_kept_and_a_held_out_group_becomes_a_shifted_set(root, tmp_path):
    def extra(i):
        return f"{'Test' if i >= 72 else 'train'},{['north', 'south', 'east'][i // 3 % 3]},{i // 2}"

    path = table(root, "path,label,split,group,unit\n" + rows(extra))
    with pytest.warns(InputWarning, match="whose unit is also in the group"):
        results = shiftproof.compare(path, out=tmp_path / "s", hold_out=["East"], **OPTIONS)
    held = [i for i in range(90) if i // 3 % 3 == 2]
    others = [i for i in range(90) if i // 2 not in {j // 2 for j in held}]
    sets, splits = results["runs"][0]["sets"], results["setup"]["splits"]
    assert (sets["shift/East"]["n"], sum(splits.values())) == (len(held), len(others))
    assert splits["test"] == sum(i >= 72 for i in others)
    assert [group["name"] for group in sets["test"]["per_group"]] == ["north", "south"]
    with pytest.raises(InputError, match="did you mean 'east'"):
        shiftproof.compare(path, out=tmp_path / "t", hold_out=["est"], **OPTIONS)


@pytest.fixture
def flawed(tmp_path):
    photos = toys.write_folders(tmp_path / "photos", 60)
    toys.write_folders(tmp_path / "night", 3, seed=1, size=12)
    good = (photos / "red/2.png").read_bytes()
    (photos / "blue/cut.png").write_bytes(good[:60])
    (photos / "green/copy.png").write_bytes(good)
    (tmp_path / "night/blue/leak.png").write_bytes((photos / "blue/0.png").read_bytes())
    return photos


@pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")
def test_bad_files_are_skipped_only_on_request_and_counted(flawed, tmp_path):
    with pytest.raises(InputError, match=r"cut\.png(.|\n)*--skip-bad"):
        shiftproof.compare(flawed, out=tmp_path / "s", **OPTIONS)
    results = shiftproof.compare(
        flawed, out=tmp_path / "s", skip_bad=True, **OPTIONS | {"epochs": 12}
    )
    assert sum(results["setup"]["splits"].values()) == 61 - 2  # One image has two labels.
    assert results["runs"][0]["sets"]["test"]["accuracy"] > 0.8  # No label has slipped.
    assert "left out 1 image that cannot be read" in (tmp_path / "s/report.html").read_text()


def test_skipped_files_do_not_join_their_units(flawed):
    (flawed / "red/empty.png").touch()
    lines = ["blue/0.png,a,ann", "blue/cut.png,a,ann", "red/2.png,b,bob", "red/empty.png,b,bob"]
    source = open_data(table(flawed, "\n".join(["path,label,unit", *lines])))["train"]
    with pytest.warns(InputWarning, match="left out 2 images"):
        assert source.read(Geometry(3, 8, 8), skip_bad=True).units.tolist() == [0, 1]


def test_check_finds_each_flaw(flawed, tmp_path, monkeypatch, capsys):
    def run(*more):
        words = ["shiftproof", "check", str(flawed), "--shift", f"night={tmp_path / 'night'}"]
        monkeypatch.setattr(sys, "argv", [*words, *more])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().out

    status, text = run("--json")
    found = json.loads(text)
    assert (status, len(found["sets"]["train"]["unreadable"])) == (2, 1)
    assert found["sets"]["train"]["classes"] == {"blue": 20, "green": 21, "red": 20}
    assert found["sets"]["shift/night"]["width"] == {"least": 8, "median": 12, "most": 12}
    kinds = ("duplicates", "conflicts", "leaks")
    assert [[[copy["name"] for copy in group] for group in found[kind]] for kind in kinds] == [
        [["green/copy.png", "red/2.png"]],
        [["green/copy.png", "red/2.png"]],
        [["blue/0.png", "blue/leak.png"]],
    ]
    (flawed / "blue/cut.png").unlink()
    status, text = run()
    assert (status, "blue/leak.png" in text) == (0, True)


@pytest.mark.parametrize(("patients", "can_split"), [(2, False), (3, True)])
def test_check_and_training_agree_on_too_few_units(patients, can_split, tmp_path):
    pixels, _ = toys.coloured(24)
    rows, data = np.arange(24), tmp_path / "scans.npz"
    np.savez(data, x=pixels, y=rows % 2, unit=rows // 2 % patients)
    errors = shiftproof.check(data, progress=False)["errors"]
    assert (errors == []) == can_split
    if errors:
        with pytest.raises(InputError, match="too small to split") as refusal:
            shiftproof.train(data, out=tmp_path / "model", **toys.QUICK)
        assert errors == [str(refusal.value)]
