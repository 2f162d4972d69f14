"""The figure in the field, and abstention there."""

import pytest
import torch
from field_toys import Blobs, accuracy, assess
from scipy.stats import binomtest

from shiftproof import InputWarning
from shiftproof.evaluation.thresholds import Target
from shiftproof.field.labelling.answers import CANT_TELL_CODE, JUNK, UNLABELLED, Answers
from shiftproof.field.members.planning import Plan, Workload
from shiftproof.field.results import rates
from shiftproof.field.solving.solution import solve
from shiftproof.metrics.intervals import exact_interval


def answers(given, groups=None):
    codes, rows = torch.full((100,), UNLABELLED), torch.arange(100)
    codes[list(given)] = torch.tensor(list(given.values()))
    groups = rows if groups is None else groups
    return Answers.of(codes, groups, groups)


@pytest.mark.parametrize(("right", "count"), [(0, 7), (18, 20), (50, 50)])
def test_the_interval_is_scipys_exact_one(right, count):
    assert exact_interval(right, count) == pytest.approx(
        tuple(binomtest(right, count).proportion_ci())
    )


def test_labels_that_are_noise_are_measured_at_chance():
    """Any leak from a label into its own answer would show as skill."""
    blobs, right = Blobs(widths=(40, 40)), []
    for _ in range(3):
        features, labels = blobs.draw(70, shifted=True)[0], blobs.draw(70)[1]
        said = solve(blobs.problem(features, labels, 60), Target()).said
        right.append(accuracy(said.log_probabilities[:60], labels[:60]))
    assert sum(right) / 3 < 0.43


@pytest.mark.parametrize("is_far", [False, True])
def test_an_answer_to_junk_is_wrong_and_its_refusal_counts(is_far):
    """Every other labelled image is of no class, and lies among the classes or far from them."""
    blobs = Blobs(noise=0.1)
    features, labels = blobs.draw(200, shifted=True)
    labels[:100:2] = JUNK
    features[:100:2] *= -1 if is_far else 1
    problem = blobs.problem(features, labels, 100)
    solution = solve(problem, Target(max_error=0.2))
    found = rates.field_metrics(solution.said, problem.answers, "abc", 1)
    assert ("max_error" in solution.thresholds.promises) == is_far
    assert found["accuracy"] == 1
    assert found["abstention"]["error"] == pytest.approx(0 if is_far else 0.5, abs=0.05)
    assert found["risk_by_coverage"][0]["error"] == pytest.approx(0 if is_far else 0.5, abs=0.05)
    assert found["abstention"]["rate"] == pytest.approx(0.27 if is_far else 0.05, abs=0.04)


@pytest.mark.slow
def test_the_interval_and_the_guarantee_hold_on_new_images():
    held, exceeded = [], []
    for seed in range(60):
        blobs = Blobs(seed)
        (features, labels), (new, truth) = blobs.draw(150, True), blobs.draw(3000, True)
        problem = blobs.problem(features, labels, 90)
        solution = solve(problem, Target(max_error=0.2))
        found = rates.field_metrics(solution.said, problem.answers, "abc", rates.CROSS_VALIDATED)
        said = assess(problem, solution, new)
        held.append(found["low"] <= accuracy(said.log_probabilities, truth) <= found["high"])
        if "max_error" in solution.thresholds.promises:
            exceeded.append(
                accuracy(said.log_probabilities[~said.abstain], truth[~said.abstain]) < 0.8
            )
    assert sum(held) >= 55
    assert len(exceeded) > 30
    assert sum(exceeded) <= 3


def test_the_labels_of_a_guarantee_have_no_part_in_the_head():
    blobs = Blobs(noise=0.2)
    features, labels = blobs.draw(100, shifted=True)
    changed, heads = labels.clone(), []
    changed[59] = (labels[59] + 1) % 3
    for own in (labels, changed):
        solution = solve(Blobs(noise=0.2).problem(features, own, 60), Target(max_error=0.2))
        assert (solution.set_aside, solution.thresholds.promises["max_error"]) == (40, 0.2)
        heads.append(solution.head.weight)
    assert torch.equal(*heads)


def test_too_few_labels_promise_nothing_and_the_number_that_is_asked_for_is_enough():
    blobs = Blobs(noise=0.2)
    features, labels = blobs.draw(200, shifted=True)
    few = solve(blobs.problem(features, labels, 20), Target(max_error=0.05))
    assert "max_error" not in few.thresholds.promises
    more = int(few.unmet.split()[-3])
    enough = solve(blobs.problem(features, labels, 20 + more), Target(max_error=0.05))
    assert enough.thresholds.promises["max_error"] == 0.05


@pytest.mark.parametrize("count", [0, 30])
def test_coverage_holds_in_the_field_and_other_images_are_refused(count):
    blobs = Blobs()
    problem = blobs.problem(*blobs.draw(400, shifted=True), count)
    solution = solve(problem, Target(coverage=0.8))
    said = assess(problem, solution, blobs.draw(2000, shifted=True)[0])
    assert said.abstain.double().mean() == pytest.approx(0.2, abs=0.05)
    assert said.anomalous.double().mean() < 0.06
    assert assess(problem, solution, Blobs(1, shift=2).draw(200, shifted=True)[0]).anomalous.all()


def test_labels_far_down_the_list_train_but_do_not_measure():
    found = answers(dict.fromkeys([*range(12), 70, 90], 1))
    assert (found.random.tolist(), found.informed.tolist()) == ([*range(12)], [70, 90])
    with pytest.warns(InputWarning, match="2 labels further down"):
        found.warn_of_bias()


def test_scattered_labels_measure_with_a_warning():
    found = answers(dict.fromkeys(range(5, 100, 9), 1))
    assert (len(found.random), found.in_order) == (11, False)
    with pytest.warns(InputWarning, match="picked at random"):
        found.warn_of_bias()


def test_gaps_junk_doubt_and_copies_are_each_counted_for_what_they_are():
    groups = torch.arange(100)
    groups[99], groups[98] = 0, 5
    found = answers({0: 1, 1: JUNK, 2: CANT_TELL_CODE, 4: 0, 98: 2, 99: 1}, groups)
    assert (found.random.tolist(), found.junk.tolist(), found.skipped) == ([0, 4, 98], [1], 1)
    assert len(found.distinct) == 97


def test_the_budget_thins_the_images_but_keeps_enough():
    work = Workload(training=5000, field=800, classes=4, budget=10)
    assert work.plan(["a"], 0.05, []) == Plan(["a"], notes=[])
    thinned = work.plan(["a"], 0.5, [])  # 510 s for the backbones
    assert (thinned.training_images, thinned.field_images) == (680, 340)
    assert "680 of the 5,000 training images" in thinned.notes[0]
    assert "--budget 57 " in thinned.notes[0]
    over = work.plan(["a"], 5, [])
    assert (over.training_images, over.field_images) == (200, 100)
    assert "over the budget" in over.notes[0]
