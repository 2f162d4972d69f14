import numpy as np
import pytest
from scipy import stats

from shiftproof.verdict import accuracy_interval


@pytest.mark.parametrize("right", [0, 7, 20])
def test_one_run_gets_the_exact_interval(right):
    exact = stats.binomtest(right, 20).proportion_ci(method="exact")
    found = accuracy_interval(1.0 * (np.arange(20) < right)[None], np.arange(20))
    assert found == pytest.approx((right / 20, *exact))


def test_copies_add_no_certainty():
    correct, units = 1.0 * (np.arange(20) < 7)[None], np.arange(20)
    assert accuracy_interval(correct.repeat(3, axis=1), units.repeat(3)) == pytest.approx(
        accuracy_interval(correct, units)
    )


def test_the_interval_holds_when_seeds_differ():
    draws, held = np.random.default_rng(0), 0
    for _ in range(400):
        skills = 0.7 + 0.08 * draws.standard_normal((3, 1))
        _, low, high = accuracy_interval(1.0 * (draws.random(300) < skills), np.arange(300))
        held += low <= 0.7 <= high
    assert held >= 0.93 * 400
