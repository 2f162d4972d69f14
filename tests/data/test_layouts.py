"""Folders as people download them, and the tables that lie in them."""

import unicodedata
from pathlib import Path

import pytest
from layout_toys import (
    NUMBERS,
    PETS,
    as_jsonl,
    each,
    lines,
    moved,
    pictures,
    png,
    read,
    shown,
    write,
)

from shiftproof import InputError, InputWarning
from shiftproof.data.inputs import items
from shiftproof.data.reading import Reading
from shiftproof.data.sources import open_evaluation_set, open_field

pytestmark = pytest.mark.filterwarnings("error::shiftproof.InputWarning")
FOLDERS = pictures("{label}/{i}.png")
CONTEST = pictures("train_images/{i}.png") | pictures("test_images/{i}.png", 10)
SWAPPED = {i: {"cat": "dog", "dog": "cat"}[label] for i, label in PETS.items()}


@pytest.mark.parametrize("header", ["id,label", "image_id,label", "id_code,diagnosis", "Id,Class"])
@pytest.mark.parametrize("suffix", ["", ".png"])
def test_a_contest_has_the_classes_of_its_table(tmp_path, header, suffix):
    tables = {
        "train.csv": lines(header, f"{{i}}{suffix},{{n}}"),
        "test.csv": lines(header.partition(",")[0], f"{{i}}{suffix}"),
        "sample_submission.csv": lines(header, f"{{i}}{suffix},0"),
    }
    assert read(write(tmp_path, CONTEST | tables) / "train.csv") == {"train": NUMBERS}
    with pytest.warns(InputWarning, match="6 images that no table labels.*test_images.*--field"):
        assert read(tmp_path) == {"train": NUMBERS}


FLAT = pictures("train/{i}.png") | pictures("test/{i}.png", 10)
OTHER_CONTESTS = [
    FLAT | {"trainLabels.csv": lines("id,label", "{i},{label}")},
    FLAT | {"labels.csv": lines("id,breed", "{i},{label}")},
    FLAT
    | {"train.csv": lines("image_name,site,target", "{i},arm,{label}")}
    | {"test.csv": lines("image_name,site", "{i},arm")},
    pictures("train/train/{i}.png")
    | pictures("test/test/{i}.png", 10)
    | {"train.csv": lines("id,target", "{i}.png,{label}")},
    pictures("images/Train_{i}.png")
    | pictures("images/Test_{i}.png", 10)
    | {"train.csv": lines("image_id,label", "Train_{i},{label}")},
    pictures("train_images/{label}/{i}.png")
    | pictures("test_images/{i}.png", 10)
    | {"train.csv": lines("image_id,label,age", "{i}.png,{label},4{i}")},
    pictures("Train/{i}.png")
    | pictures("Test/{i}.png", 10)
    | {"Training_set.csv": lines("filename,label", "{i}.png,{label}")}
    | {"Testing_set.csv": lines("filename", "{i}.png")},
]


@pytest.mark.parametrize("files", OTHER_CONTESTS)
def test_ids_that_start_anew_in_the_test_folder_are_not_mixed_up(tmp_path, files):
    with pytest.warns(InputWarning) as said:
        assert read(write(tmp_path / "test", files)) == {"train": PETS}
    assert any("--field" in str(warning.message) for warning in said)


@pytest.mark.parametrize("table", [{}, {"train.csv": "id,label\n"}, {"train.xlsx": "PK"}])
def test_folders_that_only_store_images_never_become_classes(tmp_path, table):
    with pytest.raises(InputError, match=r"no class folders|workbook"):
        read(write(tmp_path, CONTEST | table))


