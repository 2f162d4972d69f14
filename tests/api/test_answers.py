import csv
import subprocess
import sys
import zipfile

import numpy as np
import onnxruntime
import pytest
import torch
import toys
from PIL import Image

import shiftproof
from shiftproof import InputError
from shiftproof.cli.app import main

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("answers")
    toys.write_npz(root / "train.npz", 200, size=16)
    toys.write_folders(root / "photos", 21, seed=2, size=16)
    shiftproof.train(root / "train.npz", out=root / "model", model="slim-cnn", **toys.QUICK)
    return root


def run(monkeypatch, *words):
    monkeypatch.setattr(sys, "argv", ["shiftproof", *map(str, words)])
    with pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code


def test_a_heat_map_covers_the_upright_picture_and_changes_no_answer(root, tmp_path):
    picture = Image.fromarray(toys.coloured(1, size=32)[0][0]).resize((64, 16))
    picture.getexif()[0x0112] = 6
    picture.save(tmp_path / "turned.png", exif=picture.getexif())
    (tmp_path / "bad.png").write_text("no image")
    bad, answer = shiftproof.predict(root / "model", tmp_path, heatmaps=True)
    assert (answer.heatmap.shape, answer.heatmap.dtype) == ((128, 32), np.float32)
    assert bad.heatmap is None
    assert [bad, answer] == shiftproof.predict(root / "model", tmp_path)


def test_the_command_writes_pictures_copies_and_probabilities(root, tmp_path, monkeypatch):
    (out := tmp_path / "a.csv").write_text(
        "path,label,confidence,abstain,reason,anomaly,candidates\n"
    )
    (bad := tmp_path / "bad.png").write_text("no image")
    words = ["predict", root / "model", bad, root / "photos", "--out", out, "--probabilities"]
    words += ["--heatmaps", tmp_path / "maps", "--sort-into", tmp_path / "sorted"]
    for _ in range(2):  # The second run adds nothing.
        assert run(monkeypatch, *words) == 0
    with out.open() as file:
        unreadable, *rows = csv.DictReader(file)
    assert list(unreadable)[7:] == ["model", *(f"probability_{name}" for name in toys.CLASSES)]
    assert (unreadable["model"], unreadable["probability_red"]) == (rows[0]["model"], "")
    assert (tmp_path / "sorted/_abstained/bad.png").is_file()
    for row in rows:
        assert row[f"probability_{row['label']}"] == row["confidence"]
        folder = tmp_path / "sorted" / ("_abstained" * (row["abstain"] == "true")) / row["label"]
        assert (root / row["path"]).read_bytes() in {x.read_bytes() for x in folder.iterdir()}
    assert len(list((tmp_path / "sorted").rglob("*.png"))) == 22
    assert [Image.open(x).size for x in (tmp_path / "maps").iterdir()] == [(16, 16)] * 21


def test_a_table_with_a_column_of_the_users_is_not_overwritten(root, tmp_path, monkeypatch):
    (out := tmp_path / "a.csv").write_text(
        "path,label,confidence,abstain,reason,anomaly,candidates,model,checked\n"
    )
    assert run(monkeypatch, "predict", root / "model", root / "photos", "--out", out) == 2


def test_images_of_one_name_are_all_kept_beside_the_users_own_file(root, tmp_path):
    image, archive = Image.open(root / "photos/red/2.png"), tmp_path / "batch.zip"
    with zipfile.ZipFile(archive, "w") as zipped:
        for day in range(4):
            with zipped.open(f"{day}/line/1.png", "w") as file:
                image.save(file, "png", dpi=(day + 1, 1))
    (answer,) = shiftproof.predict(root / "model", image)
    folder = tmp_path / "sorted" / ("_abstained" * answer.abstain) / answer.label
    folder.mkdir(parents=True)
    (folder / "1.png").write_text("mine")
    shiftproof.predict(root / "model", archive, sort_into=tmp_path / "sorted")
    assert (folder / "1.png").read_text() == "mine"
    assert len({file.read_bytes() for file in folder.iterdir()}) == 5


@pytest.mark.parametrize("option", ["heatmaps", "sort_into"])
def test_no_folder_is_written_among_the_images(root, option):
    with pytest.raises(InputError, match="lies inside the data"):
        shiftproof.predict(root / "model", root / "photos", **{option: root / "photos/out"})


def test_a_stream_is_not_asked_for_more_than_a_batch(root):
    frames = iter(toys.coloured(600, size=16)[0])
    next(shiftproof.iter_predictions(root / "model", frames))
    assert len(list(frames)) == 600 - 256


def test_embeddings_are_what_the_last_layer_reads(root):
    files, model = sorted((root / "photos").rglob("*.png")), shiftproof.load(root / "model")
    inputs = model.network_inputs(model.prepare(*map(shiftproof.data.read_image, files)))
    expected = torch.nn.functional.normalize(model.members[0][:-1](inputs)).detach()
    np.testing.assert_allclose(shiftproof.embed(root / "model", files), expected, atol=1e-6)
    assert shiftproof.embed(model, []).shape == (0, 96)
    with pytest.raises(InputError, match=r"model\.json"):
        shiftproof.embed(model, [files[0], root / "model/model.json"])


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["onnx", "pt2"])
def test_an_export_gives_the_same_heat_maps_and_names_the_same_model(root, tmp_path, suffix):
    file = shiftproof.export(root / "model", out=tmp_path / f"m.{suffix}", heatmaps=True)
    images = toys.coloured(3, seed=4, size=16)[0]
    ours = shiftproof.predict(root / "model", images, heatmaps=True)
    if suffix == "pt2":
        maps = torch.export.load(file).module()(torch.tensor(images).permute(0, 3, 1, 2) / 255)[-1]
    else:
        assert onnxruntime.InferenceSession(file).get_outputs()[-1].name == "heatmap"
        theirs = shiftproof.predict(file, images, heatmaps=True)
        assert theirs[0].model == ours[0].model is not None
        maps = [answer.heatmap for answer in theirs]
    np.testing.assert_allclose(maps, [answer.heatmap for answer in ours], atol=1e-3)


def test_a_small_model_answers_without_the_slow_imports(root):
    program = (
        "import sys, shiftproof; shiftproof.predict(*sys.argv[1:]); print(*sys.modules, sep='\\n')"
    )
    words = [sys.executable, "-c", program, root / "model", root / "photos"]
    imported = set(subprocess.check_output(words, text=True).split())
    assert not imported & {"timm", "torchvision", "transformers", "scipy.special", "torch._dynamo"}
