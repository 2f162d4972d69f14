"""Labels belong to pictures, whatever becomes of their names, their classes and their field."""

import csv
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from field_toys import FROZEN, answer, listed, next_labels, write_field
from hub_toys import save_vision_model
from PIL import Image
from toys import CLASSES, coloured, snapshot, write_folders

import shiftproof
from shiftproof import InputError
from shiftproof.field.folder import FieldFolder
from shiftproof.models import sharing

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    root = tmp_path_factory.mktemp("made")
    write_folders(root / "train", 60, noise=100)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("shiftproof.field.folder.render", lambda results, path: "")
        yield root, save_vision_model(root / "dino")


@pytest.fixture
def job(made, tmp_path):
    """With 20 labels in a file, on 40 images."""
    data, field, out = (
        shutil.copytree(made[0] / "train", tmp_path / "train"),
        tmp_path / "field",
        tmp_path / "out",
    )
    truth = write_field(field, 40)

    def run(**options):
        return shiftproof.auto(
            data, **{"field": field, "model": made[1], "out": out} | FROZEN | options
        )

    run()
    results = run(labels=(labels := answer(out, truth, tmp_path / "labels.csv", range(20))))
    return SimpleNamespace(**locals())


def counts(results):
    return tuple(results["field"][key] for key in ("labels", "measured", "earlier_labels"))


def test_new_pictures_under_old_names_get_no_label_and_the_old_ones_still_train(job, tmp_path):
    others = write_field(tmp_path / "others", 40, seed=5)
    for old, new in zip(job.truth, reversed(others), strict=True):
        shutil.copy(tmp_path / "others" / new, job.field / old)
    for _ in range(2):
        results = job.run(labels=job.labels)
        assert "20 labels here were given to pictures that others" in results["warnings"][0]
        assert (counts(results), results["field"]["accuracy"]) == ((0, 0, 20), None)
        assert results["auto"]["trained_on"] == 20


def test_the_same_holds_for_an_array_file(made, tmp_path):
    options = {"field": tmp_path / "f.npz", "model": made[1], "out": tmp_path / "out", **FROZEN}
    images, labels = coloured(30, 1, noise=100)
    np.savez(tmp_path / "f.npz", x=images)
    given = {row: CLASSES[label] for row, label in enumerate(labels)}
    assert counts(shiftproof.auto(made[0] / "train", labels=given, **options)) == (30, 30, 0)
    np.savez(tmp_path / "f.npz", x=coloured(30, 2, noise=100)[0])
    assert counts(shiftproof.auto(made[0] / "train", **options)) == (0, 0, 30)


def test_labels_follow_renamed_files_and_a_renamed_class_and_still_measure(job):
    (job.field / "moved").mkdir()
    for index, name in enumerate(job.truth):
        (job.field / name).rename(job.field / "moved" / f"{99 - index}.png")
    (job.data / "red").rename(job.data / "scarlet")
    results = job.run(labels=job.labels)
    assert (counts(results), results["classes"][-1]) == ((20, 20, 0), "scarlet")
    assert results["field"]["accuracy"] == job.results["field"]["accuracy"]


