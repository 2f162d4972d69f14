"""The metrics beside scikit-learn, torchmetrics and SciPy, on predictions full of ties."""

import math

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn import metrics as sk
from torchmetrics.functional import classification as tm

from shiftproof import InputError, metrics
from shiftproof.metrics.selective import error_threshold


@pytest.fixture(params=range(4))
def case(request):
    """Seven classes, of which the last never occurs, and only 30 distinct rows."""
    draws = torch.Generator().manual_seed(request.param)
    rows = (2 * torch.randn(30, 7, generator=draws, dtype=torch.float64)).softmax(dim=1)
    probabilities = rows[torch.randint(30, (300,), generator=draws)]
    return probabilities, probabilities[:, :6].multinomial(1, generator=draws)[:, 0]


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_classification(case):
    probabilities, labels = case
    predicted = probabilities.argmax(dim=1)
    assert metrics.top_k_accuracy(*case) == pytest.approx(
        sk.top_k_accuracy_score(labels, probabilities, k=5, labels=range(7))
    )
    assert metrics.top_k_accuracy(*case, k=2) == pytest.approx(
        tm.multiclass_accuracy(*case, 7, average="micro", top_k=2).item()
    )
    assert metrics.balanced_accuracy(predicted, labels) == pytest.approx(
        sk.balanced_accuracy_score(labels, predicted)
    )
    ours = metrics.per_class(predicted, labels, 7)
    theirs = sk.precision_recall_fscore_support(
        labels, predicted, labels=range(7), zero_division=np.nan
    )
    for key, expected in zip(("precision", "recall", "f1", "n"), theirs, strict=True):
        found = [math.nan if row[key] is None else row[key] for row in ours]
        assert found == pytest.approx(expected.tolist(), nan_ok=True)


def test_calibration(case):
    probabilities, labels = case
    assert metrics.brier(*case) == pytest.approx(
        sk.brier_score_loss(labels, probabilities, labels=range(7))
    )
    assert metrics.ece(*case) == pytest.approx(
        tm.multiclass_calibration_error(*case, 7, n_bins=15).item(), abs=1e-6
    )


def test_anomalies(case):
    scores, is_anomaly = case[0][:, 0], (case[1] < 2).long()
    both = scores[is_anomaly == 0], scores[is_anomaly == 1]
    assert metrics.aupr(*both) == pytest.approx(sk.average_precision_score(is_anomaly, scores))
    assert metrics.aupr(*both) == pytest.approx(tm.binary_average_precision(scores, is_anomaly))
    assert metrics.auroc(*both) == pytest.approx(tm.binary_auroc(scores, is_anomaly))
    rates, caught, _ = sk.roc_curve(1 - is_anomaly, -scores, drop_intermediate=False)
    assert metrics.fpr95(*both) == pytest.approx(rates[np.argmax(caught >= 0.95)])


def test_risk_is_one_less_the_precision_of_accepting(case):
    confidence, predicted = case[0].max(dim=1)
    correct = predicted == case[1]
    precision = sk.precision_recall_curve(correct, confidence)[0]
    assert metrics.risk_coverage(confidence, correct)[1].tolist() == pytest.approx(
        1 - precision[-2::-1]
    )


def test_the_smoothed_ece_is_the_fixed_point_of_a_direct_sum(case):
    confidence, predicted = (part.numpy() for part in case[0].max(dim=1))
    width, grid = metrics.smooth_ece(*case), (np.arange(1000)[:, None] + 0.5) / 1000
    mirrored = (confidence, -confidence, 2 - confidence)
    kernel = sum(stats.norm.pdf(grid, centre, width) for centre in mirrored)
    gaps = (predicted == case[1].numpy()) - confidence
    assert np.abs(kernel @ gaps / 300).mean() == pytest.approx(width, abs=5e-4)


def test_values_worked_by_hand():
    coverage, risk = metrics.risk_coverage([0.9, 0.8, 0.8, 0.1], [True, True, False, False])
    assert (coverage.tolist(), risk.tolist()) == ([0.25, 0.75, 1], [0, 1 / 3, 0.5])
    assert metrics.aurc([0.9, 0.8, 0.8, 0.1], [1, 1, 0, 0]) == pytest.approx(1 / 6 + 1 / 8)

    rows = [[p, 1 - p] for p in (0.6, 0.7, 0.8, 0.9)]  # Equal widths would put all in one bin.
    assert metrics.ece(rows, [0, 0, 1, 0], 2, equal_mass=True) == pytest.approx(0.35)
    assert metrics.ece([[0.6, 0.4]] * 4, [0, 0, 1, 1], 2, equal_mass=True) == pytest.approx(0.1)
    assert metrics.smooth_ece([[1.0, 0.0]], [1]) == pytest.approx(1)
    assert metrics.top_k_accuracy([[0.25] * 4] * 2, [1, 2], k=2) == 0.5

    assert metrics.uncertainty([[[1, 0]], [[0, 1]]])["epistemic"] == pytest.approx(math.log(2))
    same = metrics.uncertainty([[[0.5, 0.5]]] * 2)
    assert (same["epistemic"], same["aleatoric"]) == (0, pytest.approx(math.log(2)))
    kinds = ("top-probability", "entropy", "energy", "top-logit")
    scores = [metrics.anomaly_score([[math.log(3), 0]], kind).item() for kind in kinds]
    assert scores == pytest.approx([0.25, 0.562335, -math.log(4), -math.log(3)], abs=1e-6)

    assert metrics.conformal_threshold(range(1, 10), 1 - 0.9) == 9
    assert metrics.conformal_threshold(range(1, 9), 0.1) == math.inf
    assert metrics.conformal_threshold(range(1, 20), 0.25) == 15

    errors = {"fog": [0.1, 0.3], "snow": [0.3, 0.3]}
    assert metrics.mce(errors, {"fog": [0.4, 0.4], "snow": [0.2, 0.4]}) == pytest.approx(0.75)


def test_the_worst_group_has_scipys_exact_interval():
    worst = metrics.worst_group([1] * 9 + [1, 0, 0, 1, 0], [2] * 9 + [7] * 5)
    interval = stats.binomtest(2, 5).proportion_ci()
    expected = {"group": 7, "n": 5, "accuracy": 0.4, "low": interval.low, "high": interval.high}
    assert worst == pytest.approx(expected)


def test_59_right_answers_prove_5_percent_and_58_do_not():
    assert error_threshold(range(59), [1] * 59, 0.05) == -math.inf
    assert error_threshold(range(58), [1] * 58, 0.05) is None


@pytest.mark.parametrize(
    "call",
    [
        lambda: metrics.brier([[2.0, -1.0]], [0]),
        lambda: metrics.smooth_ece([[0.5, 0.5]], [2]),
        lambda: metrics.aupr([], [1.0]),
        lambda: metrics.aurc([math.nan], [1]),
        lambda: metrics.aurc([0.5], [2]),
        lambda: metrics.uncertainty([[[3.0, 1.0]]]),
        lambda: metrics.anomaly_score([[1.0, 2.0]], "energie"),
        lambda: metrics.conformal_threshold([1.0], 10),
        lambda: metrics.top_k_accuracy([[0.5, 0.5]], [0], k=0),
        lambda: metrics.mce({"fog": [0.5]}),
        lambda: metrics.mce({"fog": [50]}, {"fog": [80]}),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(InputError):
        call()
