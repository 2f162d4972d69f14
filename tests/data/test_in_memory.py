"""DataFrames, (X, y), lists and dicts give what the same images on a disk give."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
import toys
from layout_toys import NUMBERS, PETS, pictures, png, read, shown, write
from PIL import Image

import shiftproof
from shiftproof import InputError, InputWarning
from shiftproof.data.inputs import items
from shiftproof.data.reading import Reading
from shiftproof.data.sources import open_data, open_evaluation_set, open_field

pytestmark = pytest.mark.filterwarnings("error::shiftproof.InputWarning")
NAMES, PATHS = list(PETS.values()), [f"photos/{i}.png" for i in PETS]
X = np.arange(6, dtype=np.uint8)[:, None, None, None] * np.ones((6, 8, 8, 3), np.uint8)
OPENED = [Image.open(io.BytesIO(png(i))) for i in PETS]
LABELLED = {
    "frame": pd.DataFrame({"file": PATHS, "species": NAMES}, index=range(60, 0, -10)),
    "frame of categories": pd.DataFrame({"path": PATHS, "label": pd.Categorical(NAMES)}),
    "frame of pictures": pd.DataFrame({"image": OPENED, "label": NAMES}),
    "array": (X, np.array(NAMES)),
    "tensor": (torch.from_numpy(X).permute(0, 3, 1, 2) / 255, NAMES),
    "pictures": (OPENED, NAMES),
    "mixed": ([*PATHS[:2], *OPENED[2:4], X[4], X[5, :4, :, 0]], NAMES),
    "series": (pd.Series(PATHS), pd.Series(NAMES, index=range(6, 0, -1))),
    "pairs": list(zip(OPENED, NAMES, strict=True)),
    "records": [{"path": path, "label": x} for path, x in zip(PATHS, NAMES, strict=True)],
    "columns": {"path": PATHS, "label": NAMES},
    "dict": dict(zip(PATHS, NAMES, strict=True)),
}


@pytest.fixture(autouse=True)
def _among_photos(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, pictures("photos/{i}.png")))


@pytest.mark.parametrize("kind", LABELLED)
def test_each_form_gives_its_images_their_labels(kind):
    data = LABELLED[kind]
    assert read(data) == {"train": PETS}
    assert shown(open_evaluation_set(data)) == shown(open_field(data, Reading())[0]) == PETS


@pytest.mark.parametrize("data", [X, list(X), OPENED, PATHS, pd.DataFrame({"path": PATHS})])
def test_images_alone_serve_as_a_field_and_not_for_training(data):
    assert shown(open_field(data, Reading())[0]) == dict.fromkeys(PETS)
    with pytest.raises(InputError, match=r"has no labels\. Give \(images, labels\)"):
        open_data(data)


@pytest.mark.parametrize("form", [list, np.float64, torch.tensor, lambda y: np.eye(2)[y]])
def test_numbers_are_their_own_names(form):
    assert read((X, form([int(number) for number in NUMBERS.values()]))) == {"train": NUMBERS}


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_a_gap_is_no_label_and_no_class(gap):
    frame = pd.DataFrame({"path": PATHS, "label": [0, 1, 1, 0, 0, gap]})
    with pytest.warns(InputWarning, match="left out 1 row with no label"):
        assert read(frame) == {"train": {i: NUMBERS[i] for i in range(5)}}
    assert shown(open_field(frame, Reading())[0]) == NUMBERS | {5: "unlabelled"}


def test_a_frame_of_pictures_keeps_its_splits_and_patients():
    more = {"split": ["train"] * 4 + ["test"] * 2, "patient_id": [7, 7, 8, 8, 9, 9]}
    parts = open_data(LABELLED["frame of pictures"].assign(**more))
    assert shown(parts["test"]) == {4: "cat", 5: "dog"}
    assert (parts["train"].units.names, list(parts["train"].units.codes)) == (
        ("7", "8"),
        [0, 0, 1, 1],
    )


def test_ids_are_found_under_the_image_root():
    frame = pd.DataFrame({"id": list(PETS), "dx": NAMES})
    assert read(frame, image_root="photos", label_column="dx") == {"train": PETS}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((X, NAMES[:5]), r"<\(X, y\)>: has 6 images, but 5 labels"),
        ((X, np.ones((6, 2)) * [0.3, 0.7]), "position 0: has 2 labels"),
        ({"0.png": "cat"}, "<dict>, position 0: there is no file '0.png'. .* working folder"),
        ([], "lists no images"),
        (7, "A int is not data"),
    ],
)
def test_a_fault_gets_a_short_message(data, message):
    with pytest.raises(InputError, match=message):
        open_data(data)


@pytest.mark.parametrize("kind", ["frame", "frame of pictures", "array", "series", "dict"])
def test_each_row_is_predicted_on_in_order(kind):
    loaded = [item.load().convert("L").getpixel((0, 0)) for item in items(LABELLED[kind], 3)]
    assert loaded == list(PETS)


def test_opencvs_order_is_turned_only_on_request(tmp_path):
    bgr = np.full((2, 8, 8, 3), (10, 20, 30), np.uint8)
    np.savez(tmp_path / "a.npz", x=bgr)
    for data in (bgr, list(bgr), tmp_path / "a.npz"):
        for reading, colour in ((Reading(), (10, 20, 30)), (Reading(bgr=True), (30, 20, 10))):
            assert open_field(data, reading)[0].picture(0).getpixel((0, 0)) == colour
            assert next(items(data, 3, reading)).load().getpixel((0, 0)) == colour


@pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")
@pytest.mark.usefixtures("_short_reports")
def test_the_public_functions_take_data_in_memory(tmp_path):
    x, y = toys.coloured(120)
    names = np.array(toys.CLASSES)[y]
    model = shiftproof.train(
        (x[:90], names[:90]), out=tmp_path / "m", **toys.QUICK | {"epochs": 12}
    )
    frame = pd.DataFrame({"image": map(Image.fromarray, x[90:]), "label": names[90:]})
    right = np.mean([answer.label for answer in shiftproof.predict(model, frame)] == names[90:])
    assert right > 0.8
    assert shiftproof.predict(model, x[90:, ..., ::-1], bgr=True) == shiftproof.predict(
        model, frame
    )
    results = shiftproof.evaluate(
        model, test=frame, shift={"same": frame}, corruptions="none", out=tmp_path / "s"
    )
    assert results["runs"][0]["sets"]["shift/same"]["accuracy"] == pytest.approx(right)