BY_DAY = {f"day{i // 3}/{i}.png": png(i) for i in PETS}
ONE_HOT = "".join(each(lambda i, x: f"{i},{x == 'cat':.1f},{x == 'dog':.1f}\n"))
ONE_SPLIT = {
    "metadata.csv": pictures("{i}.png")
    | {"metadata.csv": lines("file_name,label", "{i}.png,{label}")},
    "metadata.jsonl": pictures("{i}.png")
    | {"metadata.jsonl": as_jsonl(each(lambda i, x: {"file_name": f"{i}.png", "label": x}))},
    "by day": BY_DAY
    | {
        "metadata.csv": "file_name,label\n"
        + "".join(each(lambda i, x: f"day{i // 3}/{i}.png,{x}\n"))
    },
    "a table in each folder": BY_DAY
    | {
        f"day{day}/metadata.csv": lines(
            "file_name,label", "{i}.png,{label}", {i: PETS[i] for i in PETS if i // 3 == day}
        )
        for day in (0, 1)
    },
    "in parts": {f"HAM_images_part_{i % 2}/L_{i}.png": png(i) for i in PETS}
    | {"HAM_metadata.csv": lines("lesion_id,image_id,dx,sex,age", "H{i},L_{i},{label},f,4{i}")},
    "tables apart": pictures("images/{i}.png")
    | {"annotations/labels.csv": lines("name,label", "{i},{label}")},
    "numeric ids": BY_DAY | {"labels.csv": lines("id,label,age", "{i},{label},4{i}")},
    "numbered rows": BY_DAY | {"labels.csv": lines("id,image,label", "1{i},{i},{label}")},
    "mxnet": BY_DAY | {"all.lst": "".join(each(lambda i, x: f"{i}\t{x}\tday{i // 3}/{i}.png\n"))},
    "boxes": FOLDERS
    | {"cat/0.xml": "<annotation><object><name>Cat</name><bndbox></bndbox></object></annotation>"},
    "one-hot": pictures("{i}.png") | {"truth.csv": "image,cat,dog\n" + ONE_HOT},
    "ticks": pictures("{i}.png")
    | {
        "a.csv": "file;cat;dog\n"
        + "".join(each(lambda i, x: f"{i}.png;{'x;' if x == 'cat' else ';X'}\n"))
    },
    "exponents": pictures("{i}.png") | {"a.csv": "id,cat,dog\n" + ONE_HOT.replace(".0", ".00e+00")},
    "zero's exponent": pictures("{i}.png")
    | {"a.csv": "id,cat,dog\n" + ONE_HOT.replace("0.0", "0E-01")},
    "wrapped": pictures("train/train/{label}/{i}.png"),
    "agreeing": FOLDERS | {"labels.csv": lines("path,label", "{label}/{i}.png,{label}")},
    "numbered": FOLDERS | {"labels.csv": lines("path,label", "{label}/{i}.png,{n}")},
    "notes": FOLDERS | {"notes.txt": "Taken in May.\n", "run.json": {"lr": 1}, "a.xml": "<a/>"},
}


@pytest.mark.parametrize("name", ONE_SPLIT)
def test_a_folder_is_read_in_silence(tmp_path, name):
    options = {"label_column": "dx"} if name == "in parts" else {}
    assert read(write(tmp_path, ONE_SPLIT[name]), **options) == {"train": PETS}


TABLE = lines("file_name,label", "{i}.png,{label}")
TWO_SPLITS = {
    "hugging face": pictures("train/{i}.png")
    | pictures("test/{i}.png", 10)
    | {"train/metadata.csv": TABLE, "test/metadata.csv": TABLE},
    "a table each": CONTEST | {"train.csv": TABLE, "test.csv": TABLE},
    "folders and a table": pictures("train/{label}/{i}.png")
    | pictures("test/{i}.png", 10)
    | {"test.csv": TABLE},
    "own names": pictures("seg_train/seg_train/{label}/{i}.png")
    | pictures("seg_test/seg_test/{label}/{i}.png", 10),
    "roboflow": pictures("train/{i}.png")
    | pictures("test/{i}.png", 10)
    | {f"{x}/_classes.csv": "filename, cat, dog\n" + ONE_HOT for x in ("train", "test")},
}


@pytest.mark.parametrize("name", TWO_SPLITS)
def test_splits_are_kept(tmp_path, name):
    assert read(write(tmp_path, TWO_SPLITS[name])) == {"train": PETS, "test": moved(PETS, 10)}
    assert shown(open_evaluation_set(tmp_path)) == moved(PETS, 10)


@pytest.mark.parametrize("test", ["test", "test1", "test/unknown", "Test/test"])
def test_an_unlabelled_test_folder_is_left_out_and_its_use_is_said(tmp_path, test):
    write(tmp_path, pictures("train/{label}/{i}.png") | pictures(test + "/{i}.png", 10))
    with pytest.warns(InputWarning, match="test images have no labels.*--field.*predict"):
        assert read(tmp_path) == {"train": PETS}


@pytest.mark.parametrize("sites", [("north", "south"), ("cam 1", "cam 2")])
def test_metadata_comes_before_folders_that_are_none_of_its_classes(tmp_path, sites):
    paths = [f"{sites[i // 3]}/{i}.png" for i in PETS]
    table = "file_name,label\n" + "".join(each(lambda i, x: f"{paths[i]},{x}\n"))
    write(tmp_path, {paths[i]: png(i) for i in PETS} | {"metadata.csv": table})
    assert read(tmp_path) == {"train": PETS}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.csv", lines("path,label", "gone/a{i}.png,{label}")),
        ("labels.csv", 'path,label\ncat/0.png,"dog\ncat/3.png,cat\n'),
        ("labels.xlsx", "PK"),
        ("cat/0.json", {"label": "tabby"}),
        ("cat/0.xml", "<annotation><object>\n<name>tabby</name></object></annotation>"),
        ("sites.csv", lines("path,site", "{label}/{i}.png,north")),
        ("sites.csv", lines("path,site,light", "{label}/{i}.png,north,day")),
    ],
)
def test_a_table_that_is_not_used_is_named(tmp_path, name, content):
    with pytest.warns(InputWarning, match=name):
        assert read(write(tmp_path, FOLDERS | {name: content})) == {"train": PETS}


