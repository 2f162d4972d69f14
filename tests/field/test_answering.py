"""When the model answers, and what it answers."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from field_toys import Blobs, answers_of, assess

from shiftproof.evaluation.thresholds import Target
from shiftproof.field.results.catching import decision_figures
from shiftproof.field.solving.decision import Aims
from shiftproof.field.solving.solution import solve


def answered(blobs, count=0, aims=None, **options):
    features, labels = blobs.draw(400, shifted=True)
    problem = blobs.problem(features, **options)
    solution = solve(problem, answers_of(labels, count), aims or Aims())
    return solution, assess(problem, solution, blobs.draw(2000, shifted=True)[0])


@pytest.mark.parametrize(("count", "ground"), [(0, None), (9, None), (10, "labels")])
def test_a_shifted_field_gets_no_answer_until_ten_random_labels(count, ground):
    solution, said = answered(Blobs(noise=0.3), count)
    assert solution.ground == ground
    assert said.abstain.double().mean() == (pytest.approx(0.05, abs=0.04) if ground else 1)


def test_apt_class_names_or_a_field_like_the_training_images_need_no_label():
    blobs = Blobs(noise=0.1)
    apt = F.normalize(blobs.means - blobs.means.mean(dim=0))[:, :12] * 100
    assert answered(blobs, texts=[apt, None])[0].ground == "class names"
    assert answered(blobs, texts=[apt.roll(1, 0), None])[0].ground is None
    solution, said = answered(Blobs(noise=0.3, shift=0), images=300)
    assert (solution.ground, bool(said.abstain.double().mean() < 0.1)) == ("no shift", True)


def test_no_answer_has_a_confidence_under_a_half_unless_a_coverage_is_asked_for():
    said = answered(Blobs(classes=8, noise=1.6), 60)[1]
    assert said.confidence[~said.abstain].min() >= 0.5 > said.confidence.quantile(0.2)
    assert (
        answered(Blobs(classes=8, noise=1.6), 60, Aims(Target(coverage=0.8)))[1].abstain.sum() < 500
    )


@pytest.mark.parametrize("count", [0, 20])
def test_coverage_holds_on_new_images(count):
    said = [answered(Blobs(seed), count, Aims(Target(coverage=0.8)))[1] for seed in range(12)]
    assert np.mean([x.abstain.double().mean() for x in said]) == pytest.approx(0.2, abs=0.025)


def test_images_of_another_field_are_refused():
    blobs = Blobs()
    features, labels = blobs.draw(400, shifted=True)
    solution = solve(problem := blobs.problem(features), answers_of(labels, 30), Aims())
    assert assess(problem, solution, Blobs(1, shift=2).draw(200, shifted=True)[0]).anomalous.all()


def with_defects(seed, aims, count=150):
    """A tenth are of class 0, and hard to tell."""
    blobs, mix = Blobs(seed, classes=2, noise=1.4, shift=0.3), [1.0, 9.0]
    (features, labels), (new, truth) = blobs.draw(300, True, mix), blobs.draw(3000, True, mix)
    problem, answers = blobs.problem(features, images=300, mix=mix), answers_of(labels, count)
    solution = solve(problem, answers, aims)
    found = decision_figures(aims, "ab", solution.said.log_probabilities, labels, answers.random)
    return assess(problem, solution, new), truth, found


def test_a_rare_class_is_in_its_own_prediction_sets():
    found = (with_defects(seed, Aims()) for seed in range(10))
    assert (
        np.mean([said.candidates[truth == 0, 0].double().mean() for said, truth, _ in found]) > 0.87
    )


def test_a_cost_comes_near_the_best_threshold_in_hindsight():
    def costs(seed, aims):
        said, truth, _ = with_defects(seed, aims)
        lead = said.log_probabilities[:, 0] - said.log_probabilities[:, 1]
        wrong = (lead > torch.linspace(-5, 5, 101)[:, None]) != (truth == 0)
        each = (wrong * (1 + 19 * (truth == 0))).double().mean(dim=1)
        return each[50], each.min()

    ours, best = np.mean([costs(seed, Aims(costs={0: 20})) for seed in range(12)], axis=0)
    assert ours < 1.15 * best < np.mean([costs(seed, Aims())[0] for seed in range(12)])
    found = with_defects(0, Aims(costs={0: 20}))[2]
    (row,) = found["classes"]
    misses, alarms = (
        row["misses"]["rate"] * row["images"],
        row["false_alarms"]["rate"] * row["others"],
    )
    assert found["cost"] == pytest.approx((20 * misses + alarms) / 150)
    assert (found["always"], found["always_cost"]) == ("a", pytest.approx(row["others"] / 150))


@pytest.mark.parametrize(("count", "is_shown"), [(30, False), (200, True)])
def test_a_recall_is_met_on_average_and_called_so_only_with_enough_labels(count, is_shown):
    found = [with_defects(seed, Aims(recalls={0: 0.9}), count) for seed in range(15)]
    recalls = [
        (said.log_probabilities[truth == 0].argmax(1) == 0).double().mean()
        for said, truth, _ in found
    ]
    assert 0.88 <= torch.stack(recalls).mean() < 0.97
    assert {each["classes"][0]["holds_on_average"] for *_, each in found} == {is_shown}
