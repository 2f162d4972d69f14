"""A fine-tuned backbone is tried only where it could show a gain, and kept only if it does."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from field_toys import QUIET, Blobs, answer
from hub_toys import save_vision_model
from PIL import Image

import shiftproof
from shiftproof.evaluation.thresholds import Target
from shiftproof.field.head.lineup import Lineup
from shiftproof.field.members import trials, tuning
from shiftproof.field.solving.problem import with_proven_member
from shiftproof.field.solving.solution import solve
from shiftproof.fitting.dry_run import Estimate


def with_member(*, at_home, in_field, labels=0):
    """The frozen backbone's features are noise. The member's tell the class where it is said."""
    blobs = Blobs(widths=(8, 8), noise=0.3, shift=0)
    blobs.means[:, :8] = 0
    useful = blobs.means.clone()
    blobs.means[:, 8:] *= in_field
    field, classes = blobs.draw(100)
    blobs.means[:] = useful * at_home
    problem = blobs.problem(field, classes, labels)
    sample = replace(problem.sample, unseen=torch.arange(120) >= 60)
    return with_proven_member(replace(problem, sample=sample, lineup=Lineup([2, 1], tuned=1)))


@pytest.mark.parametrize(
    ("at_home", "in_field", "labels", "is_kept"),
    [(1, 1, 0, True), (0, 0, 0, False), (0, 1, 0, False), (0, 1, 40, True), (0, 0, 40, False)],
)
def test_a_member_is_kept_only_on_evidence(at_home, in_field, labels, is_kept):
    problem = with_member(at_home=at_home, in_field=in_field, labels=labels)
    solution = solve(problem, Target())
    assert (1 in solution.backbones) == is_kept
    assert len(solution.home_correct) == (60 if is_kept else 120)


def test_images_that_a_member_trained_on_are_no_evidence():
    problem = with_member(at_home=1, in_field=1)
    labels = problem.sample.labels.clone()
    labels[60:] = torch.arange(60) % 3  # It has learned the first 60 by heart, and knows no others.
    training = Blobs(widths=(8, 8)).training(problem.sample.features, labels)
    problem = replace(problem, training=training, sample=replace(problem.sample, labels=labels))
    assert with_proven_member(problem).lineup.proven is None


def test_a_member_that_does_not_fit_the_size_limit_stays_out():
    lineup = Lineup([5, 1, 9], limit=7, tuned=1, proven=(0, 1, 2))
    assert (lineup.allowed, lineup.usual) == ([(1,), (0,), (0, 1)], (0, 1))


@pytest.mark.parametrize(
    ("noise", "labels", "asked", "expected"),
    [
        (3.0, 0, False, True),
        (0.8, 20, False, False),
        (0.8, 0, True, True),
        (0.2, 0, True, False),
        (0.2, 20, True, True),
    ],
)
def test_fine_tuning_is_tried_if_it_could_show_a_gain_and_is_needed_or_asked_for(
    noise, labels, asked, expected
):
    blobs = Blobs(noise=noise)
    features, classes = blobs.draw(50)
    for answers in (classes, classes.roll(1)):  # What the labels say must not matter.
        problem = blobs.problem(features, answers, labels)
        assert trials.is_worth_trying(problem, asked=asked) == expected


def write_marked(folder, count, seed, *, flat=False):
    """Loud colours, and a faint grid in one class, which a random frozen network misses."""
    draws, truth = np.random.default_rng(seed), {}
    for index in range(count):
        label = ("plain", "grid")[index % 2]
        image = draws.integers(60, 190, 3) + draws.integers(-25, 26, (8, 8, 3))
        image += 12 * (np.indices((8, 8)).sum(axis=0) % 2 * 2 - 1)[..., None] * (label == "grid")
        path = folder / ("" if flat else label) / f"{seed}-{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.astype(np.uint8)).save(path)
        truth[path.name] = label
    return truth


@pytest.fixture
def job(tmp_path):
    write_marked(tmp_path / "train", 300, 0)
    truth = write_marked(tmp_path / "field", 80, 1, flat=True)
    model = save_vision_model(tmp_path / "tiny")
    options = {"field": tmp_path / "field", "model": model, "out": tmp_path / "out", **QUIET}
    options["budget"] = 30
    return lambda **more: shiftproof.auto(tmp_path / "train", **options | more), truth


@pytest.mark.slow
def test_fine_tuning_rescues_images_that_a_frozen_backbone_cannot_tell_apart(
    job, tmp_path, monkeypatch
):
    auto, truth = job
    monkeypatch.setattr(
        tuning.Tuning.__init__, "__defaults__", ("wise:alpha=0.9:epochs=20:lr=0.003", None)
    )
    assert auto(fine_tune=False)["auto"]["trials"]["tried"] == []
    with monkeypatch.context() as patch:
        patch.setattr(Estimate, "run_seconds", 90 * 60 - 40)
        short = auto()["auto"]
    assert short["trials"]["tried"] == []
    assert short["notes"][0].startswith("With --budget 90, it would try a fine-tuned")

    results = auto(budget=90)
    (tried,) = results["auto"]["trials"]["tried"]
    assert (tried["kept"], results["auto"]["trials"]["evidence"]) == (
        True,
        "held-out training images",
    )
    assert tried["gain"] > 0.1
    guesses = shiftproof.predict(tmp_path / "out/model", tmp_path / "field")
    assert np.mean([truth[x.path.rpartition("/")[2]] == x.label for x in guesses]) > 0.9
    assert "It tried a fine-tuned" in (tmp_path / "out/report.html").read_text()

    learn = tuning.learn
    monkeypatch.setattr(tuning, "learn", None)
    labels = answer(tmp_path / "out", truth, tmp_path / "labels.csv", range(30))
    again = auto(labels=labels, budget=90)
    assert (again["auto"]["trials"]["images"], again["field"]["accuracy"] > 0.9) == (30, True)

    # Under other names, the images that it has met could not be told from the rest.
    for path in list((tmp_path / "train").glob("*/*")):
        path.rename(path.with_name(f"new-{path.name}"))
    monkeypatch.setattr(tuning, "learn", learn)
    auto()
    assert len(list((tmp_path / "out/backbones").iterdir())) == 2


@pytest.mark.slow
def test_a_fine_tuning_that_fails_leaves_the_frozen_model_and_a_note(job, monkeypatch):
    monkeypatch.setattr(tuning.Tuning.__init__, "__defaults__", ("wise:lr=1e30", None))
    found = job[0]()["auto"]
    assert [each["used"] for each in found["backbones"]] == [True]
    assert "could not be tried" in found["notes"][-1]
