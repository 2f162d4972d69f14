"""Guarantees by class, and what the counts of the classes give away."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.metrics import balanced_accuracy_score

from shiftproof import InputError
from shiftproof.data.imbalance import describe_imbalance
from shiftproof.evaluation.alarms import alarms
from shiftproof.evaluation.class_counts import ClassCounts
from shiftproof.evaluation.scoring import score_labelled
from shiftproof.evaluation.thresholds import Target, fit_thresholds
from shiftproof.metrics.selective import class_error_threshold

PROMISES = runpy.run_path(str(Path(__file__).parents[2] / "scripts/promises.py"))
CLASSES = ("ok", "defect", "other")


def among_the_rare(images, splits, **target):
    population = PROMISES["with_a_rare_class"](10_000, share=0.1)
    return PROMISES["deliver"](population, images, Target(**target), splits, among=1)


def test_only_by_class_do_the_coverages_hold_for_a_rare_class():
    together = among_the_rare(300, 30, coverage=0.8, by_class=False)
    assert max(together["coverage"], together["set_coverage"]) < 0.7
    found = among_the_rare(300, 200, coverage=0.8, by_class=True)
    assert 0.79 < found["coverage"] < 0.85
    assert 0.89 < found["set_coverage"] < 0.93


def test_by_default_the_sets_hold_a_rare_class_and_even_classes_share_a_threshold():
    assert 0.89 < among_the_rare(300, 200)["set_coverage"] < 0.93
    labels, rows = torch.arange(90) % 3, torch.randn(90, 3).log_softmax(dim=1)
    assert fit_thresholds(rows, torch.rand(90), labels, Target(), "knn")[0].by_class == ()
    found, _ = fit_thresholds(rows, torch.rand(90), labels * 0, Target(coverage=0.8), "knn")
    assert (found.by_class, found.class_candidates[1:]) == (("set_coverage",), (0, 0))


@pytest.mark.slow
def test_only_by_class_does_the_error_bound_hold_for_a_rare_class():
    assert among_the_rare(1000, 30, max_error=0.15)["exceeded"] > 0.9
    assert among_the_rare(1000, 100, max_error=0.15, by_class=True)["exceeded"] <= 0.05
    found = among_the_rare(1000, 100, max_error=0.35, by_class=True)
    assert found["promised"] > 0.8
    assert found["exceeded"] <= 0.05


def test_each_class_has_its_own_quantile_and_one_of_few_images_is_always_a_candidate():
    labels = torch.tensor([0] * 19 + [1] * 9 + [2] * 8)
    of_truth = torch.cat([torch.linspace(0.5, 0.95, 19), torch.linspace(0.1, 0.5, 17)])
    rows = ((1 - of_truth) / 2)[:, None].repeat(1, 3).scatter(1, labels[:, None], of_truth[:, None])
    found, _ = fit_thresholds(rows.log(), torch.rand(36), labels, Target(by_class=True), "knn")
    assert found.class_candidates == pytest.approx((0.525, 0.1, 0))  # The 2nd of 19; the 1st of 9.
    assert found.by_class == ("set_coverage",)
    said = found.assess(torch.tensor([[0.52, 0.47, 0.01], [0.9, 0.09, 0.01]]).log(), torch.zeros(2))
    assert said.candidates.tolist() == [[False, True, True], [True, False, True]]


@pytest.mark.parametrize(("rare", "expected"), [(59, -np.inf), (58, None), (0, None)])
def test_the_error_bound_takes_59_right_answers_of_every_class(rare, expected):
    labels = torch.tensor([0] * 500 + [1] * rare)  # 0.95 ** 59 is the first power below 0.05.
    confidence, correct = torch.rand(len(labels)), torch.ones(len(labels), dtype=torch.bool)
    assert class_error_threshold(confidence, correct, labels, 2, 0.05, 0.05) == expected


def test_by_class_is_yes_or_no():
    with pytest.raises(InputError, match="True or False"):
        Target(by_class="no")


@pytest.mark.parametrize("seed", range(5))
def test_the_counts_agree_with_scikit_learn_and_with_the_stored_metrics(seed):
    rng = np.random.default_rng(seed)
    labels, guesses = rng.choice(3, 200, p=[0.8, 0.1, 0.1]), rng.choice(2, 200)
    counts = ClassCounts.of(CLASSES, guesses, labels)
    assert counts.balanced_accuracy == pytest.approx(balanced_accuracy_score(labels, guesses))
    logits, truth = torch.eye(3)[guesses][None], torch.from_numpy(labels)
    halves = [score_labelled(logits[:, i::2], 1, truth[i::2]).metrics for i in range(2)]
    assert ClassCounts.read(CLASSES, halves) == counts
    assert alarms(counts, "images")[0].startswith("The model never predicts 'other': ")


@pytest.mark.parametrize(
    ("labelled", "right", "expected"),
    [
        ([250, 5], [250, 0], True),
        ([250, 5], [200, 4], False),
        ([200, 4], [198, 1], False),
        ([5, 5], [4, 3], False),
        ([250] * 10, [30] * 10, True),
        ([250] * 10, [50] * 10, False),
        ([25] * 100, [1] * 100, False),
        ([40, 0], [10, 0], False),
    ],
)
def test_chance_is_judged_by_balanced_accuracy(labelled, right, expected):
    labels = np.repeat(range(len(right)), labelled)
    is_wrong = np.concatenate([np.arange(n) >= r for n, r in zip(labelled, right, strict=True)])
    guesses = (labels + is_wrong) % len(right)
    assert ClassCounts.of(range(len(right)), guesses, labels).is_at_chance == expected


def test_guessing_is_nearly_always_noticed():
    rng, labels = np.random.default_rng(0), np.arange(150) % 3
    guessing = [ClassCounts.of(CLASSES, rng.choice(3, 150), labels) for _ in range(300)]
    assert np.mean([own.is_at_chance for own in guessing]) > 0.97


def test_imbalance_is_named_with_the_majoritys_share():
    assert describe_imbalance({"ok": 2500, "defect": 50, "absent": 0}, "images") == (
        "The classes are imbalanced: 'ok' has 98.0% of the 2,550 images, and 'defect' only 50."
    )
    assert describe_imbalance({"a": 300, "b": 100}, "images") is None
    assert describe_imbalance({"a": 5, "b": 1}, "images") is None


def test_a_good_accuracy_does_not_hide_that_half_of_the_defects_pass():
    counts = ClassCounts(("good", "defective"), [40, 10], [38, 5], [43, 7])
    assert alarms(counts, "tiles") == [
        "The model misses tiles of rare classes: 5 of 10 (50%) for 'defective'.",
        "The classes are imbalanced: 'good' has 80.0% of the 50 tiles, and 'defective' only 10. "
        "The model is right on 86.0% of the tiles, and always answering 'good' on 80.0%. Its "
        "balanced accuracy, the mean over the classes, is 72.5%.",
    ]


def test_few_labels_are_uneven_by_luck_unless_the_training_data_agrees():
    counts = ClassCounts(("good", "defective"), [7, 3], [7, 2], [8, 2])
    assert alarms(counts, "tiles") == []
    misses, uneven = alarms(counts, "tiles", training=[900, 100])
    assert "1 of 3 (33%)" in misses
    assert "90.0% of the 1,000 training images" in uneven
