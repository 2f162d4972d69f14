"""Models that were trained elsewhere, sets with no labels, and corrupted sets on disk."""

import hub_toys
import numpy as np
import onnx
import pytest
import torch
import toys
import transformers
from onnx import helper
from PIL import Image
from sklearn.metrics import roc_auc_score
from torch import nn

import shiftproof
from shiftproof import InputError
from shiftproof.corruptions import corrupt
from shiftproof.evaluation.abstention import mean_error
from shiftproof.metrics.corruption import ALEXNET

QUIET = {"corruptions": "none", "progress": False, "device": "cpu"}
FACTS = {"classes": toys.CLASSES, "size": 8, "mean": 0, "std": 1}
pytestmark = [
    pytest.mark.filterwarnings("ignore::shiftproof.InputWarning"),
    pytest.mark.usefixtures("_blank_charts"),
]


class Strongest(nn.Module):
    """Right on the toy images by construction."""

    def forward(self, x):
        return 10 * x.mean(dim=(2, 3)).flip(1)


@pytest.fixture(scope="module")
def test_set(tmp_path_factory):
    return toys.write_npz(tmp_path_factory.mktemp("audit") / "test.npz", 30, seed=1)


def pixels(count=30, seed=1):
    return torch.from_numpy(toys.coloured(count, seed)[0]).permute(0, 3, 1, 2)


def nll(logits):
    return pytest.approx(nn.functional.cross_entropy(logits, torch.arange(30) % 3).item(), abs=1e-4)


def measured(model, out, **options):
    return shiftproof.evaluate(model, out=out, **QUIET | options)["runs"][0]["sets"]


@pytest.mark.parametrize("last", [nn.Identity(), nn.Softmax(1), nn.LogSoftmax(1)])
def test_any_module_is_measured_whatever_it_ends_in(test_set, tmp_path, last):
    found = measured(nn.Sequential(Strongest(), last), tmp_path, test=test_set, **FACTS)["test"]
    assert (found["accuracy"], found["nll"]) == (1, nll(Strongest()(pixels() / 255)))
    assert found["abstention"] is None


def test_an_onnx_file_with_channels_last_and_a_fixed_batch(test_set, tmp_path):
    graph = helper.make_graph(
        [helper.make_node("ReduceMean", ["x"], ["y"], axes=[1, 2], keepdims=0)],
        "strongest",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [4, 8, 8, 3])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [4, 3])],
    )
    path, names = tmp_path / "m.onnx", tmp_path / "classes.txt"
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), path
    )
    names.write_bytes("\ufeffred\r\ngreen\r\nblue\r\n\r\n".encode())
    facts = {"classes": names, "mean": "0.5", "std": "0.1,0.1,0.1"}
    found = measured(path, tmp_path / "study", test=test_set, **facts)["test"]
    assert found["nll"] == nll(Strongest()(pixels() / 255))

    held = toys.write_npz(tmp_path / "held.npz", 90)
    model = shiftproof.calibrate(path, held, out=tmp_path / "model", **facts)
    path.unlink()
    grey = np.full((8, 8), 99, np.uint8)
    assert [one.abstain for one in shiftproof.predict(model, [pixels(2)[0], grey])] == [False, True]


