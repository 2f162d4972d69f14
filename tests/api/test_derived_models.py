"""`calibrate` and `adapt` on images that would mislead them."""

import sys

import numpy as np
import pytest
import toys
from PIL import Image

import shiftproof
from shiftproof import InputError, InputWarning
from shiftproof.cli.app import main

OWN = {"build": toys.tiny_cnn, "progress": False}
pytestmark = [
    pytest.mark.filterwarnings("ignore::shiftproof.InputWarning"),
    pytest.mark.usefixtures("_short_reports"),
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    root = tmp_path_factory.mktemp("derived")
    options = toys.QUICK | {"model": toys.tiny_cnn, "epochs": 4}
    return shiftproof.train(toys.write_npz(root / "train.npz", 600), out=root / "model", **options)


def write(path, x, y):
    np.savez(path, x=x, y=y, classes=toys.CLASSES)
    return path


def dimmed(count, seed):
    x, y = toys.coloured(count, seed)
    return (x * 0.6).astype(np.uint8), y


def refused(model, images):
    return np.mean([one.abstain for one in shiftproof.predict(model, images, build=toys.tiny_cnn)])


def test_adapting_to_one_class_is_refused_and_to_the_usual_mix_is_not(model, tmp_path):
    x, y = toys.coloured(900, seed=4)
    skewed = np.concatenate([x[y == 2][:180], x[y != 2][:20]])
    with pytest.raises(InputError, match=r"90% of them for 'red'.*--any-mix"):
        shiftproof.adapt(model, skewed, out=tmp_path / "skewed", **OWN)
    assert not (tmp_path / "skewed").exists()
    shiftproof.adapt(model, skewed, out=tmp_path / "skewed", any_mix=True, **OWN)
    shiftproof.adapt(model, dimmed(200, 5)[0], out=tmp_path / "even", **OWN)


def test_training_images_do_not_calibrate_and_calibration_images_do_not_measure(model, tmp_path):
    old, new = toys.coloured(600), toys.coloured(90, seed=1)
    mixed = write(tmp_path / "mixed.npz", *map(np.concatenate, zip(old, new, strict=True)))
    with pytest.warns(InputWarning, match="Left out 540 of the images"):
        again = shiftproof.calibrate(model, mixed, out=tmp_path / "new", **OWN)
    assert shiftproof.load(again, toys.tiny_cnn).thresholds.images == 60 + 90
    with pytest.raises(InputError, match="none of its 690 images can measure the model"):
        shiftproof.evaluate(again, test=mixed, out=tmp_path / "audit", **OWN)
    part = write(tmp_path / "part.npz", old[0][:20], old[1][:20])
    with pytest.raises(InputError, match="at least 5 independent images that are new"):
        shiftproof.calibrate(model, part, out=tmp_path / "leaky", **OWN)


def test_calibrate_does_not_spend_a_test_split_unasked(model, tmp_path):
    for seed, split in enumerate(("train", "test"), 1):
        toys.write_folders(tmp_path / "data" / split, 30, seed)
    with pytest.raises(InputError, match=r"no validation split.*the test split's own path"):
        shiftproof.calibrate(model, tmp_path / "data", out=tmp_path / "new", **OWN)
    shiftproof.calibrate(model, tmp_path / "data/test", out=tmp_path / "new", **OWN)


def test_junk_stays_refused_after_calibrating_in_the_field(model, tmp_path, capsys):
    colours = np.random.default_rng(1).integers(256, size=(64, 1, 1, 3), dtype=np.uint8)
    junk, field = np.tile(colours, (1, 8, 8, 1)), dimmed(300, 7)[0]
    data = write(tmp_path / "field.npz", *dimmed(300, 6))
    new = shiftproof.calibrate(model, data, out=tmp_path / "new", build=toys.tiny_cnn)
    assert refused(model, field) > 0.5
    assert refused(new, junk) >= refused(model, junk) - 0.04 > 0.8
    shown = capsys.readouterr().err.replace("\n", " ").split("It answers ")[1].split("%")[0]
    assert float(shown) / 100 == pytest.approx(1 - refused(new, field), abs=0.06)


@pytest.mark.parametrize("command", ["calibrate", "adapt"])
def test_a_stopped_command_goes_on_and_another_is_refused(command, model, tmp_path, monkeypatch):
    run, out = getattr(shiftproof, command), tmp_path / "out"
    data, other = (toys.write_npz(tmp_path / f"{seed}.npz", 60, seed) for seed in (1, 2))

    def stop(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr("shiftproof.models.saved.save", stop)
        run(model, data, out=out, **OWN)
    whole = toys.snapshot(run(model, data, out=tmp_path / "whole", **OWN))
    for _ in range(2):
        assert toys.snapshot(run(model, data, out=out, **OWN)) == whole
    with pytest.raises(InputError, match="--out"):
        run(model, other, out=out, **OWN)
    assert toys.snapshot(out) == whole


def test_predict_and_adapt_take_the_options_of_a_table(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = toys.write_npz(tmp_path / "train.npz", 150)
    shiftproof.train(data, model="tiny-cnn", out="model", **toys.QUICK | {"epochs": 4})
    (tmp_path / "pictures").mkdir()
    for index, image in enumerate(toys.coloured(18, seed=1)[0]):
        Image.fromarray(image).save(f"pictures/снимок-{index}.png")
    rows = "".join(f"снимок-0.png;снимок-{index}.png\n" for index in range(18))
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/files.csv").write_text("before;after\n" + rows, "cp1251")
    flags = ["--encoding", "cp1251", "--path-column", "after", "--image-root", "pictures"]
    for words in (["adapt", "model", "--out", "new"], ["predict", "model"]):
        monkeypatch.setattr(sys, "argv", ["shiftproof", *words, "lists/files.csv", *flags])
        with pytest.raises(SystemExit) as stop:
            main()
        assert stop.value.code == 0, capsys.readouterr().err
    answers = [row.split(",") for row in capsys.readouterr().out.splitlines()[-18:]]
    assert [row[1] for row in answers] == list(toys.CLASSES) * 6
    assert answers[-1][0].endswith("снимок-17.png")
