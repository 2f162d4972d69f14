"""The field job from end to end, on tiny backbones."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
from field_toys import FROZEN, answer, listed, next_labels, write_field
from hub_toys import save_clip, save_vision_model
from PIL import Image
from toys import snapshot, write_folders
from typer.testing import CliRunner

import shiftproof
from shiftproof import InputError
from shiftproof.cli.app import app
from shiftproof.features.extractor import Extractor
from shiftproof.field import folder
from shiftproof.models.hugging_face.downloads import DownloadError
from shiftproof.report.field import wording

STUDY_KEYS = {"format", "kind", "versions", "classes", "setup", "command", "verdict", "methods"}
STUDY_KEYS |= {"recommendation", "missing_controls", "failed_runs", "warnings", "runs"}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Two rounds of the loop. `first` is a copy of the folder before any label."""
    root = tmp_path_factory.mktemp("job")
    models = [str(save_vision_model(root / "dino")), str(save_clip(root / "clip"))]
    data, truth = write_folders(root / "train", 60, noise=100), write_field(root / "field", 70)
    options = {"field": root / "field", "model": models, **FROZEN}
    before = shiftproof.auto(data, out=root / "out", **options)
    shutil.copytree(root / "out", root / "first")
    labels = answer(root / "out", truth, root / "labels.csv", range(30))
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(Extractor, "forward")  # No image may be read again.
        after = shiftproof.auto(data, labels=labels, out=root / "out", **options)
    return SimpleNamespace(**locals(), out=root / "out", first=root / "first")


@pytest.fixture
def _no_report(monkeypatch):
    monkeypatch.setattr(folder, "render", lambda results, path: "")
    monkeypatch.setattr("shiftproof.field.results.publishing.learning_curve", lambda *_: {})


def right(model, images, truth):
    guesses = shiftproof.predict(model, images)
    return sum(truth[each.path.rpartition("/")[2]] == each.label for each in guesses) / len(guesses)


def test_without_labels_there_is_a_list_and_no_accuracy(job):
    known = {
        key: job.before["field"][key] for key in ("images", "labels", "accuracy", "low", "high")
    }
    assert known == {"images": 70, "labels": 0, "accuracy": None, "low": None, "high": None}
    assert job.before.keys() >= STUDY_KEYS
    assert json.loads((job.first / "results.json").read_text()) == job.before
    assert sorted(row["path"] for row in listed(job.first)) == sorted(
        map(str, job.options["field"].iterdir())
    )
    assert not any(row["label"] for row in listed(job.first))
    assert {row["purpose"] for row in listed(job.first)} == {"check"}
    assert [row["purpose"] for row in listed(job.out)[30:34]] == ["teach", "check"] * 2
    assert "The model is a linear head" in job.before._repr_html_()


def test_without_evidence_the_model_guesses_but_abstains_unless_told_to_answer(job, tmp_path):
    said = shiftproof.predict(job.first / "model", job.options["field"])
    assert {(each.abstain, each.reason) for each in said} == {(True, "unverified")}
    assert {each.label for each in said} <= set(job.before["classes"])
    shiftproof.auto(job.data, out=tmp_path / "out", coverage=0.8, **job.options)
    write_field(tmp_path / "new", 300, seed=2)
    said = shiftproof.predict(tmp_path / "out/model", tmp_path / "new")
    assert sum(each.abstain for each in said) == pytest.approx(60, abs=30)


@pytest.mark.usefixtures("_no_report")
def test_rows_that_teach_train_and_do_not_measure(job, tmp_path):
    out = shutil.copytree(job.out, tmp_path / "out")
    results = shiftproof.auto(
        job.data, out=out, labels=next_labels(out, job.truth, 6), **job.options
    )
    assert (results["auto"]["trained_on"], results["field"]["measured"]) == (36, 33)
    assert results["field"]["picked"] == 0


def test_labels_measure_the_model_that_they_train(job, tmp_path):
    found, truth = job.after["field"], write_field(tmp_path / "new", 150, seed=2)
    assert (found["labels"], found["measured"], job.after["warnings"]) == (30, 30, [])
    reached = right(job.out / "model", tmp_path / "new", truth)
    assert found["low"] <= reached <= found["high"]
    assert reached > max(0.9, right(job.first / "model", tmp_path / "new", truth))
    assert sum(row["labels"] for row in found["classes"]) == 30


def test_it_suggests_no_more_labels_than_there_are_images_left(job, tmp_path):
    assert job.after["field"]["more_labels"]["labels"] == 70 - 30
    every = answer(job.out, job.truth, tmp_path / "all.csv", range(70))
    results = shiftproof.auto(job.data, labels=every, out=tmp_path / "out", **job.options)
    assert results["field"]["more_labels"] is None
    assert "would narrow" not in (tmp_path / "out/report.html").read_text()


