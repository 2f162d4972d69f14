import math

import numpy as np
import pytest
import torch

from shiftproof.core.errors import InputError
from shiftproof.metrics import accuracy, auroc, ece, fpr95, nll
from shiftproof.metrics.classification import confusion_matrix

ROWS = [[0.75, 0.25], [0.375, 0.625]]


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        np.array(ROWS, dtype=np.float16),
        np.array(ROWS[::-1])[::-1],
        np.broadcast_to(ROWS, (2, 2)),
        torch.tensor(ROWS, requires_grad=True),
        torch.tensor(ROWS, dtype=torch.bfloat16),
    ],
)
def test_every_container_gives_the_same_python_float(rows):
    value = ece(rows, np.array([0, 0], dtype=np.uint16))
    assert type(value) is float
    assert value == (0.25 + 0.625) / 2


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("classes", [2, 1000, 20_000])
@pytest.mark.parametrize("spread", [0, 3])
def test_half_precision_softmax_is_accepted(dtype, classes, spread):
    logits = spread * torch.randn(20, classes, generator=torch.Generator().manual_seed(0))
    labels = logits.argmax(dim=1)
    for metric, rows in [(ece, logits.softmax(dim=1)), (nll, logits.log_softmax(dim=1))]:
        assert metric(rows.to(dtype), labels) == pytest.approx(metric(rows, labels), rel=0.02)


@pytest.mark.parametrize("metric", [accuracy, ece])
@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        ([], [], "empty"),
        ([[math.nan, 1]], [0], "NaN or infinity"),
        ([[math.inf, 0]], [0], "NaN or infinity"),
        ([[2.0, -1.0]], [0], "softmax"),
        ([[0.9, 0.8]], [0], "softmax"),
        ([0.5, 0.5], [0], r"\(images, classes\)"),
        ([[0.5, 0.5], [1.0]], [0, 0], "not an array of numbers"),
        (ROWS, ["cat", "dog"], "not an array of numbers"),
        (ROWS, [0, 2], "2 is not a class"),
        (ROWS, [0, -1], "-1 is not a class"),
        (ROWS, [0, 0.5], "0.5 is not a class"),
        (ROWS, [0], "1 values for 2 images"),
        (ROWS, [[0], [1]], r"\(images,\)"),
    ],
)
def test_bad_predictions_are_refused(metric, rows, labels, message):
    with pytest.raises(InputError, match=message):
        metric(rows, labels)


@pytest.mark.parametrize("rows", [ROWS, [[3.0, -1.0], [-2.0, -2.0]]])
def test_nll_refuses_probabilities_and_logits(rows):
    with pytest.raises(InputError, match="log_softmax"):
        nll(rows, [0, 1])


@pytest.mark.parametrize("metric", [auroc, fpr95])
@pytest.mark.parametrize("scores", [[], [math.nan], [-math.inf], [[1.0]], [1j]])
def test_bad_scores_are_refused(metric, scores):
    with pytest.raises(InputError, match="normal:"):
        metric(scores, [1.0])
    with pytest.raises(InputError, match="anomalous:"):
        metric([1.0], scores)


@pytest.mark.parametrize("bins", [0, -1, 2.5])
def test_bad_bins_are_refused(bins):
    with pytest.raises(InputError, match="bins"):
        ece(ROWS, [0, 1], bins)


def test_confusion_matrix_refuses_a_prediction_out_of_range():
    with pytest.raises(InputError, match="predicted: 2 is not a class"):
        confusion_matrix([2], [0], 2)
