import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

from shiftproof.metrics import auroc, fpr95


def test_auroc_counts_a_tie_as_one_half():
    assert auroc([0.1, 0.4, 0.4], [0.4, 0.8]) == 5 / 6


def test_fpr95_accepts_a_score_on_the_threshold():
    assert fpr95(list(range(1, 21)), [5, 19, 19.5, 30]) == 0.5


def test_a_constant_score_detects_nothing():
    assert auroc([1, 1], [1]) == 0.5
    assert fpr95([1, 1], [1]) == 1


@pytest.mark.parametrize("images", [1, 19, 20, 21, 100, 333])
def test_figures_match_scikit_learn(images):
    rng = np.random.default_rng(images)
    normal, anomalous = rng.normal(0, 1, images).round(1), rng.normal(1, 1, 80).round(1)
    scores = np.concatenate([normal, anomalous])
    is_anomaly = np.arange(len(scores)) >= images
    assert auroc(normal, anomalous) == pytest.approx(roc_auc_score(is_anomaly, scores))

    false_rate, true_rate, _ = roc_curve(~is_anomaly, -scores, drop_intermediate=False)
    assert fpr95(normal, anomalous) == pytest.approx(false_rate[true_rate >= 0.95][0])
