"""Claims on several shifts, with tiny networks."""

from dataclasses import dataclass, replace
from statistics import fmean

import pytest
import torch
import toys
from field_toys import Blobs
from hub_toys import save_vision_model

import shiftproof
from shiftproof import InputError
from shiftproof.claims.checks import versus
from shiftproof.claims.claim import ClaimContext
from shiftproof.claims.shifts import training
from shiftproof.claims.shifts.claims import CLAIMS
from shiftproof.claims.shifts.experiment import FIELD, STEPS, OnShifts, Outcome, Rates
from shiftproof.claims.shifts.joining import Joined
from shiftproof.claims.shifts.labels import right_with_labels
from shiftproof.claims.shifts.zero_shot import ZERO_SHOT
from shiftproof.core.progress import Progress
from shiftproof.data.geometry import Geometry
from shiftproof.data.sources import open_evaluation_set

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    for seed, (name, count) in enumerate({"dusk": 48, "rain": 96}.items()):
        toys.write_folders(root / "shifts" / name / "train", 60, seed, noise=170)
        toys.write_folders(root / "shifts" / name / "field", count, seed + 5, noise=175)
    return root


@pytest.fixture
def place(root, tmp_path):
    return ClaimContext(tmp_path, root, "cpu", Progress(visible=False), "")


@dataclass
class Planted:
    name, methods, setting = "planted", ("plain", "better"), ""

    def outcomes(self, shift, place):
        images = open_evaluation_set(shift / "field").read(Geometry(3, 8, 8))
        shares = {"plain": 0.5, "better": {"dusk": 1.0, "rain": 0.75}[shift.name]}
        for method, share in shares.items():
            right = torch.arange(len(images)) < share * len(images)
            for seed in range(2):
                yield Outcome(method, seed, {FIELD: Rates(images, right), STEPS: len(images) + 0.0})


def test_each_shift_counts_the_same_whatever_its_size(place):
    check = versus("Better", "planted", "better", "plain", FIELD)
    evidence = OnShifts(
        [Planted()], {"planted": ("dusk", "rain")}, [FIELD, STEPS], [check], ""
    ).run(place)
    assert evidence.header[:5] == ["Method", "No labels", "Steps", "dusk", "rain"]
    assert evidence.rows[1][:5] == ["better", "87.5", "72", "100.0", "75.0"]
    gain, low, high = evidence.findings[0].estimate
    # The seeds agree, which leaves the two binomial errors: 0.0729 and 0.0444, halved together.
    assert (gain, (high - low) / 2) == pytest.approx((0.375, 1.98 * 0.0427), abs=0.002)


def test_labels_are_never_scored_by_the_head_that_they_taught():
    blobs = Blobs(noise=0.3, shift=2)
    known, (features, labels) = blobs.training(*blobs.draw(90)), blobs.draw(60, shifted=True)
    assert right_with_labels(known, features, labels, 0).mean() > 0.95
    assert right_with_labels(known, features, torch.arange(60) % 3, 0).mean() < 0.5


def tiny(trial, model):
    own = replace(trial.training, model=f"hf:{model}", size=None, limit=32)
    return replace(trial, training=own, seeds=1, field_images=trial.field_images and 30)


@pytest.mark.slow
@pytest.mark.parametrize("claim", [*CLAIMS, ZERO_SHOT], ids=lambda claim: claim.name)
def test_every_trial_runs_and_a_second_call_trains_nothing(claim, place, tmp_path, monkeypatch):
    model = save_vision_model(tmp_path / "model", num_hidden_layers=2)
    trials = [tiny(each, model) for each in claim.small.trials if not isinstance(each, Joined)]
    experiment = replace(
        claim.small, trials=trials, shifts={x.name: ["dusk", "rain"] for x in trials}
    )
    first = experiment.run(place)
    assert [row["method"] for row in first.figures] == [m for t in trials for m in t.methods]
    assert all(row["runs"]["No labels"][0] > 0.5 for row in first.figures)
    monkeypatch.setattr(training, "learn", None)
    assert experiment.run(place).rows == first.rows


@pytest.mark.slow
def test_a_trials_accuracy_is_that_of_the_model_that_train_gives(root, place, tmp_path):
    model, shift = save_vision_model(tmp_path / "model", num_hidden_layers=2), root / "shifts/rain"
    trial = replace(tiny(CLAIMS[0].small.trials[0], model), methods=["wise:lr=0.01"])
    (outcome,) = trial.outcomes(shift, place)
    options = {"model": f"hf:{model}", "blocks": 1, "limit": 32, "epochs": 4, "progress": False}
    saved = shiftproof.train(shift / "train", method="wise:lr=0.01", out=tmp_path / "m", **options)
    right = [f"/{x.label}/" in x.path for x in shiftproof.predict(saved, shift / "field")]
    assert outcome.found[FIELD].values.double().mean().item() == pytest.approx(fmean(right))


def test_only_joined_backbones_can_rescue_an_image(root, place, tmp_path):
    names = [str(save_vision_model(tmp_path / kind, kind)) for kind in ("dinov2", "vit")]
    first, second, both = (
        {column.title: rates.values for column, rates in outcome.found.items()}
        for outcome in Joined("joined", names, 1).outcomes(root / "shifts/rain", place)
    )
    assert first.keys() == {"No labels", "20 labels"}
    neither = ~(first["No labels"] | second["No labels"])
    assert torch.equal(both["FalseFalseTrue"], both["No labels"] & neither)
    assert not (both["TrueTrueFalse"] & both["No labels"]).any()


def test_a_root_without_shifts_is_named(tmp_path):
    with pytest.raises(InputError, match=r"aerial: is missing.*aerial/train and aerial/field"):
        shiftproof.reproduce("real-shifts", data_root=tmp_path, out=tmp_path, progress=False)
