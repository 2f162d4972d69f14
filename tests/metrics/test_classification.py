import numpy as np
import pytest
from sklearn import metrics as reference

from shiftproof.metrics import accuracy
from shiftproof.metrics.classification import balanced_accuracy, confusion_matrix


@pytest.mark.parametrize("seed", range(3))
def test_figures_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.ones(4), size=200)
    labels = rng.choice(4, size=200, p=[0.6, 0.2, 0.1, 0.1])
    predicted = probabilities.argmax(axis=1)
    assert accuracy(probabilities, labels) == reference.accuracy_score(labels, predicted)
    assert balanced_accuracy(predicted, labels) == pytest.approx(
        reference.balanced_accuracy_score(labels, predicted)
    )
    np.testing.assert_array_equal(
        confusion_matrix(predicted, labels, 5).to_dense(),
        reference.confusion_matrix(labels, predicted, labels=range(5)),
    )


def test_an_absent_class_is_left_out_of_the_balanced_mean():
    assert balanced_accuracy([0, 0, 1, 2], [0, 0, 0, 2]) == pytest.approx((2 / 3 + 1) / 2)


def test_a_tie_goes_to_the_first_class():
    assert accuracy([[0.5, 0.5]], [0]) == 1