@pytest.mark.usefixtures("_timm_without_weights")
def test_hub_models_bring_their_own_classes_and_preprocessing(test_set, tmp_path):
    folder = hub_toys.save_vision_model(
        tmp_path / "vit", "vit", id2label=dict(enumerate(toys.CLASSES))
    )
    theirs = transformers.AutoModelForImageClassification.from_pretrained(folder)
    found = measured(f"hf:{folder}", tmp_path / "hf", test=test_set)["test"]
    assert found["nll"] == nll(theirs(pixels() / 127.5 - 1).logits)

    fish = toys.write_folders(tmp_path / "fish", 6, classes=("n01440764", "n01443537", "n01484850"))
    shift = {"all": fish, "own": fish}
    found = measured(
        "test_resnet.r160_in1k", tmp_path / "timm", shift=shift, restrict=["own"], size=16
    )
    assert len(found["shift/all"]["per_class"]) == 1000
    assert found["shift/own"]["nll"] < 2 < 5 < found["shift/all"]["nll"]
    assert {predicted for _, predicted, _ in found["shift/own"]["confusion"]} <= {0, 1, 2}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"classes": None}, "Add --classes"),
        ({"size": None, "std": None}, "Add --size and --std"),
        ({"classes": "a,b"}, "3 outputs, and there are 2"),
        ({"mean": "0,0"}, "each need 3 values"),
        ({"std": "x"}, "takes numbers"),
        ({"restrict": ["night"]}, "names of --shift sets"),
    ],
)
def test_what_a_model_does_not_carry_is_asked_for(test_set, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        measured(Strongest(), tmp_path / "study", test=test_set, **FACTS | change)
    assert not (tmp_path / "study").exists()


def test_a_study_reports_what_the_shipped_model_does(test_set, tmp_path):
    x, y = toys.coloured(60, seed=2)
    faint = (x.mean(axis=3, keepdims=True) * 0.9 + x * 0.1).astype(np.uint8)
    np.savez(tmp_path / "labelled.npz", x=faint, y=y, classes=toys.CLASSES)
    np.savez(tmp_path / "bare.npz", x=faint)
    (tmp_path / "field/monday").mkdir(parents=True)
    for index, image in enumerate(faint):
        Image.fromarray(image).save(tmp_path / f"field/monday/{index}.png")
    results = shiftproof.compare(
        toys.write_npz(tmp_path / "train.npz", 200),
        out=tmp_path / "study",
        test=test_set,
        shift={name: tmp_path / f"{name}.npz" for name in ("labelled", "bare")}
        | {"flat": tmp_path / "field/monday"},
        unlabelled={"nested": tmp_path / "field"},
        anomaly={"grey": tmp_path / "bare.npz"},
        **toys.QUICK | QUIET | {"model": toys.tiny_cnn, "seeds": 1},
        methods="anchor,anchor:predict=mean",
    )
    assert results["verdict"]["sets"] == ["shift/labelled"]
    for run in results["runs"]:
        model, sets = shiftproof.load(tmp_path / "study" / run["model"], toys.tiny_cnn), run["sets"]
        answers, known = shiftproof.predict(model, faint), shiftproof.predict(model, pixels())
        rate = np.mean([one.abstain for one in answers])
        scores = [one.anomaly for one in known + answers]
        distance = roc_auc_score([0] * 30 + [1] * 60, scores)
        for name in ("shift/labelled", "shift/bare", "shift/flat", "shift/nested"):
            assert sets[name]["abstention"]["rate"] == pytest.approx(rate)
            assert sets[name]["distance"] == pytest.approx(distance, abs=0.002)
        covered = [toys.CLASSES[k] in one.candidates for one, k in zip(answers, y, strict=True)]
        assert sets["shift/labelled"]["abstention"]["set_coverage"] == pytest.approx(
            np.mean(covered)
        )
        sure = np.mean([one.confidence for one in answers])
        bins = sets["shift/labelled"]["reliability"]
        assert sum(b["n"] * b["confidence"] for b in bins) / 60 == pytest.approx(sure, abs=1e-5)
        assert "accuracy" not in sets["shift/bare"]
        assert sets["anomaly/grey"]["auroc"] == pytest.approx(distance, abs=0.002)
        assert len(sets["anomaly/grey"]["scores"]) == 7
    assert (tmp_path / "study/report.html").read_text().count(">no labels<") == 3


def test_corrupted_copies_are_written_and_read_back(tmp_path):
    photos = toys.write_folders(tmp_path / "photos", 30, seed=1)
    options = {"names": "contrast,lines", "severities": [2, 5], "progress": False}
    copies = shiftproof.corrupt_folder(photos, out=tmp_path / "copies", **options)
    assert len(list(copies.glob("*/*/*/*.png"))) == 4 * 30
    expected = corrupt(pixels(), "contrast", 5)
    assert torch.equal(shiftproof.data.read_image(copies / "contrast/5/red/2.png"), expected[2])

    (copies / "digital").mkdir()
    (copies / "contrast").rename(copies / "digital/contrast")
    found = measured(Strongest(), tmp_path / "s", **FACTS, corruptions=copies)["corrupted"]
    assert found["cells"]["contrast"]["5"]["nll"] == nll(Strongest()(expected / 255))
    assert (found["n"], found["mce"]) == (120, None)

    (copies / "lines/5/red/2.png").unlink()
    with pytest.raises(InputError, match="lines at severity 5 is missing, or has other images"):
        measured(Strongest(), tmp_path / "t", **FACTS, corruptions=copies)


def test_folders_named_by_level_count_upwards(tmp_path):
    for count, level in enumerate(("0.80", "2.40", "10.00")):
        toys.write_folders(tmp_path / "bar/plasma_noise" / level, 6, noise=20 + 70 * count)
    options = FACTS | {"corruptions": tmp_path / "bar", "corrupted_images": 3}
    found = measured(Strongest(), tmp_path / "study", **options)["corrupted"]
    assert (list(found["cells"]["plasma_noise"]), found["n"]) == (["1", "2", "3"], 9)


def test_arrays_in_the_layout_of_cifar_10_c(tmp_path):
    x, y = toys.coloured(30)
    spoilt = [np.concatenate([x[: 3 * s, ..., ::-1], x[3 * s :]]) for s in range(1, 6)]
    (folder := tmp_path / "C").mkdir()
    np.save(folder / "fog.npy", np.concatenate(spoilt))
    np.save(folder / "labels.npy", np.tile(y, 5).astype(np.uint8))
    found = measured(Strongest(), tmp_path / "study", **FACTS, corruptions=folder)["corrupted"]
    errors = [1 - found["cells"]["fog"][str(s)]["accuracy"] for s in range(1, 6)]
    assert errors == pytest.approx([2 * s / 30 for s in range(1, 6)])
    assert found["mean_error"] == pytest.approx(0.2)

    np.save(folder / "labels.npy", np.tile(y % 2, 5))
    with pytest.raises(InputError, match="cannot be matched to the model's 3 classes"):
        measured(Strongest(), tmp_path / "other", **FACTS, corruptions=folder)


def test_half_of_alexnets_errors_is_an_mce_of_50_on_imagenet_c_alone():
    errors = ALEXNET | {"spatter": 2}
    cells = {name: {s: {"accuracy": 1 - e / 2} for s in "12345"} for name, e in errors.items()}
    assert mean_error(cells, is_imagenet_c=True)["mce"] == pytest.approx(0.5)
    assert mean_error(cells, is_imagenet_c=False)["mce"] is None


def test_a_tables_paths_never_lead_a_copy_out_of_its_folder(tmp_path):
    photos = toys.write_folders(tmp_path / "photos", 3)
    table, before = photos / "list.csv", toys.snapshot(photos / "blue")
    table.write_text(f"path\n{photos / 'blue/0.png'}\n../photos/red/2.png\n")
    options = {"names": "fog", "severities": [5], "progress": False}
    copies = shiftproof.corrupt_folder(table, out=tmp_path / "copies", **options)
    assert toys.snapshot(photos / "blue") == before
    assert len(list((copies / "fog/5").rglob("*.png"))) == 2
