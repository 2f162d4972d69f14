import csv
import json
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
import toys
from PIL import Image

import shiftproof
from shiftproof import InputError, InputWarning
from shiftproof.cli.app import main

OPTIONS = toys.QUICK | {"model": toys.tiny_cnn, "epochs": 4}
pytestmark = [
    pytest.mark.filterwarnings("ignore::shiftproof.InputWarning"),
    pytest.mark.usefixtures("_blank_charts"),
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("shipping")
    toys.write_npz(root / "train.npz", 400)
    toys.write_npz(root / "held.npz", 300, seed=1)
    toys.write_folders(root / "photos", 12, seed=2)
    shiftproof.train(root / "train.npz", out=root / "model", **OPTIONS | {"model": "slim-cnn"})
    return root


def floats(count, seed=3):
    return torch.from_numpy(toys.coloured(count, seed)[0]).permute(0, 3, 1, 2) / 255


def run(monkeypatch, *words):
    monkeypatch.setattr(sys, "argv", ["shiftproof", *map(str, words)])
    with pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code


def test_a_model_answers_most_familiar_images_and_not_strange_ones(root):
    x, y = toys.coloured(300, seed=5)
    answers = shiftproof.predict(root / "model", x)
    assert 0.01 < np.mean([one.abstain for one in answers]) < 0.15
    assert all(
        one.label == toys.CLASSES[k] for one, k in zip(answers, y, strict=True) if not one.abstain
    )
    assert all((one.reason is None) != one.abstain for one in answers)
    blank = np.full((8, 8, 3), 255, np.uint8)
    assert "anomalous" in shiftproof.predict(root / "model", blank)[0].reason


def test_every_kind_of_input_gives_the_loaded_models_answer(root):
    path, model = root / "photos/red/2.png", shiftproof.load(root / "model")
    tensor, picture = shiftproof.data.read_image(path), Image.open(path)
    inputs = [path, str(path), picture, np.array(picture), tensor, tensor[None] / 255]
    confidence = model(tensor[None] / 255).exp().max().item()
    for answer in shiftproof.predict(model, inputs):
        assert (answer.label, answer.confidence) == ("red", pytest.approx(confidence))


def test_a_loaded_model_is_measured_with_its_thresholds_and_knows_its_images(root, tmp_path):
    model = shiftproof.load(root / "model")
    results = shiftproof.evaluate(
        model, out=tmp_path, shift={"new": root / "held.npz"}, progress=False
    )
    assert results["runs"][0]["thresholds"]["images"] == 40
    with pytest.raises(InputError, match="none of its 400 images"):
        shiftproof.evaluate(model, out=tmp_path / "own", test=root / "train.npz", progress=False)


def test_a_video_among_the_photos_gets_a_row(root, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    (tmp_path / "clip.MP4").write_bytes(b"\0\0\0\x18ftypmp42")
    _, video = shiftproof.predict(root / "model", tmp_path)
    assert (video.path, video.abstain) == (str(tmp_path / "clip.MP4"), True)
    assert video.reason.startswith("unreadable: is a video")


def test_an_image_that_the_range_clips_is_not_answered(root):
    model = shiftproof.load(root / "model")
    geometry = replace(model.preprocessing.geometry, pixel_range=(0, 4095))
    model.preprocessing = replace(model.preprocessing, geometry=geometry)
    inside = toys.coloured(1, seed=5)[0][0].astype(np.uint16) * 16
    with pytest.warns(InputWarning, match="leaves out most values"):
        whole, clipped = shiftproof.predict(model, [inside, inside + 5000])
    assert (whole.reason != "clipped", clipped.abstain, clipped.reason) == (True, True, "clipped")


def test_predictions_stream(root):
    read = []

    def endless():
        while True:
            read.append(1)
            yield np.zeros((8, 8), np.uint8)

    next(shiftproof.iter_predictions(root / "model", endless()))
    assert len(read) == 1024  # One batch.


def test_the_table_has_a_row_for_every_file_and_names_stay_text(
    root, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    good = (root / "photos/red/2.png").read_bytes()
    (tmp_path / "in").mkdir()
    for name, content in {"=1+1.png": good, "in/cut.png": good[:60], "in/b.heic": b"x"}.items():
        (tmp_path / name).write_bytes(content)
    words = ("predict", root / "model", "=1+1.png", "in")
    assert [run(monkeypatch, *words, "--out", "p.csv") for _ in range(2)] == [0, 0]
    assert run(monkeypatch, *words) == 0
    text = (tmp_path / "p.csv").read_text()
    assert capsys.readouterr().out == text
    header, *rows = csv.reader(text.splitlines())
    assert header[:5] == ["path", "label", "confidence", "abstain", "reason"]
    assert [row[:2] for row in rows] == [
        ["'=1+1.png", "red"],
        ["in/b.heic", ""],
        ["in/cut.png", ""],
    ]
    assert (rows[2][3], rows[2][4][:22]) == ("true", "unreadable: is damaged")

    assert run(monkeypatch, *words, "--out", "=1+1.png") == 2
    assert run(monkeypatch, *words, "gone.png", "--out", "q.csv") == 2
    assert ((tmp_path / "=1+1.png").read_bytes(), (tmp_path / "q.csv").exists()) == (good, False)


@pytest.fixture(scope="module")
def kinds(root):
    found = {"plain": root / "model"}
    for method in ("erm", "anchor", "anchor:predict=mean:passes=2", "ensemble:members=2"):
        out = root / f"kind-{len(found)}"
        found[method] = shiftproof.train(root / "held.npz", out=out, method=method, **OPTIONS)
    more = OPTIONS | {"model": found["erm"], "build": toys.tiny_cnn}
    parents = [found["erm"], shiftproof.train(root / "train.npz", out=root / "tuned", **more)]
    options = {"calibrate": toys.write_npz(root / "more.npz", 90, seed=9), "build": toys.tiny_cnn}
    return found | {"merged": shiftproof.merge(parents, out=root / "merged", **options)}


EXPORTED = ("plain", "anchor", "anchor:predict=mean:passes=2", "ensemble:members=2", "merged")


@pytest.mark.parametrize("kind", toys.slow_except(EXPORTED, "anchor"))
def test_onnx_runtime_agrees_with_pytorch(kinds, tmp_path, kind):
    path = shiftproof.export(kinds[kind], out=tmp_path / "m.onnx", build=toys.tiny_cnn)
    model, session = shiftproof.load(kinds[kind], toys.tiny_cnn), onnxruntime.InferenceSession(path)
    for count in (1, 2, 7):
        images = floats(count)
        images[1::2, :, ::2] = 1
        found = session.run(None, {session.get_inputs()[0].name: images.numpy()})
        with torch.no_grad():
            assert np.abs(found[0] - model(images).numpy()).max() < 1e-4
            assert found[1].tolist() == model.assess(images).abstain.tolist()
    carried = json.loads(session.get_modelmeta().custom_metadata_map["shiftproof"])
    assert (carried["classes"], carried["preprocessing"]["height"]) == (list(toys.CLASSES), 8)
    assert b"site-packages" not in path.read_bytes()
    for ours, theirs in zip(*(shiftproof.predict(m, images) for m in (model, path)), strict=True):
        assert theirs == replace(ours, confidence=theirs.confidence, anomaly=theirs.anomaly)
        assert theirs.confidence == pytest.approx(ours.confidence, abs=1e-4)


@pytest.mark.slow
def test_the_default_small_network_can_be_exported(tmp_path):
    data, options = toys.write_npz(tmp_path / "a.npz", 90), toys.QUICK | {"model": "quick-cnn"}
    model = shiftproof.train(data, size=32, out=tmp_path / "model", **options)
    file = shiftproof.export(model, out=tmp_path / "m.onnx")
    ours, theirs = ([x.confidence for x in shiftproof.predict(y, data)] for y in (model, file))
    assert theirs == pytest.approx(ours, abs=1e-4)


def test_a_missing_extra_is_named(root, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match="pip install onnx onnxruntime"):
        shiftproof.export(root / "model", out=tmp_path / "m.onnx")


@pytest.mark.slow
def test_torch_export_takes_any_batch_and_carries_its_classes(kinds, tmp_path):
    path = shiftproof.export(kinds["anchor"], out=tmp_path / "m.pt2", build=toys.tiny_cnn)
    extra = {"shiftproof": ""}
    program = torch.export.load(path, extra_files=extra).module()
    model = shiftproof.load(kinds["anchor"], toys.tiny_cnn)
    for count in (1, 7):
        torch.testing.assert_close(program(floats(count))[0], model(floats(count)))
    assert json.loads(extra["shiftproof"])["classes"] == list(toys.CLASSES)


@pytest.mark.slow
def test_an_export_that_disagrees_is_not_written(tmp_path, root):
    class Fickle(torch.nn.Module):
        def forward(self, x):
            return x * (1.01 if torch.compiler.is_exporting() else 1)

    def build():
        return toys.tiny_cnn().append(Fickle())

    model = shiftproof.train(root / "held.npz", out=tmp_path / "m", **OPTIONS | {"model": build})
    for name, message in [("m.pt2", "differ from PyTorch's"), ("m.pt", "must end in")]:
        with pytest.raises(InputError, match=message):
            shiftproof.export(model, out=tmp_path / name, build=build)
        assert not (tmp_path / name).exists()


def test_a_target_is_kept_or_refused_with_its_cause(root, tmp_path):
    with pytest.raises(InputError, match="at least 60 calibration images, and here are 40"):
        shiftproof.train(root / "train.npz", out=tmp_path / "early", max_error=0.05, **OPTIONS)
    assert not (tmp_path / "early").exists()

    noisy = OPTIONS | {"alter": "noisy-labels:share=0.3", "max_error": 0.1}
    with pytest.raises(
        InputError, match=r"cannot be guaranteed.*do show 0\.\d+\. The model is saved"
    ):
        shiftproof.train(root / "train.npz", out=tmp_path / "late", **noisy)
    assert "max_error" not in shiftproof.load(tmp_path / "late", toys.tiny_cnn).thresholds.promises

    x, y = toys.coloured(300, seed=1)
    np.savez(tmp_path / "units.npz", x=x, y=y, classes=toys.CLASSES, unit=np.arange(300) // 60)
    with pytest.raises(InputError, match="here are 5"):
        shiftproof.calibrate(
            root / "model", tmp_path / "units.npz", out=tmp_path / "u", max_error=0.05
        )

    options = {"out": tmp_path / "half", "coverage": 0.5, "anomaly_score": "knn"}
    half = shiftproof.calibrate(root / "model", root / "held.npz", **options)
    answers = shiftproof.predict(half, floats(600))
    assert np.mean([one.abstain for one in answers]) == pytest.approx(0.5, abs=0.1)
    out = tmp_path / "bound"
    bound = shiftproof.load(shiftproof.calibrate(half, root / "held.npz", out=out, max_error=0.05))
    assert bound.thresholds.promises == {"max_error": 0.05, "set_coverage": 0.9}
    torch.testing.assert_close(bound(floats(5)), shiftproof.load(root / "model")(floats(5)))


def test_adapting_repairs_a_tint(kinds, tmp_path):
    x, y = toys.coloured(260, seed=6, noise=100)
    x[..., 1] = np.minimum(x[..., 1], 140) + 115
    np.savez(tmp_path / "tinted.npz", x=x[200:], y=y[200:], classes=toys.CLASSES)
    options = {"build": toys.tiny_cnn, "progress": False}
    adapted = shiftproof.adapt(kinds["erm"], x[:200], out=tmp_path / "adapted", **options)

    def accuracy(model):
        answers = shiftproof.predict(model, x[200:], build=toys.tiny_cnn)
        return np.mean([a.label == toys.CLASSES[k] for a, k in zip(answers, y[200:], strict=True)])

    shift = {"tinted": tmp_path / "tinted.npz"}
    results = shiftproof.evaluate(
        kinds["erm"], out=tmp_path / "s", shift=shift, adapt=True, **options
    )
    found = results["runs"][0]["sets"]["shift/tinted"]
    assert found["accuracy"] == pytest.approx(accuracy(kinds["erm"]))
    assert found["accuracy"] < 0.6
    assert min(accuracy(adapted), found["adapted"]["accuracy"]) > 0.9
    assert ">Adapted<" in (tmp_path / "s/report.html").read_text()
    with pytest.raises(InputError, match="at least 16 images"):
        shiftproof.adapt(kinds["erm"], x[:9], out=tmp_path / "few", **options)
    with pytest.raises(InputError, match="no batch norm"):
        shiftproof.compare(shift["tinted"], out=tmp_path / "vit", model="small-vit", adapt=True)


def test_a_merge_without_images_says_what_it_lacks(kinds, tmp_path):
    parents = [kinds["erm"], kinds["merged"]]
    with pytest.warns(InputWarning, match="no thresholds"):
        merged = shiftproof.merge(parents, out=tmp_path, build=toys.tiny_cnn)
    assert not any(x.abstain for x in shiftproof.predict(merged, floats(50), build=toys.tiny_cnn))


@pytest.mark.slow
def test_the_commands_hand_their_options_on(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, held = root / "model", root / "held.npz"
    for words in (
        ("corrupt", root / "photos", "--names", "fog,snow", "--severities", "2", "--size", "12"),
        ("adapt", model, tmp_path / "corrupt"),
        ("calibrate", model, held, "--coverage", "0.7", "--set-coverage", "0.95"),
        ("merge", model, "adapt", "--alpha", "0.25", "--calibrate", held),
    ):
        assert run(monkeypatch, *words, "--out", words[0]) == 0
    assert Image.open("corrupt/snow/2/red/2.png").size == (12, 12)
    promises = shiftproof.load("calibrate").thresholds.promises
    assert promises == {"coverage": 0.7, "set_coverage": 0.95}
    parents = json.loads((tmp_path / "merge/model.json").read_text())["parents"]
    assert [parent["share"] for parent in parents] == [0.75, 0.25]
    assert run(monkeypatch, "export", model, "--out", "model.pt2") == 0
