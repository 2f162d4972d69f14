"""Probes, groups and sharpness, through whole studies."""

import csv
import json

import numpy as np
import pytest
import torch
import toys
from safetensors.torch import load_file
from torch.utils.data import Subset, TensorDataset

import shiftproof
from shiftproof import InputError, InputWarning
from shiftproof.data.geometry import Geometry
from shiftproof.data.sources import open_data
from shiftproof.evaluation.sharpness import Landscape
from shiftproof.methods import warmup
from shiftproof.methods.controls import control_for
from shiftproof.methods.spec import parse_spec
from shiftproof.study.measure.hard_examples import opinion

OPTIONS = toys.QUICK | {"seeds": 1, "model": toys.tiny_cnn, "corruptions": "none"}
CLASSES = ("=blue()", "<b>green", "red")
FLIPPED = range(0, 400, 20)
pytestmark = pytest.mark.usefixtures("_blank_charts")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Site "far" has a weak colour, and one label in twenty is wrong."""
    x, y = toys.coloured(400)
    far = np.arange(400) % 4 == 1
    x[far] = x[far] // 3 + 60
    y[FLIPPED] = (y[FLIPPED] + 1) % 3
    path = tmp_path_factory.mktemp("data") / "sites.npz"
    np.savez(path, x=x, y=y, classes=CLASSES, group=np.where(far, "far", "near"))
    return path


@pytest.fixture(scope="module")
def study(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    options = OPTIONS | {"epochs": 10, "methods": "erm,useful,sam+useful", "sharpness": True}
    return out, shiftproof.compare(data, out=out, **options)


def test_the_probe_and_the_copies_count_in_every_runs_steps(study):
    _, results = study
    plain, useful, both = results["runs"]
    stressed = sum(row["stressed"] for row in results["pace"]["classes"])
    images = results["setup"]["splits"]["train"]
    assert stressed > 0
    assert useful["steps"] == both["steps"]
    assert useful["steps"] == pytest.approx(plain["steps"] * (1.1 + stressed / images), rel=0.08)
    assert {row["control"] for row in results["missing_controls"]} == {
        "erm:epochs=14",
        "erm:epochs=28",
    }


def test_the_wrong_labels_are_listed_beside_the_report_as_text(study):
    out, results = study
    with (out / "suspect-labels.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == results["pace"]["wrong_labels"] >= 8
    assert {row["path"] for row in rows} <= {f"sites.npz[{index}]" for index in FLIPPED}
    assert {row["label"] for row in rows} == {"'=blue()", "<b>green", "red"}
    page = (out / "report.html").read_text()
    assert page.count("A slow image of the class “&lt;b&gt;green”") in range(1, 7)
    assert "<b>green" not in page


def test_a_model_that_learnt_the_labels_by_heart_has_no_vote():
    labels, probe = torch.tensor([0, 1]), torch.tensor([[0.9, 0.1], [0.9, 0.1]])
    torch.testing.assert_close(
        opinion(probe.log(), 9 * torch.eye(2), labels, unseen_error=0.2), probe
    )
    honest = opinion(probe.log(), torch.tensor([[4.0, 1]] * 2).log(), labels, unseen_error=0.5)
    assert honest[1].tolist() == pytest.approx([6 / 7, 1 / 7])  # Odds of √(9 · 4).


def test_the_control_follows_the_probes_length():
    assert control_for(parse_spec("useful:epoch=10"), 10).text == "erm:epochs=23"


def test_sharpness_that_cannot_be_measured_costs_no_other_result(data, tmp_path, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(Landscape, "top_eigenvalues", exhausted)
    with pytest.warns(InputWarning, match="λmax could not be measured"):
        results = shiftproof.compare(data, out=tmp_path, methods="erm", sharpness=True, **OPTIONS)
    assert results["runs"][0]["sharpness"]["lambda_max"] is None
    assert "out of memory" in (tmp_path / "report.html").read_text()


def test_a_list_that_the_user_edited_stays(study):
    out, _ = study
    original = (out / "suspect-labels.csv").read_bytes()
    (out / "suspect-labels.csv").write_bytes(original + b"checked")
    shiftproof.write_report(out)
    assert (out / "suspect-labels.csv").read_bytes() == original + b"checked"
    (out / "suspect-labels.csv").write_bytes(original)


def test_worst_group_accuracy_is_that_of_the_saved_predictions(study):
    out, results = study
    truth = json.loads((out / "sets/test.json").read_text())
    right = (
        load_file(out / "runs/erm/seed-0/logits/test.safetensors")["logits"][0].argmax(1).numpy()
    )
    right, groups = right == np.array(truth["labels"]), np.array(truth["groups"])
    expected = {name: right[groups == i].mean() for i, name in enumerate(truth["group_names"])}
    found = results["runs"][0]["sets"]["test"]
    assert {row["name"]: row["accuracy"] for row in found["per_group"]} == pytest.approx(expected)
    assert found["worst_group_accuracy"] == pytest.approx(min(expected.values()))
    assert (
        f"{min(expected.values()):.1%}" in (out / "report.html").read_text().split("data-groups")[1]
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*was trained or tuned on")
def test_evaluate_measures_sharpness_on_the_images_that_it_is_given(study, data, tmp_path):
    out, results = study
    run = results["runs"][0]
    options = {"test": data, "corruptions": "none", "build": toys.tiny_cnn, "progress": False}
    found = [
        shiftproof.evaluate(out / run["model"], out=tmp_path, sharpness=True, **options, **extra)[
            "runs"
        ][0]["sharpness"]
        for extra in ({}, {"train": data})
    ]
    assert [each["source"] for each in found] == ["test", "--train"]
    assert found[1]["lambda_max"] == pytest.approx(run["sharpness"]["lambda_max"], rel=0.3)
    assert found[1]["ratio"] == found[1]["eigenvalues"][0] / found[1]["eigenvalues"][4]
    assert "λmax/λ5" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_runs_of_one_seed_share_a_probe_and_start_afresh(data, tmp_path, monkeypatch):
    fits, fit = [], warmup._fit
    monkeypatch.setattr(warmup, "_fit", lambda run, *rest: fits.append(run.seed) or fit(run, *rest))
    options = OPTIONS | {"methods": "erm,jtt:factor=1,eiil", "seeds": 2}
    plain, unchanged, *_ = shiftproof.compare(data, out=tmp_path, **options)["runs"][::2]
    assert fits == [0, 1]
    weights = (
        load_file(tmp_path / run["model"] / "model.safetensors") for run in (plain, unchanged)
    )
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_dfr_changes_the_last_layer_alone(data, tmp_path):
    runs = shiftproof.compare(data, out=tmp_path, methods="anchor,anchor+dfr", **OPTIONS)["runs"]
    before, after = (load_file(tmp_path / run["model"] / "model.safetensors") for run in runs)
    changed = [key for key in before if not torch.equal(before[key], after[key])]
    assert [key for key in changed if not key.startswith("bank.")] == [
        "0.network.5.bias",
        "0.network.5.weight",
    ]


def test_a_class_that_is_left_alone_is_named_in_the_report(tmp_path):
    data = toys.write_npz(tmp_path / "few.npz", 30)
    with pytest.warns(InputWarning, match="under 10 images: 'blue', 'green', 'red'"):
        shiftproof.compare(data, out=tmp_path / "out", methods="useful", **OPTIONS)
    assert "Left as it is: under 10 images" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ("erm,forde+groupdro", "each replaces the objective"),
        ("erm,anchor:predict=mean+dfr", "Drop predict=mean"),
        ("erm,useful:epoch=3", "at most the run's 2 epochs"),
    ],
)
def test_what_cannot_work_is_refused_before_training(data, tmp_path, methods, message):
    with pytest.raises(InputError, match=message):
        shiftproof.compare(data, out=tmp_path, methods=methods, **OPTIONS)
    assert not (tmp_path / "runs").exists()


def test_a_datasets_groups_follow_its_items():
    x, y = toys.coloured(6)
    whole = TensorDataset(torch.from_numpy(x), torch.from_numpy(y))
    whole.groups = list("aabbcc")
    read = open_data(Subset(whole, [5, 0, 1]) + Subset(whole, [2]))["train"].read(Geometry(3, 8, 8))
    assert [read.group_names[group] for group in read.groups] == list("caab")
    whole.groups = ["a"]
    with pytest.raises(InputError, match="one value for each image"):
        open_data(Subset(whole, [5, 0, 1]))


def test_grey_data_gets_spurious_colours_and_their_groups(tmp_path):
    x, y = toys.coloured(150)
    np.savez(tmp_path / "grey.npz", x=x[..., 0], y=y)
    options = OPTIONS | {"methods": "groupdro", "alter": "spurious-colour", "goal": "worst-group"}
    results = shiftproof.compare(tmp_path / "grey.npz", out=tmp_path / "out", **options)
    assert results["setup"]["channels"] == 3
    assert len(results["runs"][0]["sets"]["test"]["per_group"]) == 6
    assert "--alter spurious-colour" in results["command"]


def test_any_study_lists_suspect_labels_and_useful_then_takes_over(data, tmp_path):
    def listed(place="."):
        with (tmp_path / place / "suspect-labels.csv").open(newline="") as file:
            return [row["path"] for row in csv.DictReader(file)]

    shiftproof.compare(data, out=tmp_path, methods="erm", **OPTIONS | {"epochs": 6})
    assert set(listed()[:10]) <= {f"sites.npz[{index}]" for index in FLIPPED}
    assert not set(listed()) & set(json.loads((tmp_path / "sets/test.json").read_text())["names"])
    shiftproof.compare(data, out=tmp_path, methods="erm,useful", **OPTIONS | {"epochs": 6})
    assert listed() == listed("runs/useful/seed-0")
