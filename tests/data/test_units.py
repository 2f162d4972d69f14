"""Which images share a patient, a clip or a site: from folders, columns and a table of units."""

import numpy as np
import pytest
from layout_toys import as_csv, png, read, shown, write

from shiftproof import InputError, InputWarning
from shiftproof.data.geometry import Geometry
from shiftproof.data.reading import Reading
from shiftproof.data.sources import open_data, open_field
from shiftproof.data.splits import make_splits

pytestmark = pytest.mark.filterwarnings(
    "error::shiftproof.InputWarning", "ignore:.*(count as unlabelled|nearly black)"
)
COUNT = 36
UNITS = {i: f"p{i // 3:02}" for i in range(COUNT)}
LABELS = {i: ("cat", "dog")[i // 3 % 2] for i in range(COUNT)}
SITES = {i: ("north", "south", "west")[i // 12] for i in range(COUNT)}
CLASSES = ("cat", "dog")


def filled(pattern, i):
    return pattern.format(i=i, unit=UNITS[i], label=LABELS[i], site=SITES[i])


def images(pattern, start=0):
    return {filled(pattern, i): png(start + i) for i in range(COUNT)}


def table(header, *patterns):
    rows = (filled(pattern, i).split(",") for pattern in patterns for i in range(COUNT))
    return as_csv([header.split(","), *rows])


def declared(source, role="units"):
    """Each image's unit or group, by the number in its pixels."""
    column = getattr(source, role)
    return column and dict(zip(shown(source), (column.names[x] for x in column.codes), strict=True))


def train(data, **options):
    return open_data(data, reading=Reading(**options))["train"]


def test_a_patients_folder_stays_in_one_split(tmp_path):
    source = train(write(tmp_path, images("{label}/{unit}/{i}.png")))
    assert (shown(source), declared(source)) == (LABELS, UNITS)
    splits = make_splits(
        source.read(Geometry(1, 8, 8)), validation=None, test=None, hold_out_test=True, limit=None
    )
    patients = [{name.split("/")[1] for name in part.names} for part in vars(splits).values()]
    assert sum(map(len, patients)) == len(set().union(*patients)) == 12
    assert train(tmp_path, folders="class").units is None


@pytest.mark.parametrize("pattern", ["{label}/{i}.png", "{label}/images/{i}.png"])
def test_a_folder_that_only_wraps_is_no_unit(tmp_path, pattern):
    assert train(write(tmp_path, images(pattern))).units is None


def test_units_and_groups_survive_a_subset_and_the_loss_of_labels(tmp_path):
    write(tmp_path, images("{site}/{label}/{unit}/{i}.png"))
    source = train(tmp_path, folders="group/class/unit")
    part = source.without_labels().subset(np.array([30, 2, 7]), "some")
    assert declared(part) == {i: UNITS[i] for i in shown(part)}
    assert declared(part, "groups") == {i: SITES[i] for i in shown(part)}


@pytest.mark.parametrize("uneven", [False, True])
def test_sites_never_become_the_classes(tmp_path, uneven):
    labels = LABELS | ({33: "eel", 34: "eel", 35: "eel"} if uneven else {})
    write(tmp_path, {f"{SITES[i]}/{x}/{i}.png": png(i) for i, x in labels.items()})
    with pytest.raises(InputError, match=r"'north'.*'cat'.*--folders group/class"):
        read(tmp_path)
    source = train(tmp_path, folders="group/class")
    assert (shown(source), declared(source, "groups"), source.units) == (labels, SITES, None)
    assert declared(train(tmp_path, folders="unit/class")) == SITES


def test_the_levels_hold_only_for_a_set_that_has_them(tmp_path):
    assert read(write(tmp_path, images("{label}/{i}.png")), folders="group/class") == {
        "train": LABELS
    }
    with pytest.raises(InputError, match="did you mean 'class'"):
        read(tmp_path, folders="group/clas")


@pytest.mark.parametrize("heading", ["unit", "patient_id", "Patient ID", "lesionId", "video"])
def test_a_column_of_patients_gives_the_units(tmp_path, heading):
    rows = table(f"path,label,{heading}", "{i}.png,{label},{unit}")
    write(tmp_path, images("{i}.png") | {"a.csv": rows})
    assert declared(train(tmp_path / "a.csv")) == declared(train(tmp_path)) == UNITS
    assert train(tmp_path / "a.csv", unit_column="none").units is None


@pytest.mark.parametrize(
    ("heading", "cell", "units"), [("tray_id", "{unit}", UNITS), ("tray", "{unit}", None)]
)
def test_another_id_that_repeats_is_never_ignored_in_silence(tmp_path, heading, cell, units):
    rows = table(f"path,label,{heading}", "{i}.png,{label}," + cell)
    file = write(tmp_path, images("{i}.png") | {"a.csv": rows}) / "a.csv"
    with pytest.warns(InputWarning, match=f"'{heading}'.*--unit-column"):
        assert declared(train(file)) == units
    assert declared(train(file, unit_column=heading.upper())) == UNITS


def test_a_column_of_units_that_is_absent_is_refused(tmp_path):
    write(tmp_path, images("{i}.png") | {"a.csv": table("path,label,tray", "{i},{label},{unit}")})
    with pytest.raises(InputError, match=r"no column 'trey' .*one of 'tray'"):
        train(tmp_path / "a.csv", unit_column="trey")


def test_the_classes_numbers_are_no_units(tmp_path):
    rows = table("path,label,class_id", "{i}.png,{label},id-{label}")
    assert train(write(tmp_path, images("{i}.png") | {"a.csv": rows})).units is None


def test_a_table_beside_class_folders_gives_their_units(tmp_path):
    rows = table("path,label,patient", "{label}/{i}.png,{label},{unit}")
    assert declared(train(write(tmp_path, images("{label}/{i}.png") | {"a.csv": rows}))) == UNITS


@pytest.mark.parametrize("start", ["", "D:\\shots\\"])
def test_one_table_gives_the_units_of_training_and_of_a_field_with_the_same_names(tmp_path, start):
    rows = table("path,unit", start + "train/{label}/{i}.png,{unit}", start + "field/{i}.png,f{i}")
    files = images("train/{label}/{i}.png") | images("field/{i}.png", 100) | {"units.csv": rows}
    reading = Reading(units=write(tmp_path, files) / "units.csv")
    assert declared(open_data(tmp_path / "train", reading=reading)["train"]) == UNITS
    field, _ = open_field(tmp_path / "field", reading)
    assert declared(field) == {100 + i: f"f{i}" for i in range(COUNT)}


def test_a_table_of_the_training_units_says_nothing_of_the_fields_namesakes(tmp_path):
    files = images("train/{i}.png") | images("field/{i}.png", 100)
    write(tmp_path, files | {"units.csv": table("path,unit", "train/{i}.png,{unit}")})
    assert open_field(tmp_path / "field", Reading(units=tmp_path / "units.csv"))[0].units is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path,size\n0.png,1\n", "no rows under a column `unit`"),
        ("path,unit\n0.png,\n", ":2: its unit is empty"),
        ("path,unit\n0.png,a\n0.png,b\n", ":3: 'cat/0.png' has another unit on line 2"),
    ],
)
def test_a_faulty_table_of_units_is_refused(tmp_path, content, message):
    write(tmp_path, images("set/{label}/{i}.png") | {"units.csv": content})
    with pytest.raises(InputError, match=message):
        train(tmp_path / "set", units=tmp_path / "units.csv")


@pytest.mark.parametrize(
    ("content", "message"),
    [("gone.png,a", "names no image"), ("0.png,a\n1.png,a", "no unit for 34 images")],
)
def test_images_that_the_table_of_units_lacks_are_counted(tmp_path, content, message):
    write(tmp_path, images("set/{label}/{i}.png") | {"units.csv": f"path,unit\n{content}"})
    with pytest.warns(InputWarning, match=message):
        units = train(tmp_path / "set", units=tmp_path / "units.csv").units
    assert units is None or len(units.names) == 35


def test_an_image_without_a_unit_has_no_name_to_share_with_another_set(tmp_path):
    write(tmp_path, images("set/{label}/{i}.png") | {"units.csv": "path,unit\n0.png,a\n1.png,a"})
    with pytest.warns(InputWarning, match="no unit"):
        read = train(tmp_path / "set", units=tmp_path / "units.csv").read(Geometry(1, 8, 8))
    assert read.unit_names == ("a", "a", *[""] * 34)
    assert read.subset([5, 1]).unit_names == ("", "a")


def test_a_patient_in_two_of_the_datas_own_splits_is_refused(tmp_path):
    write(tmp_path, images("train/{label}/{unit}/{i}.png") | images("test/{label}/{unit}/{i}.png"))
    with pytest.raises(InputError, match="the unit 'p00' is also in the train split"):
        open_data(tmp_path)


@pytest.mark.parametrize("given", ["", "frames.csv"])
@pytest.mark.parametrize("labels", [0, 5, COUNT])
def test_a_field_keeps_its_tables_units_and_groups(tmp_path, given, labels):
    rows = [[f"{i}.png", LABELS[i] * (i < labels), UNITS[i], SITES[i]] for i in range(COUNT)]
    content = as_csv([["path", "label", "unit", "group"], *rows])
    write(tmp_path, images("{i}.png") | {"frames.csv": content})
    field, _ = open_field(tmp_path / given, Reading(), CLASSES)
    assert (declared(field), declared(field, "groups")) == (UNITS, SITES)


@pytest.mark.parametrize(
    ("pattern", "labels", "units", "groups"),
    [
        ("{i}.png", None, None, None),
        ("{unit}/{i}.png", None, UNITS, None),
        ("{site}/{i}.png", None, None, SITES),
        ("{label}/{unit}/{i}.png", LABELS, UNITS, None),
        ("{unit}/{label}/{i}.png", LABELS, UNITS, None),
        ("{site}/{label}/{i}.png", LABELS, None, SITES),
        ("{site}/{label}/{unit}/{i}.png", LABELS, UNITS, SITES),
    ],
)
def test_the_models_classes_tell_the_fields_folders_apart(tmp_path, pattern, labels, units, groups):
    field, _ = open_field(write(tmp_path, images(pattern)), Reading(), CLASSES)
    assert shown(field) == (labels or dict.fromkeys(LABELS))
    assert (declared(field), declared(field, "groups")) == (units, groups)
