"""A rare class, a model that guesses, a promise that fails, and weights that are lost."""

import html
import json
import re
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
import toys
from sklearn.metrics import balanced_accuracy_score

import shiftproof
from shiftproof import InputError, InputWarning
from shiftproof.cli import tables

OPTIONS = toys.QUICK | {"model": toys.tiny_cnn, "epochs": 1}
STUDY = OPTIONS | {"corruptions": "none", "seeds": 2, "methods": "erm"}
pytestmark = [
    pytest.mark.filterwarnings("ignore::shiftproof.InputWarning"),
    pytest.mark.usefixtures("_short_reports"),
]


def write_parts(path, ok, defect, seed=0):
    """A defect is a little darker, but never so dark that it is the likelier class."""
    rng, labels = np.random.default_rng(seed), np.repeat([1, 0], [ok, defect])
    level = rng.uniform(80, 160, len(labels))
    level[ok:] = rng.uniform(80, 110, defect)
    images = level[:, None, None, None] + rng.integers(0, 30, (len(labels), 8, 8, 3))
    np.savez(path, x=images.astype(np.uint8), y=labels, classes=["defect", "ok"])
    return path


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("misleading")
    write_parts(root / "parts.npz", 500, 25)
    write_parts(root / "held.npz", 490, 10, seed=1)
    toys.write_npz(root / "even.npz", 150)
    shiftproof.train(root / "parts.npz", out=root / "blind", **OPTIONS | {"epochs": 3})
    return root


