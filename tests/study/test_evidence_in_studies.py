"""Figures and thresholds come only from independent images that had no part in the model."""

import json

import numpy as np
import pytest
import torch
import toys

import shiftproof
from shiftproof import InputError, InputWarning
from shiftproof.cli import tables

OPTIONS = toys.QUICK | {"model": "tiny-cnn", "epochs": 1}
STUDY = OPTIONS | {"corruptions": "none", "seeds": 1, "methods": "erm"}
pytestmark = [
    pytest.mark.filterwarnings("ignore::shiftproof.InputWarning"),
    pytest.mark.usefixtures("_short_reports"),
]


def write(path, *parts, **columns):
    x, y = map(np.concatenate, zip(*parts, strict=True))
    np.savez(path, x=x, y=y, classes=toys.CLASSES, **columns)
    return path


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, old = tmp_path_factory.mktemp("evidence"), toys.coloured(120)
    write(root / "train.npz", old)
    write(root / "new.npz", new := toys.coloured(30, seed=1))
    write(root / "mixed.npz", (old[0][:12], old[1][:12]), new)
    return root


def test_a_leaking_set_gives_the_figures_of_its_new_images_alone(root, tmp_path, capsys):
    clean, leaking = (
        shiftproof.compare(root / "train.npz", test=root / f"{x}.npz", out=tmp_path / x, **STUDY)
        for x in ("new", "mixed")
    )
    assert leaking["methods"][0]["sets"] == clean["methods"][0]["sets"]
    assert (clean["left_out"], leaking["left_out"]) == ({}, {"test": 12})
    tables.show_results(leaking, tmp_path)
    for text in (capsys.readouterr().out, (tmp_path / "mixed/report.html").read_text("utf-8")):
        assert "Left out 12 of the test images" in text

    model, options = tmp_path / "new" / clean["runs"][0]["model"], {"corruptions": "none"}
    audit = shiftproof.evaluate(model, test=root / "mixed.npz", out=tmp_path / "audit", **options)
    assert audit["left_out"] == {"test": 12}
    assert audit["methods"][0]["sets"] == clean["methods"][0]["sets"]


def test_a_unit_goes_with_its_leaked_image_and_nothing_left_is_refused(root, tmp_path, steps):
    mixed = dict(np.load(root / "mixed.npz"))
    np.savez(tmp_path / "clips.npz", **mixed, unit=np.arange(42) % 12)
    with pytest.raises(InputError, match=r"'shift/clips': none of its 42 images.*Give images"):
        shiftproof.compare(
            root / "train.npz", shift={"clips": tmp_path / "clips.npz"}, out=tmp_path / "s", **STUDY
        )
    assert not steps


def test_a_patient_who_trained_the_model_measures_it_in_no_other_set(tmp_path):
    def patients(first, count):
        return [f"P{first + image // 3}" for image in range(count)]

    train = write(tmp_path / "train.npz", toys.coloured(120), unit=patients(0, 120))
    new, visits = toys.coloured(30, seed=1), toys.coloured(12, seed=2)
    write(tmp_path / "new.npz", new, unit=patients(40, 30))
    write(tmp_path / "mixed.npz", visits, new, unit=[x.lower() for x in patients(36, 42)])
    clean, leaking = (
        shiftproof.compare(train, test=tmp_path / f"{x}.npz", out=tmp_path / x, **STUDY)
        for x in ("new", "mixed")
    )
    assert (clean["left_out"], leaking["left_out"]) == ({}, {"test": 12})
    assert leaking["methods"][0]["sets"] == clean["methods"][0]["sets"]

    model, options = tmp_path / "new" / clean["runs"][0]["model"], {"corruptions": "none"}
    audit = shiftproof.evaluate(model, test=tmp_path / "mixed.npz", out=tmp_path / "a", **options)
    assert audit["left_out"] == {"test": 12}
    assert audit["methods"][0]["sets"] == clean["methods"][0]["sets"]
    assert '"P1' not in (model / "model.json").read_text("utf-8")

    again = write(tmp_path / "again.npz", toys.coloured(120, seed=3), unit=patients(0, 120))
    with pytest.raises(InputError, match=r"none of its 120 images.*unit 'P0' only shares a name"):
        shiftproof.evaluate(model, test=again, out=tmp_path / "b", **options)


