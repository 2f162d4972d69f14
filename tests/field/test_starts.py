"""Other starts than two sets of images: good parts alone, names alone, clips, many labels."""

import numpy as np
import pytest
import torch
import transformers
from field_toys import FROZEN, next_labels, write_field
from hub_toys import save_clip, save_vision_model
from PIL import Image
from toys import CLASSES, coloured, write_folders
from typer.testing import CliRunner

import shiftproof
from shiftproof import InputError
from shiftproof.cli.app import app
from shiftproof.core.tables import write_csv
from shiftproof.metrics import auroc

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")


def write_parts(folder, count, seed, every=0):
    """Grey noise. Each `every`-th has a red spot somewhere, even at the edge."""
    draws, truth = np.random.default_rng(seed), {}
    folder.mkdir(parents=True)
    for index in range(count):
        pixels = draws.normal(120, 15, (32, 32, 1)).repeat(3, axis=2)
        if is_spotted := bool(every) and index % every == 0:
            top, left = 4 * draws.integers(8, size=2)
            pixels[top : top + 4, left : left + 4] = (230, 40, 40)
        truth[name := f"{seed}-{index}.png"] = "spot" if is_spotted else "good"
        Image.fromarray(pixels.astype(np.uint8)).save(folder / name)
    return truth


@pytest.mark.parametrize("is_exported", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_good_parts_alone_find_defects_that_only_the_labels_name(tmp_path, is_exported):
    model = save_vision_model(tmp_path / "dino", image_size=32, initializer_range=0.05)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(model)
    write_parts(tmp_path / "train/good", 40, 0)
    truth, new = write_parts(tmp_path / "field", 60, 1, 4), write_parts(tmp_path / "new", 80, 2, 4)
    options = {"field": tmp_path / "field", "model": model, "out": tmp_path / "out", **FROZEN}

    def said():
        file, model = tmp_path / "model.onnx", tmp_path / "out/model"
        file.unlink(missing_ok=True)
        model = shiftproof.export(model, out=file) if is_exported else model
        found = shiftproof.predict(model, [tmp_path / "new" / x for x in new])
        return found, np.array([label == "spot" for label in new.values()])

    results = shiftproof.auto(tmp_path / "train", **options)
    assert results["classes"] == ["good", "defective"]
    assert [each["reads"] for each in results["auto"]["backbones"]] == ["pooled", "patches"]
    found, is_spot = said()
    odds = np.array([x.confidence if x.label == "defective" else 1 - x.confidence for x in found])
    assert auroc(odds[~is_spot], odds[is_spot]) > 0.85
    assert {(each.abstain, each.reason) for each in found} == {(True, "unverified")}

    labels = next_labels(tmp_path / "out", truth, 20)
    with pytest.raises(InputError, match="did you mean 'good'"):
        shiftproof.auto(tmp_path / "train", labels=dict.fromkeys(labels, "god"), **options)
    assert shiftproof.auto(tmp_path / "train", labels=labels, **options)["classes"] == [
        "good",
        "spot",
    ]
    assert np.mean(np.array([x.label == "spot" for x in said()[0]]) == is_spot) > 0.93


def test_names_alone_start_a_model_that_labels_then_teach(tmp_path):
    truth, model = write_field(tmp_path / "field", 60), save_clip(tmp_path / "clip")
    words = [
        "auto",
        "--classes",
        ",".join(CLASSES),
        "--field",
        tmp_path / "field",
        "--model",
        model,
    ]
    words = [*map(str, words), "--out", str(tmp_path / "out"), "--quiet"]
    assert "--classes " in CliRunner().invoke(app, words, catch_exceptions=False).stdout
    assert shiftproof.load(tmp_path / "out/model").thresholds.unverified
    options = {"field": tmp_path / "field", "model": model, "out": tmp_path / "out", **FROZEN}
    results = shiftproof.auto(
        classes=CLASSES, labels=next_labels(tmp_path / "out", truth, 30), **options
    )
    assert results["field"]["accuracy"] > 0.8
    with pytest.raises(InputError, match="either labelled images as DATA, or"):
        shiftproof.auto(**options)


@pytest.fixture
def options(tmp_path):
    data = write_folders(tmp_path / "train", 60, noise=100)
    return {
        "data": data,
        "model": save_vision_model(tmp_path / "dino"),
        "out": tmp_path / "out",
        **FROZEN,
    }


def test_the_clips_of_a_field_table_are_drawn_in_turn_and_counted_whole(options, tmp_path):
    truth = write_field(tmp_path / "field", 120)
    clips = {str(tmp_path / "field" / name): f"clip{at % 9}" for at, name in enumerate(truth)}
    write_csv(tmp_path / "field.csv", ["path", "unit"], clips.items())
    shiftproof.auto(field=tmp_path / "field.csv", **options)
    labels = next_labels(tmp_path / "out", truth, 90)
    assert len({clips[path] for path in list(labels)[:9]}) == 9
    found = shiftproof.auto(field=tmp_path / "field.csv", labels=labels, **options)["field"]
    assert (found["measured"], found["units"]) == (90, 9)
    assert {(row["name"], row["labels"]) for row in found["by_unit"]} == {
        (x, 10) for x in clips.values()
    }
    assert found["low"] < 0.6


def test_a_patient_who_trains_measures_nothing_in_the_field(options, tmp_path):
    for name, seed, first in (("train", 1, 0), ("field", 2, 8)):
        truth = write_field(tmp_path / f"{name}-images", 48, seed)
        rows = [
            (f"{name}-images/{x}", truth[x], f"p{first + at // 4}") for at, x in enumerate(truth)
        ]
        write_csv(tmp_path / f"{name}.csv", ["path", "label", "patient_id"], rows)
    results = shiftproof.auto(
        **options | {"data": tmp_path / "train.csv"}, field=tmp_path / "field.csv"
    )
    assert [results["field"][key] for key in ("left_out", "measured", "units")] == [16, 32, 8]


def test_thousands_of_labels_all_train(options, monkeypatch):
    monkeypatch.setattr("shiftproof.field.results.publishing.learning_curve", lambda *_: {})
    images, labels = coloured(1300, 3, noise=100)
    results = shiftproof.auto(field=(images, [CLASSES[x] for x in labels]), **options)
    assert (results["auto"]["trained_on"], results["field"]["measured"]) == (1300, 1300)


def test_every_member_sees_the_edge_of_the_picture(options, tmp_path):
    shiftproof.auto(**options | {"model": save_clip(tmp_path / "clip")})  # It would crop a fifth.
    (backbone,) = shiftproof.load(tmp_path / "out/model").members[0].backbones
    corner = torch.zeros(1, *backbone.canvas.shape)
    corner[..., 0, 0] = 1
    assert backbone.view(corner).max() > 0.2


def test_with_sites_and_no_field_the_thresholds_allow_for_a_new_site(options, tmp_path):
    def site(name, seed, count=30):
        images, labels = coloured(count, seed, noise=100)
        look = np.random.default_rng(seed).integers(0, 150, (images.shape[1], 1, 3))
        for index, image in enumerate((0.4 * images + look).astype(np.uint8)):
            (tmp_path / name).mkdir(exist_ok=True)
            Image.fromarray(image).save(file := tmp_path / name / f"{index}.png")
            yield str(file), CLASSES[labels[index]], name

    rows, refused = [row for seed in range(8) for row in site(f"site{seed}", seed)], []
    new = [row[0] for seed in range(8, 14) for row in site(f"site{seed}", seed)]
    for columns in (2, 3):
        table = tmp_path / f"train{columns}.csv"
        write_csv(table, ["path", "label", "group"][:columns], (row[:columns] for row in rows))
        shiftproof.auto(**options | {"data": table, "out": tmp_path / f"out{columns}"})
        refused.append(
            np.mean([x.abstain for x in shiftproof.predict(tmp_path / f"out{columns}/model", new)])
        )
    plain, by_site = (shiftproof.load(tmp_path / f"out{x}/model").thresholds for x in (2, 3))
    assert (by_site.images, by_site.anomaly > plain.anomaly) == (8, True)
    assert refused[1] < 0.15