def top_of(study):
    page = (study / "report.html").read_text("utf-8").partition("<main>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def damage(model, how):
    weights = model / "model.safetensors"
    weights.unlink() if how == "missing" else weights.write_bytes(weights.read_bytes()[:-4])


@pytest.mark.slow
def test_compare_recommends_the_method_that_finds_the_rare_class(root, tmp_path, capsys):
    options = STUDY | {"methods": "erm,balance", "epochs": 3, "test": root / "held.npz"}
    results = shiftproof.compare(root / "parts.npz", out=tmp_path, **options)
    assert results["recommendation"]["method"] == "balance"
    erm = results["methods"][0]["sets"]["test"]
    figures = [erm[key]["mean"] for key in ("accuracy", "majority_share", "balanced_accuracy")]
    assert figures == pytest.approx([0.98, 0.98, 0.5])
    tables.show_results(results, tmp_path)
    for text in (top_of(tmp_path), capsys.readouterr().out):
        assert text.startswith("In most runs of erm, the model never predicts 'defect': ")
        for part in ("imbalanced: 'ok' has 98.0%", "always answering 'ok' on 98.0%"):
            assert part in text[:600]


def test_train_names_the_class_and_the_imbalance_each_time(root):
    with pytest.warns(InputWarning) as caught:
        shiftproof.train(root / "parts.npz", out=root / "blind", **OPTIONS | {"epochs": 3})
    first, second = (str(each.message) for each in caught[:2])
    assert first.startswith("The model never predicts 'defect': ")
    assert re.search("imbalanced: 'ok' has 96.*balanced accuracy.* is 50.0%", second)


def test_evaluate_says_so_before_the_accuracy(root, tmp_path):
    options = {"build": toys.tiny_cnn, "corruptions": "none", "progress": False}
    results = shiftproof.evaluate(root / "blind", test=root / "held.npz", out=tmp_path, **options)
    said = "The model never predicts 'defect': it is right on 0 of the 10 such test images."
    assert results["recommendation"]["reason"].startswith(f"{said} This model is right on 98.0%")
    assert top_of(tmp_path).startswith(f"{said} The classes are imbalanced")
    assert top_of(tmp_path).count(said) == 1
    by_class = results["runs"][0]["sets"]["test"]["abstention"]["by_class"]
    assert [own["set_coverage"] for own in by_class] == pytest.approx([1, 0.93], abs=0.1)


def test_calibrate_warns_and_puts_the_rare_class_among_the_candidates(root, tmp_path):
    options = {"build": toys.tiny_cnn, "progress": False}
    with pytest.warns(InputWarning, match="never predicts 'defect'"):
        shiftproof.calibrate(root / "blind", root / "held.npz", out=tmp_path / "m", **options)
    fresh = np.load(write_parts(tmp_path / "fresh.npz", 100, 100, seed=2))
    answers = shiftproof.predict(shiftproof.load(tmp_path / "m", toys.tiny_cnn), list(fresh["x"]))
    assert balanced_accuracy_score(fresh["y"], [own.label == "ok" for own in answers]) == 0.5
    assert np.mean(["ok" in own.candidates for own in answers[:100]]) > 0.8
    assert np.mean(["defect" in own.candidates for own in answers[100:]]) > 0.7
    assert any(own.candidates == ("defect",) for own in answers)  # Without the likeliest class.


@pytest.mark.slow
@pytest.mark.parametrize("name", ["model.onnx", "model.pt2"])
def test_an_export_keeps_the_threshold_of_each_class(root, tmp_path, name):
    options = {"build": toys.tiny_cnn, "progress": False}
    model = shiftproof.calibrate(root / "blind", root / "held.npz", out=tmp_path / "m", **options)
    file = shiftproof.export(model, out=tmp_path / name, build=toys.tiny_cnn)
    fresh = np.load(write_parts(tmp_path / "fresh.npz", 30, 30, seed=2))["x"]
    images = torch.from_numpy(fresh).permute(0, 3, 1, 2).contiguous() / 255
    if name.endswith("onnx"):
        outputs = onnxruntime.InferenceSession(file).run(None, {"images": images.numpy()})
    else:
        outputs = [own.numpy() for own in torch.export.load(file).module()(images)]
    least = json.loads((model / "model.json").read_text())["thresholds"]["class_candidates"]
    assert (outputs[6] == (np.exp(outputs[0]) >= least)).all()
    assert not outputs[6].all(axis=0).any()


def test_a_bound_by_class_is_refused_before_training_if_a_class_is_too_rare(root, tmp_path, steps):
    with pytest.raises(InputError, match=r"of each class, and 'defect' has \d\b"):
        shiftproof.train(root / "parts.npz", out=tmp_path, max_error=0.1, by_class=True, **OPTIONS)
    assert not steps


def test_work_that_was_stored_without_by_class_is_other_work(root, tmp_path):
    model = shutil.copytree(root / "blind", tmp_path / "model")
    described = json.loads((model / "model.json").read_text())
    del described["request"]["settings"]["by_class"]
    (model / "model.json").write_text(json.dumps(described))
    options = OPTIONS | {"epochs": 3, "out": model}
    shiftproof.train(root / "parts.npz", **options)
    with pytest.raises(InputError, match="by_class is None there"):
        shiftproof.train(root / "parts.npz", by_class=True, **options)


def test_a_bound_that_is_not_met_fails_each_time(root, tmp_path, steps):
    options = OPTIONS | {"alter": "noisy-labels:share=0.6", "max_error": 0.25, "out": tmp_path}
    ends = []
    for _ in range(2):
        with pytest.raises(InputError, match="cannot be guaranteed") as error:
            shiftproof.train(root / "even.npz", **options)
        ends.append((str(error.value), len(steps)))
    assert ends[0] == ends[1]


def test_a_study_fails_each_time_that_its_model_has_no_bound(root, tmp_path):
    options = STUDY | {"alter": "noisy-labels:share=0.6", "max_error": 0.25, "seeds": 1}
    for _ in range(2):
        with pytest.raises(InputError, match=r"--max-error 0\.25 is not guaranteed.*report\.html"):
            shiftproof.compare(root / "even.npz", out=tmp_path, **options)
    assert "--max-error 0.25 is not guaranteed" in top_of(tmp_path)


def test_a_rate_that_leaves_the_model_at_chance_is_warned_of(root, tmp_path, recwarn):
    options = OPTIONS | {"epochs": 3}
    shiftproof.train(root / "even.npz", out=tmp_path / "good", **options)
    assert not recwarn.list
    with pytest.warns(InputWarning, match="no better than chance.*lower --lr than 300"):
        shiftproof.train(root / "even.npz", out=tmp_path / "model", lr=300, **options)
    results = shiftproof.compare(root / "even.npz", out=tmp_path / "study", lr=300, **STUDY)
    assert sum("lower --lr than 300" in text for text in results["warnings"]) == 1
    assert "no better than chance" in results["alarms"][-1]


@pytest.mark.parametrize("how", ["cut", "missing"])
def test_train_makes_a_damaged_model_again(root, tmp_path, how):
    model = shiftproof.train(root / "even.npz", out=tmp_path / "model", **OPTIONS)
    whole = toys.snapshot(model)
    damage(model, how)
    with pytest.raises(InputError, match=r"model\.safetensors: is missing or damaged"):
        shiftproof.evaluate(model, test=root / "even.npz", out=tmp_path / "audit")
    shiftproof.train(root / "even.npz", out=model, **OPTIONS)
    assert toys.snapshot(model) == whole


@pytest.mark.parametrize("how", toys.slow_except(["cut", "missing"], "cut"))
def test_report_names_a_damaged_model_and_compare_makes_it_again(root, tmp_path, how):
    best = shiftproof.compare(root / "even.npz", out=tmp_path, **STUDY)["recommendation"]["model"]
    whole = toys.outcome(tmp_path)
    damage(tmp_path / best, how)
    with pytest.warns(InputWarning, match=f"{re.escape(str(tmp_path / best))}: .*cut short"):
        other = shiftproof.write_report(tmp_path)["recommendation"]["model"]
    assert other != best
    damage(tmp_path / other, how)
    shutil.rmtree(tmp_path / "runs/erm/seed-0/logits")
    with pytest.warns(InputWarning, match="It cannot be used"):
        shiftproof.write_report(tmp_path)
    assert "It cannot be used" in top_of(tmp_path)
    assert not shiftproof.compare(root / "even.npz", out=tmp_path, **STUDY)["warnings"]
    assert toys.outcome(tmp_path) == whole


def test_evaluate_copies_its_model_again(root, tmp_path):
    options = {"test": root / "held.npz", "build": toys.tiny_cnn, "corruptions": "none"}
    copy = shiftproof.evaluate(root / "blind", out=tmp_path, **options)["recommendation"]["model"]
    damage(tmp_path / copy, "cut")
    shiftproof.evaluate(root / "blind", out=tmp_path, **options)
    assert toys.snapshot(tmp_path / copy) == toys.snapshot(root / "blind")