@pytest.mark.parametrize("name", ["labels.csv", "metadata.csv", "fixes.csv"])
@pytest.mark.parametrize("labels", [SWAPPED, PETS | {0: "dog"}])
def test_a_table_against_its_folders_is_refused_until_one_is_chosen(tmp_path, name, labels):
    table = "path,label\n" + "".join(f"{PETS[i]}/{i}.png,{x}\n" for i, x in labels.items())
    write(tmp_path, FOLDERS | {name: table})
    with pytest.raises(InputError, match=r"'cat/0.png' 'dog'.*--folders class.*--label-column"):
        read(tmp_path)
    with pytest.raises(InputError, match="disagrees with the folders"):
        open_field(tmp_path, Reading(), ["cat", "dog"])
    assert read(tmp_path, folders="class") == {"train": PETS}
    assert read(tmp_path, label_column="label") == read(tmp_path / name) == {"train": labels}


def test_a_table_that_agrees_with_the_folders_gives_their_splits(tmp_path):
    rows = each(lambda i, x: f"{x}/{i}.png,{x},{'test' if i > 3 else 'train'}\n")
    write(tmp_path, FOLDERS | {"a.csv": "path,label,split\n" + "".join(rows)})
    assert read(tmp_path)["test"] == {4: "cat", 5: "dog"}


def test_the_table_of_a_field_labels_the_images_in_its_cameras_folders(tmp_path):
    write(tmp_path, {f"{'north' if i < 3 else 'south'}/{i}.png": png(i) for i in PETS})
    source, _ = open_field(write(tmp_path, {"a.csv": TABLE}), Reading(), ["cat", "dog"])
    assert (shown(source), source.groups.names) == (PETS, ("north", "south"))


def test_tables_that_disagree_are_refused(tmp_path):
    other = lines("file_name,label", "{i}.png,{label}", SWAPPED)
    write(tmp_path, pictures("{i}.png") | {"train.csv": TABLE, "bob.csv": other})
    with pytest.raises(InputError, match=r"'train\.csv', 'bob\.csv' label the same images"):
        read(tmp_path)
    assert read(tmp_path / "bob.csv") == {"train": SWAPPED}


def test_a_folder_whose_column_is_unclear_names_the_option(tmp_path):
    with pytest.raises(InputError, match=r"--label-column one of .*'dx'"):
        read(write(tmp_path, ONE_SPLIT["in parts"]))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("label_num_to_disease_map.json", {"1": "dog", "0": "cat"}),
        ("classes.txt", "cat\ndog\n"),
        ("class_names.csv", "id,name\n0,cat\n1,dog\n"),
    ],
)
def test_numbered_classes_take_the_names_beside_them(tmp_path, name, content):
    files = pictures("{i}.png") | {"train.csv": lines("image_id,label", "{i},{n}"), name: content}
    assert read(write(tmp_path, files)) == {"train": PETS}


def test_a_list_of_names_that_could_count_from_0_or_from_1_is_refused(tmp_path):
    numbers = {i: 1 + int(number) for i, number in NUMBERS.items()}
    write(tmp_path, pictures("{i}.png") | {"a.csv": lines("id,label", "{i},{label}", numbers)})
    assert read(write(tmp_path, {"classes.txt": "cat\ndog"})) == {"train": PETS}
    with pytest.raises(InputError, match=r"classes\.txt: .*from 0 or from 1.*0 cat"):
        read(write(tmp_path, {"classes.txt": "cat\ndog\neel"}))
    assert read(write(tmp_path, {"classes.txt": "1 cat\n2 dog\n3 eel"})) == {"train": PETS}


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        ("1.0,1.0", ":4: has 2 labels, 'cat', 'dog'"),
        ("0,0", ":4: its label"),
        ("0,#N/A", ":4: has '#N/A' under 'dog'"),
    ],
)
def test_a_one_hot_row_needs_one_mark(tmp_path, marks, message):
    table = "image,cat,dog\n" + ONE_HOT.replace("2,0.0,1.0", f"2,{marks}")
    write(tmp_path, pictures("{i}.png") | {"truth.csv": table})
    for data in (tmp_path, tmp_path / "truth.csv"):
        with pytest.raises(InputError, match=message):
            read(data)


