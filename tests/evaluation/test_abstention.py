import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import toys
from sklearn.covariance import ShrunkCovariance
from sklearn.neighbors import NearestNeighbors
from torch import nn

from shiftproof import InputError
from shiftproof.data.geometry import Geometry
from shiftproof.data.image_set import ImageSet
from shiftproof.data.pixels import Pixels
from shiftproof.evaluation import adaptation
from shiftproof.evaluation.thresholds import Target, fit_thresholds
from shiftproof.models.abstention import Thresholds, anomaly_scores
from shiftproof.models.architectures import Architecture
from shiftproof.models.bank import FeatureBank
from shiftproof.models.classifier import Classifier
from shiftproof.models.preprocessing import Preprocessing

PROMISES = runpy.run_path(str(Path(__file__).parents[2] / "scripts/promises.py"))


def test_over_1000_splits_the_coverages_are_as_promised():
    found = PROMISES["deliver"](PROMISES["made_up"](), 99, Target(coverage=0.8), 1000)
    assert found["coverage"] == pytest.approx(0.8, abs=0.004)
    assert found["set_coverage"] == pytest.approx(0.9, abs=0.003)


@pytest.mark.slow
def test_over_1000_splits_the_error_bound_holds():
    found = PROMISES["deliver"](PROMISES["made_up"](), 500, Target(max_error=0.1), 1000)
    assert found["exceeded"] <= 0.05
    assert found["promised"] > 0.8


def test_the_usual_thresholds_cut_each_tail_once():
    confidence = torch.linspace(0.6, 0.99, 79)
    log_probabilities = torch.stack([confidence, 1 - confidence], dim=1).log()
    anomaly = -confidence  # The strangest are the least sure, and must not count twice.
    thresholds, _ = fit_thresholds(log_probabilities, anomaly, None, Target(), "knn")
    assert (thresholds.anomaly, thresholds.confidence) == pytest.approx((-0.605, 0.615))
    assert thresholds.promises == {"coverage": 0.95}


@pytest.mark.parametrize(
    ("target", "least"),
    [({"max_error": 0.05}, 60), ({"coverage": 0.9}, 9), ({"set_coverage": 0.99}, 99)],
)
def test_a_target_needs_so_many_images(target, least):
    Target(**target).check_supported(least)
    with pytest.raises(InputError, match=f"at least {least} calibration images"):
        Target(**target).check_supported(least - 1)
    sure = torch.linspace(3, 5, least)[:, None] * torch.eye(2)[0]
    labels = torch.zeros(least, dtype=torch.long)
    found = fit_thresholds(sure.log_softmax(1), torch.rand(least), labels, Target(**target), "knn")
    assert target.items() <= found[0].promises.items()


def test_what_is_not_finite_abstains():
    log_probabilities = torch.tensor([[0.9, 0.1], [torch.nan, 0.1], [0.9, 0.1], [0.9, 0.1]]).log()
    said = Thresholds().assess(log_probabilities, torch.tensor([0, 0, torch.nan, -torch.inf]))
    assert said.abstain.tolist() == [False, True, True, True]


@pytest.mark.parametrize("size", [6, 60])
def test_the_banks_distances_are_scikit_learns(size):
    labels = torch.arange(40) % 3 * 2
    known, new = (
        F.normalize(torch.randn(40, size) + labels[:, None] / 4),
        F.normalize(torch.randn(9, size)),
    )
    bank = FeatureBank.fit(known, labels)
    nearest = NearestNeighbors(n_neighbors=1, metric="cosine").fit(known).kneighbors(new)[0]
    assert bank.knn(new).tolist() == pytest.approx(nearest[:, 0], abs=1e-5)
    means = torch.stack([known[labels == label].mean(dim=0) for label in (0, 2, 4)])
    covariance = ShrunkCovariance(assume_centered=True).fit(known - means[labels // 2])
    expected = np.min([covariance.mahalanobis(new - mean) for mean in means], axis=0)
    assert bank.mahalanobis(new).numpy() == pytest.approx(expected, rel=1e-4)


def test_members_that_disagree_score_ln_2():
    logits = torch.tensor([[[50.0, 0], [1, 0]], [[0, 50], [1, 0]]])
    scores = anomaly_scores("epistemic", {"logits": logits}, None)
    assert scores.tolist() == pytest.approx([np.log(2), 0], abs=1e-6)


def normalising_model():
    network = nn.Sequential(nn.BatchNorm2d(3), nn.Dropout(), toys.tiny_cnn())
    preprocessing = Preprocessing(Geometry(3, 8, 8), (0,) * 3, (1,) * 3)
    return Classifier(
        nn.ModuleList([network]), Architecture("custom", ""), preprocessing, toys.CLASSES
    )


def test_adapted_statistics_are_the_images_own_and_no_weight_moves():
    model, images = normalising_model(), toys.examples(48).images
    weights = [parameter.clone() for parameter in model.parameters()]
    adaptation.adapt_statistics(model, images)
    layer, pixels = model.members[0][0], images / 255
    torch.testing.assert_close(layer.running_mean, 0.75 * pixels.mean(dim=(0, 2, 3)))
    torch.testing.assert_close(layer.running_var, 0.25 + 0.75 * pixels.var(dim=(0, 2, 3)))
    assert all(map(torch.equal, weights, model.parameters()))
    assert (layer.momentum, layer.training) == (0.1, False)


def test_no_image_is_reported_by_a_model_that_adapted_on_its_unit(monkeypatch):
    numbers = torch.arange(20, dtype=torch.uint8)
    images = ImageSet(
        Pixels.of(numbers.view(-1, 1, 1, 1)), None, (), (), numbers.long() // 4, None, ()
    )
    seen = []

    def logits(model, pixels):
        pixels = pixels[:]
        assert not {n // 4 for n in pixels.flatten().tolist()} & {n // 4 for n in seen[-1]}
        return pixels.view(1, -1, 1).float().expand(-1, -1, 3)

    monkeypatch.setattr(
        adaptation, "adapt_statistics", lambda _, x: seen.append(x[:].flatten().tolist())
    )
    monkeypatch.setattr(adaptation, "compute_logits", logits)
    assert adaptation.adapted_logits(normalising_model(), images)[0, :, 0].tolist() == list(
        range(20)
    )