def test_corrupted_training_images_are_left_out(tmp_path):
    data = toys.write_folders(tmp_path / "data", 60)
    shiftproof.corrupt_folder(
        data, out=tmp_path / "c", names=["fog"], severities=[1], progress=False
    )
    options = STUDY | {"corruptions": tmp_path / "c"}
    results = shiftproof.compare(data, out=tmp_path / "study", **options)
    assert results["left_out"] == {"corrupted": 48}
    assert results["runs"][0]["sets"]["corrupted"]["n"] == 12


def test_an_earlier_study_that_only_warned_of_a_leak_proves_nothing(root, tmp_path):
    options = STUDY | {"seeds": 3, "methods": "erm:lr=1e-9,erm:epochs=4", "test": root / "new.npz"}
    assert shiftproof.compare(root / "train.npz", out=tmp_path, **options)["recommendation"][
        "clear"
    ]
    manifest = json.loads((tmp_path / "study.json").read_text())
    del manifest["left_out"]
    manifest["warnings"] = [
        "The set 'test' shares 3 images with the training data, which distorts its results: …"
    ]
    (tmp_path / "study.json").write_text(json.dumps(manifest))
    results = shiftproof.write_report(tmp_path)
    assert not results["recommendation"]["clear"]
    assert "prove nothing" in results["alarms"][0]


def test_images_under_two_labels_do_not_train(tmp_path):
    x, y = toys.coloured(100)
    data = write(tmp_path / "train.npz", (x, y), (x[:4], (y[:4] + 1) % 3))
    with pytest.warns(InputWarning, match="8 images of 'train' .* under different labels"):
        model = shiftproof.load(shiftproof.train(data, out=tmp_path / "model", **OPTIONS))
    assert len(model.seen | model.calibrated_on) == 96


def people(count, frames, seed):
    """Each has a pattern of their own over all their frames."""
    x, y = toys.coloured(count * frames, seed, noise=40)
    looks = np.random.default_rng(seed).integers(0, 60, (count, 8, 8, 3), dtype=np.uint8)
    return x + looks.repeat(frames, axis=0), y


def refused(model, images):
    return np.mean([one.abstain for one in shiftproof.predict(model, images)])


@pytest.mark.parametrize(("count", "units"), [(10, 1), (90, 9)])
def test_a_persons_frames_count_once_and_new_people_are_answered(tmp_path, count, units):
    frames = 540 // count
    data = write(tmp_path / "t.npz", people(count, frames, 0), unit=np.arange(540) // frames)
    model = shiftproof.train(data, out=tmp_path / "m", **OPTIONS | {"epochs": 4})
    thresholds = shiftproof.load(model).thresholds
    assert thresholds.images == units
    assert thresholds.promises.get("coverage") == (pytest.approx(0.8) if units > 1 else None)
    assert refused(model, people(40, 6, 1)[0]) < 0.2
    assert thresholds.anomaly is not None


def test_with_groups_the_anomaly_threshold_is_that_of_a_new_group(tmp_path):
    images, options = people(4, 150, 0), OPTIONS | {"epochs": 4}
    plain, grouped = (
        shiftproof.load(
            shiftproof.train(write(path, images, **own), out=path.with_suffix(""), **options)
        )
        for path, own in (
            (tmp_path / "plain.npz", {}),
            (tmp_path / "grouped.npz", {"group": np.arange(600) // 150}),
        )
    )
    torch.testing.assert_close(plain.members.state_dict(), grouped.members.state_dict())
    new = torch.from_numpy(people(40, 6, 1)[0]).permute(0, 3, 1, 2) / 255
    before, after = (own.assess(new).anomalous.float().mean() for own in (plain, grouped))
    assert after < before / 2


def test_a_start_that_has_seen_the_calibration_images_guarantees_nothing(root, tmp_path):
    start = shiftproof.train(root / "train.npz", out=tmp_path / "start", **OPTIONS)
    described = json.loads((start / "model.json").read_text())
    described["seen"] += " " + described["calibrated_on"]
    (start / "model.json").write_text(json.dumps(described))
    options = OPTIONS | {"model": start}
    tuned = shiftproof.train(root / "train.npz", out=tmp_path / "tuned", **options)
    assert shiftproof.load(tuned).thresholds.promises == {}
    with pytest.raises(InputError, match="here are 0"):
        shiftproof.train(root / "train.npz", out=tmp_path / "no", coverage=0.8, **options)