def test_the_replaced_model_is_kept(job):
    assert snapshot(job.out / "previous/1/model") == snapshot(job.first / "model")


@pytest.mark.usefixtures("_no_report")
def test_the_labels_outlive_their_file_and_the_same_run_changes_no_model(job, tmp_path):
    out = shutil.copytree(job.out, tmp_path / "out")
    again = shiftproof.auto(job.data, out=out, **job.options)
    assert again["field"]["accuracy"] == job.after["field"]["accuracy"]
    assert snapshot(out / "model") == snapshot(job.out / "model")
    assert [path.name for path in (out / "previous").iterdir()] == ["1"]


def test_the_saved_model_abstains_as_its_report_says_and_refuses_junk(job, tmp_path):
    write_field(tmp_path / "new", 150, seed=2)
    guesses = shiftproof.predict(job.out / "model", tmp_path / "new")
    assert sum("anomalous" in (each.reason or "") for each in guesses) <= 12
    assert 0 < sum(each.abstain for each in guesses) < 25
    (junk,) = shiftproof.predict(job.out / "model", Image.new("RGB", (8, 8), "white"))
    assert junk.abstain


def test_the_report_is_made_again_from_the_results(job, tmp_path):
    out = shutil.copytree(job.out, tmp_path / "out")
    (out / "report.html").unlink()
    printed = CliRunner().invoke(app, ["report", str(out)], catch_exceptions=False).stdout
    assert (out / "report.html").read_bytes() == (job.out / "report.html").read_bytes()
    assert "from 30 labels" in printed


@pytest.mark.usefixtures("_no_report")
def test_evaluate_lists_the_same_images_and_counts_the_right_answers(job, tmp_path):
    model, out = job.first / "model", tmp_path / "out"
    truth = write_field(tmp_path / "next-month", 40, seed=3)
    options = {"field": tmp_path / "next-month", "out": out, "progress": False}
    assert shiftproof.evaluate(model, **options)["field"]["accuracy"] is None
    labels = answer(out, truth, tmp_path / "labels.csv", range(25))
    found = shiftproof.evaluate(model, labels=labels, **options)["field"]
    paths = [row["path"] for row in listed(out)[:25]]
    assert (found["images"], found["labels"]) == (40, 25)
    assert found["accuracy"] == pytest.approx(right(model, paths, truth))
    assert (out / "label.html").is_file()


@pytest.mark.usefixtures("_no_report")
def test_a_class_that_only_the_field_has_can_be_added(job, tmp_path):
    field = write_folders(tmp_path / "field", 60, seed=4, noise=100)
    data = write_folders(tmp_path / "train", 45, noise=100, keep=(0, 1))
    options = {"field": field, "model": job.models[0], "out": tmp_path / "out", **FROZEN}
    with pytest.raises(InputError, match=r"'red'.*--add-class"):
        shiftproof.auto(data, **options)
    results = shiftproof.auto(data, add_class="red", **options)
    assert results["classes"] == ["blue", "green", "red"]
    assert results["field"]["classes"][2]["recall"] > 0.8
    assert results["field"]["labels"] == 60


@pytest.mark.usefixtures("_no_report")
@pytest.mark.parametrize("rest", ["", "unlabelled"])
def test_a_partly_sorted_field_keeps_its_other_images(job, tmp_path, rest):
    write_field(tmp_path / "field" / rest, 24)
    field = write_folders(tmp_path / "field", 6, seed=4, noise=100)
    results = shiftproof.auto(job.data, out=tmp_path / "out", **job.options | {"field": field})
    assert (results["field"]["images"], results["field"]["labels"]) == (30, 6)
    assert results["classes"] == ["blue", "green", "red"]


@pytest.mark.usefixtures("_no_report")
def test_neither_training_images_nor_the_models_own_answers_measure_it(job, tmp_path):
    results = shiftproof.auto(job.data, out=tmp_path / "a", **job.options | {"field": job.data})
    assert results["field"]["accuracy"] is None
    assert results["field"]["left_out"] == 60
    words = ["predict", job.out / "model", job.options["field"], "--out", tmp_path / "said.csv"]
    CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    with pytest.raises(InputError, match="holds the answers of `predict`"):
        shiftproof.auto(job.data, labels=words[-1], out=tmp_path / "b", **job.options)


@pytest.mark.usefixtures("_no_report")
def test_a_size_limit_holds_for_the_files(job, tmp_path):
    limit = 0.015 + max(each["megabytes"] for each in job.before["auto"]["backbones"])
    small = job.options | {"max_megabytes": limit, "labels": job.labels}
    results = shiftproof.auto(job.data, out=tmp_path / "a", **small)
    assert results["auto"]["size_limit"]["full_accuracy"] == job.after["field"]["accuracy"]
    assert "Without the size limit" in wording.size_sentence(results)
    assert sum(each["used"] for each in results["auto"]["backbones"]) == 1
    assert sum(map(len, snapshot(tmp_path / "a/model").values())) <= limit * 1e6
    with pytest.raises(InputError, match="the smallest model here takes"):
        shiftproof.auto(job.data, out=tmp_path / "b", max_megabytes=0.01, **job.options)


