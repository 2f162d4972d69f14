"""Which labels measure, and that figures and guarantees hold on new images."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from field_toys import Blobs, accuracy, answers_of, assess
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from shiftproof.evaluation.thresholds import Target
from shiftproof.field.labelling.answers import CANT_TELL_CODE, JUNK, followed, in_turns
from shiftproof.field.results import rates
from shiftproof.field.solving import guarantee
from shiftproof.field.solving.decision import Aims
from shiftproof.field.solving.solution import proven, solve

ONES = torch.ones(400, dtype=torch.int64)
AT_MOST_A_FIFTH = Aims(Target(max_error=0.2))


def figures(problem, answers, aims=None):
    solution = solve(problem, answers, aims or Aims())
    return solution, rates.figures(answers, solution.said, "abc", problem.sample)


def test_labels_far_down_the_list_train_but_do_not_measure():
    found = answers_of(ONES, [*range(12), 70, 90])
    assert (found.random.rows.tolist(), int((found.codes >= 0).sum())) == ([*range(12)], 14)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("share", [0.1, 0.2, 0.45])
def test_labels_that_were_picked_from_the_whole_list_measure_nothing(seed, share):
    """As for the surest images, the right ones, or those of a field that has since grown."""
    picked = np.random.default_rng(seed).random(400) < share
    assert followed(picked, np.zeros(400, bool)) < 10


def test_a_chosen_row_fills_its_place_in_the_draw_but_does_not_extend_it():
    found = answers_of(ONES, [*range(22), 50], chosen=[5, 21, 50])
    assert found.random.rows.tolist() == [*range(21)]


def test_gaps_and_doubt_widen_the_interval_and_junk_is_no_class():
    labels = ONES.clone()
    labels[[1, 2]] = torch.tensor([JUNK, CANT_TELL_CODE])
    found = replace(answers_of(labels, [0, 1, 2, *range(4, 23)]), worth=1)
    assert (len(found.random), len(found.drawn), found.random.unknown) == (20, 21, 2)
    assert found.random.rate(ONES.bool()) == pytest.approx(
        (1, binomtest(20, 22).proportion_ci().low, 1)
    )


@given(st.lists(st.integers(0, 5), min_size=1, max_size=30))
def test_every_unit_is_drawn_once_before_any_twice(units):
    order = in_turns(np.array(units)).tolist()
    assert sorted(order) == [*range(len(units))]
    assert [units[at] for at in order[: len(set(units))]] == list(dict.fromkeys(units))


@pytest.mark.parametrize("row", [0, 17, 39])
def test_no_label_has_a_part_in_its_own_answer(row):
    blobs = Blobs(widths=(40, 40), noise=2)
    features, labels = blobs.draw(70, shifted=True)
    problem, changed = blobs.problem(features), labels.clone()
    changed[row] = (labels[row] + 1) % 3
    ours, theirs = (solve(problem, answers_of(x, 40), Aims()).plain for x in (labels, changed))
    # The temperature is common to all.
    torch.testing.assert_close(F.normalize(ours)[row], F.normalize(theirs)[row])
    assert not torch.allclose(F.normalize(ours)[row + 1], F.normalize(theirs)[row + 1], atol=1e-3)


def test_the_frames_of_a_clip_count_as_one_and_do_not_teach_each_other():
    blobs = Blobs(widths=(40, 40))
    units, clips = torch.arange(90) % 9, blobs.draw(9, shifted=True)[0]
    features, labels = clips[units] + 0.001 * torch.randn(90, 80), blobs.draw(9)[1][units]
    solution, found = figures(blobs.problem(features, units=units), answers_of(labels, 90, units))
    assert (found["measured"], found["units"], solution.thresholds.images) == (90, 9, 9)
    assert found["accuracy"] < 0.7
    assert found["high"] - found["low"] > 0.55


@pytest.mark.parametrize("is_far", [False, True])
def test_an_answer_to_junk_is_wrong_and_its_refusal_counts(is_far):
    """Every other labelled image is of no class, and lies among the classes or far from them."""
    blobs = Blobs(noise=0.1)
    features, labels = blobs.draw(200, shifted=True)
    labels[:100:2] = JUNK
    features[:100:2] *= -1 if is_far else 1
    found = figures(blobs.problem(features), answers_of(labels, 100))[1]
    assert found["accuracy"] == 1
    assert found["abstention"]["error"] == pytest.approx(0 if is_far else 0.5, abs=0.05)
    assert found["risk_by_coverage"][0]["error"] == pytest.approx(0 if is_far else 0.5, abs=0.05)
    assert found["abstention"]["rate"] == pytest.approx(0.27 if is_far else 0.05, abs=0.04)


@pytest.mark.slow
def test_the_interval_holds_on_new_images():
    held = []
    for seed in range(100):
        blobs = Blobs(seed, noise=1.3)
        (features, labels), (new, truth) = blobs.draw(150, True), blobs.draw(3000, True)
        solution, found = figures(problem := blobs.problem(features), answers_of(labels, 50))
        reached = accuracy(assess(problem, solution, new).log_probabilities, truth)
        held.append(found["low"] <= reached <= found["high"])
    assert sum(held) >= 95


@pytest.mark.slow
def test_the_guarantee_holds_for_one_who_tries_again_after_every_ten_labels():
    errors = []
    for seed in range(60):
        blobs = Blobs(seed, noise=0.6 + seed / 60)
        (features, labels), (new, truth) = blobs.draw(150, True), blobs.draw(3000, True)
        problem = blobs.problem(features)
        tries = (
            proven(problem, answers_of(labels, x), AT_MOST_A_FIFTH) for x in range(20, 151, 10)
        )
        if solution := next(filter(None, tries), None):
            said = assess(problem, solution, new)
            errors.append(1 - accuracy(said.log_probabilities[~said.abstain], truth[~said.abstain]))
    assert len(errors) > 10
    assert sum(error > 0.2 for error in errors) <= 3


def test_all_the_checkpoints_together_risk_five_percent():
    found = list(islice(guarantee.checkpoints(0.2), 400))
    assert sum(each.delta for each in found) == pytest.approx(0.05 * 400 / 401)
    assert all(0.8**each.held < each.delta for each in found)


def test_the_tested_labels_and_later_ones_have_no_part_in_the_head():
    features, labels = Blobs(noise=0.2).draw(100, shifted=True)
    changed, heads = labels.clone(), []
    changed[59] = (labels[59] + 1) % 3
    for own, count in ((labels, 65), (changed, 65), (labels, 90)):
        solution = solve(
            Blobs(noise=0.2).problem(features), answers_of(own, count), AT_MOST_A_FIFTH
        )
        assert (solution.set_aside, solution.trained_on) == (43, 22)
        assert solution.thresholds.promises["max_error"] == 0.2
        heads.append(solution.head.weight)
    assert torch.equal(heads[0], heads[1])
    assert torch.equal(heads[0], heads[2])


def test_mistakes_that_are_left_blank_prove_no_guarantee():
    blobs = Blobs(noise=0.1)
    features, labels = blobs.draw(200, shifted=True)
    problem, three_of_four = blobs.problem(features), [x for x in range(200) if x % 4 != 1]
    assert solve(problem, answers_of(labels, 200), AT_MOST_A_FIFTH).unmet is None
    assert solve(problem, answers_of(labels, three_of_four), AT_MOST_A_FIFTH).unmet


def test_too_few_labels_promise_nothing_and_the_number_that_is_asked_for_is_enough():
    blobs, aims = Blobs(noise=0.2), Aims(Target(max_error=0.05))
    features, labels = blobs.draw(300, shifted=True)
    few = solve(problem := blobs.problem(features), answers_of(labels, 20), aims)
    assert "max_error" not in few.thresholds.promises
    enough = solve(problem, answers_of(labels, 20 + int(few.unmet.split()[-3])), aims)
    assert enough.thresholds.promises["max_error"] == 0.05
