import numpy as np
import pytest
import torch
from sklearn.calibration import calibration_curve
from sklearn.metrics import log_loss

from shiftproof.metrics import ece, nll
from shiftproof.metrics.calibration import reliability


def test_full_confidence_lies_in_the_last_bin():
    assert ece([[1.0, 0.0], [0.95, 0.05]], [1, 0]) == pytest.approx(0.475, abs=1e-15)


def test_errors_in_different_bins_do_not_cancel():
    probabilities = [[0.9, 0.1], [0.7, 0.3]]
    assert ece(probabilities, [1, 0], bins=4) == pytest.approx((0.9 + 0.3) / 2)
    assert ece(probabilities, [1, 0], bins=1) == pytest.approx(0.3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("bins", [10, 15, 25])
def test_an_edge_belongs_to_the_bin_below_and_the_next_number_to_the_bin_above(dtype, bins):
    def bin_of(confidence):
        rest = ((1 - confidence) / 99).expand(99)
        (row,) = reliability(torch.cat([confidence, rest])[None], [0], bins)
        return row["low"], row["high"]

    for k in range(1, bins):
        edge = torch.tensor([k / bins], dtype=dtype)
        assert bin_of(edge) == ((k - 1) / bins, k / bins)
        assert bin_of(edge.nextafter(edge + 1)) == (k / bins, (k + 1) / bins)


@pytest.mark.parametrize("seed", range(3))
def test_figures_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.full(4, 0.5), size=300)
    labels = rng.integers(4, size=300)
    assert nll(np.log(probabilities), labels) == pytest.approx(log_loss(labels, probabilities))

    right = probabilities.argmax(axis=1) == labels
    accuracies, confidences = calibration_curve(right, probabilities.max(axis=1), n_bins=15)
    table = reliability(probabilities, labels)
    assert [row["accuracy"] for row in table] == pytest.approx(accuracies)
    assert [row["confidence"] for row in table] == pytest.approx(confidences)
    assert sum(row["n"] for row in table) == 300


def test_nll_keeps_a_probability_too_small_for_a_float():
    assert nll([[0.0, -5000.0]], [1]) == 5000