@pytest.mark.usefixtures("_no_report")
def test_a_guarantee_without_labels_fails_every_time_but_leaves_the_list(job, tmp_path):
    for _ in range(2):
        with pytest.raises(InputError, match="at least 40 random field labels"):
            shiftproof.auto(job.data, out=tmp_path, max_error=0.1, **job.options)
    assert len(listed(tmp_path)) == 70
    assert "max_error" not in shiftproof.load(tmp_path / "model").thresholds.promises


def test_without_a_field_it_says_what_one_would_add(job, tmp_path):
    words = ["auto", str(job.data), "--model", job.models[0], "--out", str(tmp_path), "--quiet"]
    assert "--field FOLDER" in CliRunner().invoke(app, words, catch_exceptions=False).stdout
    results = json.loads((tmp_path / "results.json").read_text())
    assert (results["field"]["images"], results["field"]["accuracy"]) == (0, None)
    assert results["auto"]["training_accuracy"]["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "--budget must be a number above 0"),
        ({"cost": {"rde": 20}}, "no class 'rde'.*'red'"),
        ({"recall": {"red": 90}}, "between 0 and 1"),
        ({"normal": "fine"}, "no training class has that name"),
        ({"field": None, "same_mix": True}, "Add --field"),
        ({"field": None, "labels": "a.csv"}, "Add --field"),
        ({"max_error": 0.1, "coverage": 0.9}, "Give one of the two"),
        ({"describe": {"rde": "a red thing"}}, "no class 'rde'.*'red'"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(job, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        shiftproof.auto(job.data, out=tmp_path / "out", **job.options | options)
    assert not (tmp_path / "out").exists()


def test_other_work_is_not_overwritten(job):
    with pytest.raises(InputError, match="already holds other work"):
        shiftproof.auto(job.data, out=job.root / "dino", **job.options)
    with pytest.raises(InputError, match="holds the work of `auto`"):
        shiftproof.evaluate(job.out / "model", field=job.options["field"], out=job.out)


@pytest.mark.slow
def test_a_joined_model_is_an_ordinary_one_without_its_backbones_folders(job, tmp_path):
    copies = [str(shutil.copytree(name, tmp_path / str(i))) for i, name in enumerate(job.models)]
    shiftproof.auto(job.data, out=tmp_path / "out", **job.options | {"model": copies})
    for copy in copies:
        shutil.rmtree(copy)
    model, held = tmp_path / "out/model", write_folders(tmp_path / "held", 90, seed=5, noise=100)
    ours = shiftproof.predict(model, held)
    theirs = shiftproof.predict(shiftproof.export(model, out=tmp_path / "model.onnx"), held)
    assert [replace(x, confidence=0, anomaly=0) for x in ours] == [
        replace(x, confidence=0, anomaly=0) for x in theirs
    ]
    shiftproof.export(model, out=tmp_path / "model.pt2")
    calibrated = shiftproof.calibrate(model, held, coverage=0.7, out=tmp_path / "calibrated")
    assert sum(each.abstain for each in shiftproof.predict(calibrated, held)) == pytest.approx(
        27, abs=3
    )
    both = {"test": held, "corruptions": "none", "field": job.options["field"]}
    results = shiftproof.evaluate(
        job.out / "model", labels=job.labels, out=tmp_path / "both", **both
    )
    assert (results["field"]["left_out"], results["field"]["accuracy"]) == (30, None)
    assert results["runs"][0]["sets"]["test"]["n"] == 90


@pytest.mark.slow
def test_the_real_backbones_know_a_flower_from_a_building(tmp_path):
    from sklearn.datasets import load_sample_image

    for name, file in (("building", "china.jpg"), ("flower", "flower.jpg")):
        scene = Image.fromarray(load_sample_image(file))
        (tmp_path / "train" / name).mkdir(parents=True)
        for index, left in enumerate((0, 60, 120)):
            scene.crop((left, 20 + left // 2, left + 380, 400)).save(
                tmp_path / f"train/{name}/{index}.jpg"
            )
        scene.convert("L").save(tmp_path / f"{name}.png")
    try:
        found = shiftproof.auto(tmp_path / "train", out=tmp_path / "out", progress=False)["auto"]
    except DownloadError:
        pytest.skip("The pretrained weights cannot be downloaded here.")
    assert [each["title"] for each in found["backbones"]][:3] == ["SigLIP", "DINOv2", "ConvNeXt"]
    assert found["backbones"][0]["text_weight"] == pytest.approx(1)
    guesses = shiftproof.predict(tmp_path / "out/model", sorted(tmp_path.glob("*.png")))
    assert [each.label for each in guesses] == ["building", "flower"]