def test_a_correction_in_the_list_outlives_the_old_file(job):
    rows = listed(job.out)
    rows[0]["label"] = wrong = next(name for name in CLASSES if name != rows[0]["label"])
    with (job.out / "to-label.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
    for labels in (job.labels, job.labels, {rows[0]["path"]: "can't tell"}):
        job.run(labels=labels)
        assert {row["path"]: row["label"] for row in listed(job.out)}[rows[0]["path"]] == wrong
    with (job.out / "suspect-labels.csv").open() as file:
        first = next(csv.DictReader(file))
    assert (first["path"], first["label"]) == (rows[0]["path"], wrong)


def test_old_labels_do_not_speak_for_a_field_that_has_grown(job):
    job.truth |= write_field(job.field, 180, seed=7)
    results = job.run()
    assert (counts(results), results["field"]["read"]) == ((20, 0, 0), 220)
    assert shiftproof.predict(job.out / "model", job.field)[0].reason == "unverified"
    assert job.run(labels=next_labels(job.out, job.truth, 20))["field"]["measured"] >= 20


def test_next_month_both_models_are_measured_and_the_history_grows(job, tmp_path):
    truth = write_field(june := tmp_path / "june", 60, seed=8)
    shutil.rmtree(job.field)
    job.run(field=june)
    labels = next_labels(job.out, truth, 30)
    results = job.run(field=june, labels=labels)
    assert (counts(results), results["auto"]["trained_on"]) == ((30, 30, 20), 50)
    said = shiftproof.predict(job.out / "previous/2/model", list(labels))
    old = np.mean([each.label == labels[each.path] for each in said])
    assert results["comparison"]["old"]["accuracy"] == pytest.approx(old)
    assert results["comparison"]["new"]["accuracy"] == results["field"]["accuracy"]
    assert [(x["labels"], x["model"]) for x in results["history"]] == [
        *((count, f"previous/{at + 1}/model") for at, count in enumerate((0, 20, 0))),
        (30, "model"),
    ]


def test_a_renamed_class_does_not_count_against_the_old_model(job, tmp_path):
    truth = write_field(june := tmp_path / "june", 60, seed=8)
    job.run(field=june)
    usual = job.run(field=june, labels=next_labels(job.out, truth, 30))["comparison"]["old"]
    (job.data / "red").rename(job.data / "scarlet")
    assert job.run(field=june)["comparison"] is None
    FieldFolder(job.out).keep_names({"red": "scarlet"})  # As the app does.
    assert job.run(field=june)["comparison"]["old"]["accuracy"] == usual["accuracy"] > 0.8


def test_the_old_model_stays_if_the_new_is_clearly_worse(job, tmp_path, monkeypatch):
    may, truth = snapshot(job.out / "model"), write_field(june := tmp_path / "june", 60, seed=8)
    job.run(field=june)
    monkeypatch.setattr(
        "shiftproof.field.solving.solution.biases", lambda *_: torch.tensor([99.0, 0, 0])
    )
    for labels in (next_labels(job.out, truth, 30), None):
        results = job.run(field=june, labels=labels)
        assert results["comparison"]["kept_old"]
        assert results["field"]["accuracy"] == results["comparison"]["old"]["accuracy"] > 0.8
        assert snapshot(job.out / "model") == may


def test_earlier_models_share_their_networks_and_each_opens_alone(job, tmp_path, monkeypatch):
    monkeypatch.setattr(sharing, "_WORTH_SHARING", 0)
    expected = [each.confidence for each in shiftproof.predict(job.out / "model", job.field)]
    for _ in range(2):
        job.run(labels=next_labels(job.out, job.truth, 5))
    one, other = job.out.glob("previous/[23]/model/network-*")
    assert os.path.samefile(one, other)  # noqa: PTH121
    moved = shutil.move(job.out / "previous/2/model", tmp_path / "moved")
    shutil.rmtree(job.out)
    assert [each.confidence for each in shiftproof.predict(moved, job.field)] == expected


def test_evaluate_tells_a_darker_batch_from_a_like_one_without_labels(job, tmp_path):
    write_field(tmp_path / "like", 40, seed=9)
    (tmp_path / "dark").mkdir()
    for file in (tmp_path / "like").iterdir():
        Image.open(file).point(lambda value: value // 2).save(tmp_path / "dark" / file.name)
    like, dark = (
        shiftproof.evaluate(
            job.out / "model", field=tmp_path / x, out=tmp_path / f"{x}-out", progress=False
        )["field"]["drift"]
        for x in ("like", "dark")
    )
    assert (like["differs"], like["images"]) == (False, [])
    assert (dark["differs"], dark["in_what"], len(dark["images"])) == (True, "brightness", 12)


def test_next_month_a_model_is_judged_by_the_cost_that_it_was_made_for(job, tmp_path):
    job.run(cost={"red": 20})
    truth = write_field(june := tmp_path / "june", 30, seed=8)
    labels = {june / name: label for name, label in truth.items()}
    results = shiftproof.evaluate(
        job.out / "model", field=june, labels=labels, out=tmp_path / "check", progress=False
    )
    said = shiftproof.predict(job.out / "model", list(labels))
    costs = [
        (20 if label == "red" else 1) * (x.label != label)
        for x, label in zip(said, truth.values(), strict=True)
    ]
    assert results["field"]["decision"]["cost"] == pytest.approx(np.mean(costs))
    assert results["field"]["decision"]["always"] == "red"


def test_the_labels_that_trained_a_model_do_not_measure_it(job, tmp_path):
    options = {"field": job.field, "out": tmp_path / "check", "progress": False}
    found = shiftproof.evaluate(job.out / "model", labels=job.labels, **options)["field"]
    assert (found["accuracy"], found["left_out"]) == (None, 20)
    more = next_labels(tmp_path / "check", job.truth, 12)
    assert shiftproof.evaluate(job.out / "model", labels=more, **options)["field"]["measured"] == 12


def test_a_class_that_has_gone_and_cannot_be_traced_is_asked_about(job):
    shutil.rmtree(job.data / "red")
    shutil.copytree(job.data / "blue", job.data / "other")
    with pytest.raises(InputError, match="of 'red', which is no class any more"):
        job.run()
