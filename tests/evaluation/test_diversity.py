import math

import pytest
import torch
import toys
from torch import nn

from shiftproof.data.geometry import Geometry
from shiftproof.data.spectrum import Spectrum
from shiftproof.evaluation import diversity
from shiftproof.models.architectures import Architecture
from shiftproof.models.classifier import Classifier
from shiftproof.models.preprocessing import Preprocessing


def test_a_linear_members_gradient_is_its_row_of_weights():
    members = nn.ModuleList(nn.Sequential(nn.Flatten(), nn.Linear(12, 3)) for _ in range(2))
    preprocessing = Preprocessing(Geometry(3, 2, 2), (0.5,) * 3, (0.1, 0.2, 0.4))
    model = Classifier(members, Architecture("custom", "linear"), preprocessing, toys.CLASSES)
    images, labels = torch.randint(256, (2, 3, 2, 2), dtype=torch.uint8), torch.tensor([2, 0])
    expected = torch.stack([member[1].weight[labels] for member in members])
    torch.testing.assert_close(
        diversity.input_gradients(model, images, labels).flatten(2), expected
    )


def test_gradient_diversity_worked_by_hand():
    gradients = torch.tensor([[[1.0, 1.0]], [[2.0, -2.0]], [[-3.0, -3.0]]])
    assert diversity.gradient_diversity(gradients) == pytest.approx((1 + 2 + 1) / 3)
    # With weights 3 and 1, the first two have the cosine (3 − 1) / (3 + 1).
    metric = Spectrum(torch.tensor([3.0]), torch.eye(2)[:, :1], rest=1.0)
    assert diversity.gradient_diversity(gradients[:2], metric) == pytest.approx(0.5)


def test_the_distance_can_grow_where_the_angle_does_not():
    metric = Spectrum(torch.tensor([3.0, 3.0]), torch.eye(4)[:, :2], rest=1.0)
    broad, fine = 5 * torch.eye(4)[:2, None], 5 * torch.eye(4)[2:, None]
    assert [diversity.gradient_diversity(x, metric) for x in (broad, fine)] == [1, 1]
    assert [diversity.gradient_distance(x, metric) for x in (broad, fine)] == [3 + 3, 1 + 1]


def test_epistemic_uncertainty_at_its_limits():
    opposed = torch.tensor([[[0.0, -1e4]], [[-1e4, 0.0]]])
    assert diversity.epistemic_uncertainty(opposed) == pytest.approx(math.log(2))
    assert diversity.epistemic_uncertainty(torch.randn(1, 5, 3).repeat(4, 1, 1)) == pytest.approx(0)


def test_accuracy_by_members_worked_by_hand():
    logits = torch.tensor([[[0.9, 0.1]], [[0.4, 0.6]], [[0.3, 0.7]]]).log()
    found = diversity.accuracy_by_members(logits, torch.tensor([0]))
    assert found.tolist() == pytest.approx([1 / 3, 2 / 3, 1])
