"""The head, against scikit-learn, refitting, and planted shifts."""

import pytest
import torch
import torch.nn.functional as F
from field_toys import Blobs, accuracy
from sklearn.linear_model import Ridge

from shiftproof.field.head.adapting import Field, Labelled
from shiftproof.field.head.choosing import Chooser
from shiftproof.field.head.lineup import Lineup

NONE = Labelled(torch.arange(0), torch.arange(0))


def first(count, labels):
    return Labelled(torch.arange(count), labels[:count])


def test_the_regression_is_scikit_learns_with_balanced_classes():
    blobs = Blobs()
    features, labels = blobs.draw(90, mix=[6.0, 2.0, 1.0])
    training, weights = blobs.training(features, labels), 30 / labels.bincount()[labels]
    theirs = Ridge(alpha=1).fit(features * training.scale, F.one_hot(labels), weights)
    torch.testing.assert_close(
        training.close.weight, torch.tensor(theirs.coef_.T).float(), atol=1e-4, rtol=0
    )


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


def test_class_names_count_as_far_as_they_tell_the_classes_apart():
    blobs = Blobs(noise=0.1)
    features, labels = blobs.draw(90)
    apt = F.normalize(blobs.means - blobs.means.mean(dim=0))[:, :12] * 100
    trust = [blobs.training(features, labels, [own, None]).trust for own in (apt, apt.roll(1, 0))]
    assert trust == [(pytest.approx(1), None), (0, None)]


@pytest.mark.parametrize("recentred", [False, True])
def test_the_saved_head_gives_the_scores_of_the_fit(recentred):
    blobs = Blobs()
    features, labels = blobs.draw(50, shifted=True)
    field = Field(blobs.training(*blobs.draw(90)), features, False)
    fit = field.fit(first(12, labels), recentred=recentred)
    torch.testing.assert_close(field.head(fit)(features[12:]), fit.unseen[12:], atol=1e-4, rtol=0)


def test_a_labels_own_score_is_that_of_a_fit_without_it():
    blobs = Blobs()
    features, labels = blobs.draw(50, shifted=True)
    field = Field(blobs.training(*blobs.draw(90)), features, False)
    both = (field.fit(first(count, labels), recentred=False).unseen[11] for count in (12, 11))
    torch.testing.assert_close(*both, atol=1e-4, rtol=0)


@pytest.mark.parametrize("seed", range(4))
def test_another_class_mix_alone_does_not_move_the_default_head(seed):
    blobs = Blobs(seed, noise=1.2, shift=0)
    training = blobs.training(*blobs.draw(600))
    features, labels = blobs.draw(600, mix=[18.0, 1.0, 1.0])
    field, plain = Field(training, features, False), accuracy(training.cautious(features), labels)
    assert accuracy(field.fit(NONE, recentred=False).unseen, labels) > plain - 0.03
    assert accuracy(field.self_trained(NONE, recentred=True).unseen, labels) < plain - 0.1


def test_the_users_word_and_labels_each_undo_a_shift_between_the_classes():
    blobs = Blobs()
    blobs.shift = blobs.means[0] - blobs.means[1]
    training, (features, labels) = blobs.training(*blobs.draw(150)), blobs.draw(150, shifted=True)
    new, truth = blobs.draw(500, shifted=True)

    def reached(labelled, same_mix):
        chooser = Chooser(training, features, Lineup([1, 1]), same_mix)
        choice = chooser.choose(labelled)
        return choice.adapted, accuracy(
            chooser.head(choice)(new[:, training.columns(choice.backbones)]), truth
        )

    assert reached(NONE, False) == (False, pytest.approx(0.6, abs=0.15))
    assert reached(NONE, True) == (True, pytest.approx(0.95, abs=0.05))
    assert reached(first(20, labels), False) == (True, pytest.approx(0.95, abs=0.05))


def misled(seed, noise):
    """Only the first backbone's features still go with the field's labels."""
    blobs = Blobs(seed, widths=(10, 10, 10), noise=noise, shift=0)
    training, (features, labels) = blobs.training(*blobs.draw(150)), blobs.draw(150)
    features[:, 10:] = features[:, 10:].roll(1, dims=0)
    choice = Chooser(training, features, Lineup([3, 2, 1]), False).choose(first(60, labels))
    whole = Field(training, features, False).self_trained(first(60, labels), recentred=True)
    return choice, accuracy(choice.fit.unseen, labels) - accuracy(whole.unseen, labels)


def test_labels_drop_a_backbone_that_misleads_in_the_field():
    assert {misled(seed, 0.2)[0].backbones for seed in range(5)} <= {(0,), (0, 1), (0, 2)}
    found = (misled(seed, 0.4) for seed in range(5))
    gains = [gain for choice, gain in found if choice.reason == "better"]
    assert gains
    assert min(gains) > 0.01


def test_the_smaller_model_is_taken_only_when_labels_show_it_as_good():
    blobs = Blobs(noise=0.1, shift=0)
    training, (features, labels) = blobs.training(*blobs.draw(90)), blobs.draw(90)
    chooser = Chooser(training, features, Lineup([5, 1]), False)
    assert chooser.choose(NONE).backbones == (0, 1)
    assert chooser.choose(first(20, labels)).backbones == (1,)


def test_only_sets_under_the_size_limit_are_allowed():
    assert Lineup([370, 90, 110], 205).allowed == [(1,), (2,), (1, 2)]
    assert Lineup([370, 90, 110], 80).allowed == []
    assert Lineup([1, 1, 1, 1, 1], None).allowed[-1] == (0, 1, 2, 3, 4)
