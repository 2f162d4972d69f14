"""The head, against scikit-learn, refitting, and planted shifts."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from field_toys import Blobs, accuracy, answers_of, assess
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct
from sklearn.linear_model import Ridge

from shiftproof import InputError
from shiftproof.field.head import stack
from shiftproof.field.head.linear import Labelled
from shiftproof.field.head.specialists import Specialist
from shiftproof.field.head.views import Kernel
from shiftproof.field.solving import shipping
from shiftproof.field.solving.decision import Aims
from shiftproof.field.solving.solution import solve
from shiftproof.field.solving.teaching import worth_teaching

CLOSE = {"atol": 2e-3, "rtol": 0}


def first(count, labels):
    return Labelled(torch.arange(count), labels[:count], torch.arange(count))


def reached(problem, labelled, new, truth):
    columns = problem.knowledge.training.columns(problem.members)
    return accuracy(problem.head.fit(labelled).linear()(new[:, columns]), truth)


def test_the_regression_is_scikit_learns_with_balanced_classes():
    blobs = Blobs()
    features, labels = blobs.draw(90, mix=[6.0, 2.0, 1.0])
    training, weights = blobs.training(features, labels), 30 / labels.bincount()[labels]
    theirs = Ridge(alpha=1).fit(features * training.scale, F.one_hot(labels), weights)
    torch.testing.assert_close(training.close.weight, torch.tensor(theirs.coef_.T).float(), **CLOSE)


def test_leaving_out_a_pair_of_copies_equals_refitting_without_them():
    blobs = Blobs()
    features, labels = blobs.draw(60)
    training, together = blobs.training(features, labels), torch.eye(60, dtype=torch.bool)
    together[:2, :2] = True
    points, weights = features * training.scale, 20 / labels.bincount()[labels]
    theirs = Ridge(alpha=10).fit(points[2:], F.one_hot(labels[2:]), weights[2:]).predict(points[:2])
    ours = training.left_out(features, labels, together)[:2] - 1 / 3
    gains = ours / (torch.tensor(theirs) - 1 / 3)
    torch.testing.assert_close(gains, gains.mean().expand(2, 3), rtol=2e-3, atol=0)


def test_a_specialists_regression_points_as_scikit_learns_does():
    features, labels = Blobs(widths=(100,)).draw(40, mix=[3.0, 2.0, 1.0])
    ours = Specialist.regression(features, labels, torch.arange(40), 3)
    weights = 40 / 3 / labels.bincount()[labels]
    spread = ((features - ours.centre).square().sum(dim=1) * weights).mean().item()
    theirs = torch.tensor(Ridge(3 * spread).fit(features, F.one_hot(labels), weights).coef_.T)
    assert F.cosine_similarity(ours.head.weight.flatten(), theirs.flatten(), 0) > 0.9999


def test_the_gaussian_process_and_its_left_out_units_are_scikit_learns():
    features, labels = Blobs().draw(30)
    rows, targets, centre = torch.arange(30), F.one_hot(labels).float(), features.mean(dim=0)
    kernel = Kernel(features, rows, centre, torch.full((20,), 2.0), clustering=0, offset=0.25)
    inverse, points = kernel.inverse(rows, 0.3), 2 * (features - centre)
    theirs = GaussianProcessRegressor(DotProduct(0.5), alpha=0.3, optimizer=None)
    expected = torch.tensor(theirs.fit(points, targets).predict(points)).float()
    torch.testing.assert_close(kernel.head(rows, inverse @ targets)(features), expected, **CLOSE)
    left_out = targets - stack._without_its_unit(inverse, rows // 3, inverse @ targets)
    expected = torch.tensor(theirs.fit(points[3:], targets[3:]).predict(points[:3])).float()
    torch.testing.assert_close(left_out[:3], expected, **CLOSE)


def test_class_names_count_as_far_as_they_tell_the_classes_apart():
    blobs = Blobs(noise=0.1)
    features, labels = blobs.draw(90)
    apt = F.normalize(blobs.means - blobs.means.mean(dim=0))[:, :12] * 100
    trust = [blobs.training(features, labels, [own, None]).trust for own in (apt, apt.roll(1, 0))]
    assert trust == [(pytest.approx(1), None), (0, None)]


@pytest.mark.parametrize("count", [0, 3, 25])
@pytest.mark.parametrize("options", [{}, {"same_mix": True}, {"members": (1,)}])
def test_the_saved_head_gives_a_new_image_the_logits_of_the_fit(count, options):
    blobs = Blobs()
    features, labels = blobs.draw(60, shifted=True)
    problem = replace(blobs.problem(features, **options), sample=torch.arange(50))
    fit = problem.head.fit(first(count, labels))
    torch.testing.assert_close(fit.linear()(problem.pooled_features)[50:], fit.logits[50:], **CLOSE)


@pytest.mark.parametrize("seed", range(4))
def test_another_class_mix_alone_does_not_move_the_default_head(seed):
    blobs = Blobs(seed, noise=1.2, shift=0)
    features, labels = blobs.draw(600, mix=[18.0, 1.0, 1.0])
    problem, none = blobs.problem(features, images=600), first(0, labels)
    plain = accuracy(problem.knowledge.training.cautious(features), labels)
    assert reached(problem, none, features, labels) > plain - 0.03
    assert reached(replace(problem, same_mix=True), none, features, labels) < plain - 0.1


def test_the_users_word_and_labels_each_undo_a_shift_between_the_classes():
    blobs = Blobs()
    blobs.shift = blobs.means[0] - blobs.means[1]
    (features, labels), new = blobs.draw(150, shifted=True), blobs.draw(500, shifted=True)
    problem = blobs.problem(features, images=150)
    assert reached(problem, first(0, labels), *new) < 0.75
    assert reached(replace(problem, same_mix=True), first(0, labels), *new) > 0.85
    assert reached(problem, first(20, labels), *new) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_a_few_labels_do_no_harm_among_many_classes(seed):
    """Most classes get no label, and must not lose to those that do."""
    blobs = Blobs(seed, classes=60, widths=(40, 40), noise=1.0, shift=0.3)
    (features, labels), (new, truth) = blobs.draw(300, True), blobs.draw(2000, True)
    problem = blobs.problem(features, images=900)
    found = (solve(problem, answers_of(labels, count), Aims()) for count in (0, 20))
    before, after = (accuracy(assess(problem, x, new).log_probabilities, truth) for x in found)
    assert 0.6 < before < after + 0.015


def test_labels_give_the_weight_to_the_member_that_works_in_the_field():
    blobs = Blobs(widths=(10, 10), noise=0.4, shift=0)
    (home, classes), (features, labels) = blobs.draw(120), blobs.draw(150)
    problem = blobs.problem(features, members=(0,))
    known = replace(problem.knowledge, training=problem.knowledge.training.only((0,)))
    special = Specialist.regression(home[:, 10:], classes, torch.arange(120), 3)
    known = replace(known, features=known.features[:, :10], specialists=[special])
    for misled in (0, 1):
        parts = [own.roll(int(at == misled), 0) for at, own in enumerate(problem.features)]
        own = replace(problem, knowledge=known, features=parts, members=(0, 1))
        solution = solve(own, answers_of(labels, 60), Aims())
        assert solution.shares[1 - misled] > 0.7
        assert accuracy(solution.said.log_probabilities, labels) > 0.9


def test_a_students_figure_is_its_own_and_not_its_teachers():
    """Its one backbone is noise, which can copy the teacher only on the images at hand."""
    blobs = Blobs(widths=(10, 300), noise=0.2)
    blobs.means[:, 10:] = 0
    features, labels = blobs.draw(100, shifted=True)
    problem = blobs.problem(features, members=(1,))
    said = (solve(x, answers_of(labels, 60), Aims()).said for x in (problem, problem.unlimited))
    student, teacher = (accuracy(each.log_probabilities, labels) for each in said)
    assert student < 0.5 < 0.8 < teacher


def test_the_largest_set_that_fits_is_taken_and_then_the_specialists():
    assert shipping.within([370, 90, 110, 3, 45], 3, 0, None) == (0, 1, 2, 3, 4)
    assert shipping.within([370, 90, 110, 3, 45], 3, 0, 205) == (1, 2, 3)
    with pytest.raises(InputError, match=r"takes 90\.0 MB"):
        shipping.within([370, 90, 110, 3], 3, 0, 80)


def test_the_rows_that_teach_are_close_calls_and_beat_random_ones():
    gains = []
    for seed in range(8):
        blobs = Blobs(seed, classes=4, noise=0.7)
        blobs.shift, mix = 0 * blobs.shift, [6.0, 6.0, 1.0, 1.0]
        home = blobs.problem(blobs.draw(1)[0]).knowledge
        blobs.means = blobs.means + torch.randn(blobs.means.shape, generator=blobs.draws) / 2
        blobs.means = blobs.means.roll(1, 1) * 0.6
        (features, labels), (new, truth) = blobs.draw(400, mix=mix), blobs.draw(1500)
        problem = replace(blobs.problem(features), knowledge=home)
        said = solve(problem, answers := answers_of(labels, 20), Aims()).said
        chosen = worth_teaching(problem, answers, said.log_probabilities)[:20]
        assert min(chosen) >= 20
        assert said.confidence[chosen].mean() < said.confidence.mean()
        both = answers_of(labels, [*range(20), *chosen], chosen=chosen), answers_of(labels, 40)
        said = (assess(problem, solve(problem, own, Aims()), new) for own in both)
        gains.append(np.subtract(*(accuracy(x.log_probabilities, truth) for x in said)))
    assert np.mean(gains) > 0.02