UNSEEN = ["\u200b", "\ufeff", "\u00ad", "\u200e", "\u2060", "\ufe0f"]


@pytest.mark.parametrize("mark", UNSEEN)
def test_labels_and_paths_that_look_alike_are_the_same(tmp_path, mark):
    rows = [f"{mark}é 0.png,tea cup", f"é\u00a01.png,te{mark}a cup{mark}", "é 2.png,tea\u00a0cup"]
    files = {unicodedata.normalize("NFD", f"é {i}.png"): png(i) for i in range(2)}
    files |= {f"é{mark} 2.png": png(2), "a.csv": "\n".join(["path,label", *rows])}
    assert read(write(tmp_path, files) / "a.csv") == {"train": dict.fromkeys(range(3), "tea cup")}


def test_folders_that_look_alike_are_one_class(tmp_path):
    write(tmp_path, {"cat/0.png": png(0), "c\u200bat/1.png": png(1), "dog/2.png": png(2)})
    assert read(tmp_path) == {"train": {0: "cat", 1: "cat", 2: "dog"}}


@pytest.mark.parametrize(
    "names",
    [
        ("bullet_train", "test_tube"),
        ("day", "night"),
        ("part_a", "part_b"),
        ("image", "text"),
        ("0", "1"),
        ("batch1", "batch2"),
    ],
)
def test_class_folders_may_have_any_name(tmp_path, names):
    labels = dict(enumerate(names))
    assert read(write(tmp_path, pictures("{label}/{i}.png", 0, labels))) == {"train": labels}


def test_a_table_to_predict_on_leads_to_its_images(tmp_path):
    write(tmp_path, CONTEST | {"test.csv": lines("id", "{i}")})
    paths = [item.path for item in items(tmp_path / "test.csv", 3)]
    assert paths == [str(tmp_path / f"test_images/{i}.png") for i in PETS]


def test_a_table_to_predict_on_is_read_with_the_options(tmp_path):
    table = lines("маска,снимок", "m{i}.png,фото {i}.png").encode("cp1251")
    write(tmp_path, pictures("photos/фото {i}.png") | {"list/a.csv": table})
    reading = Reading(encoding="cp1251", path_column="снимок", image_root=tmp_path / "photos")
    found = [Path(item.path).resolve() for item in items(tmp_path / "list/a.csv", 3, reading)]
    assert found == [tmp_path / f"photos/фото {i}.png" for i in PETS]


@pytest.mark.parametrize("given", ["", "metadata.csv"])
def test_a_field_keeps_the_images_that_its_table_has_not_labelled(tmp_path, given):
    write(tmp_path, pictures("{i}.png") | {"metadata.csv": TABLE})
    source, tables = open_field(tmp_path / given, Reading())
    assert (shown(source), tables) == (PETS, [])
    write(tmp_path, {"metadata.csv": TABLE.replace("dog", "")})
    source, tables = open_field(tmp_path / given, Reading())
    assert (shown(source), tables) == (dict.fromkeys(PETS), [tmp_path / "metadata.csv"])


def test_a_shifted_set_that_loses_its_labels_says_so(tmp_path):
    write(tmp_path, ONE_SPLIT["in parts"])
    with pytest.warns(InputWarning, match=r"--label-column(.|\n)*count as unlabelled"):
        assert shown(open_evaluation_set(tmp_path, labelled=None)) == dict.fromkeys(PETS)


def test_a_folder_called_images_is_a_class_only_on_request(tmp_path):
    write(tmp_path, pictures("images/{i}.png") | pictures("masks/{i}.png", 10))
    with pytest.raises(InputError, match=r"only to store files.*--folders class"):
        read(tmp_path)
    assert set(read(tmp_path, folders="class")["train"].values()) == {"images", "masks"}


@pytest.mark.parametrize(
    ("name", "header"), [("out.csv", "file,label,confidence"), ("predictions.csv", "file,label,n")]
)
def test_another_models_answers_are_no_labels_of_the_field(tmp_path, name, header):
    write(tmp_path, pictures("{i}.png") | {name: lines(header, "{i}.png,{label},0.9")})
    with pytest.warns(InputWarning, match=f"{name}: looks like a model's answers"):
        source, tables = open_field(tmp_path, Reading())
    assert (shown(source), tables) == (dict.fromkeys(PETS), [])


def test_a_field_with_splits_says_which_is_read(tmp_path):
    write(tmp_path, pictures("train/{label}/{i}.png") | pictures("test/{label}/{i}.png", 10))
    with pytest.warns(InputWarning, match="the field is 6 of its 12 images"):
        assert shown(open_field(tmp_path, Reading())[0]) == moved(PETS, 10)
