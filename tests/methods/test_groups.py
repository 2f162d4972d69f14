import itertools
import math

import pytest
import torch
import torch.nn.functional as F
import toys
from sklearn.linear_model import LogisticRegression
from torch import nn

from shiftproof import InputError, InputWarning
from shiftproof.core.batch import Step
from shiftproof.methods.balance import Balance, balanced_weights
from shiftproof.methods.dfr import refit_last_layer
from shiftproof.methods.eiil import infer_groups
from shiftproof.methods.groupdro import GroupDROLoss, WorstGroups
from shiftproof.methods.irm import irm_penalty
from shiftproof.methods.jtt import jtt_weights
from shiftproof.methods.spec import parse_spec
from shiftproof.models import linear


def by_scale(logits, labels, weights):
    """d mean(weights · loss) / d scale, by autograd."""
    scale = torch.ones((), dtype=logits.dtype, requires_grad=True)
    loss = (F.cross_entropy(logits * scale, labels, reduction="none") * weights).mean()
    return torch.autograd.grad(loss, scale, create_graph=True)[0]


def test_group_dro_by_hand():
    # Group losses 1 and 2 with η = ln 3: the weights go 1:1, then 1:3, then 1:9.
    dro = GroupDROLoss(2, eta=math.log(3))
    losses, groups = torch.tensor([0.5, 1.5, 2.0], requires_grad=True), torch.tensor([0, 0, 1])
    assert dro(losses, groups).item() == pytest.approx(1 / 4 + 2 * 3 / 4)
    dro(losses, groups).backward()
    assert losses.grad.tolist() == pytest.approx([0.05, 0.05, 0.9])
    assert dro.eval()(losses, groups).item() == pytest.approx(1.9)


def test_absent_groups_and_overflows_do_no_harm():
    dro = GroupDROLoss(50, eta=0.5)
    dro(torch.tensor([torch.inf, torch.nan]), torch.tensor([3, 4]))
    assert dro(torch.tensor([2.0, 2.0]), torch.tensor([3, 7])).item() == pytest.approx(2)


def test_group_weights_move_once_a_step_however_many_passes_it_has():
    members, batch, objective = nn.ModuleList([toys.tiny_cnn()]), toys.batch(), WorstGroups(3, 1)
    first, again, later = (objective(members, batch, Step(0, i, 9, 0)) for i in (0, 0, 1))
    assert first == again < later


def test_the_irm_penalty_and_its_gradient_equal_autograds():
    logits = torch.randn(12, 4, dtype=torch.float64, requires_grad=True)
    labels, groups = torch.randint(4, (12,)), torch.tensor([7] * 3 + [2] * 9)
    expected = sum(by_scale(logits[groups == g], labels[groups == g], 1) ** 2 for g in (2, 7)) / 2
    found = irm_penalty(logits, labels, groups)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, logits) for each in (found, expected)))


@pytest.mark.parametrize("seed", range(4))
def test_no_split_has_a_higher_penalty_than_eiils(seed):
    torch.manual_seed(seed)
    logits, labels = torch.randn(7, 3, dtype=torch.float64), torch.randint(3, (7,))

    def penalty(share):
        return sum(by_scale(logits, labels, part).item() ** 2 for part in (share, 1 - share))

    groups = infer_groups(logits, labels)
    rivals = [*torch.tensor(list(itertools.product((0, 1), repeat=7))), *torch.rand(50, 7)]
    assert penalty(groups % 2) == pytest.approx(max(map(penalty, rivals)))
    assert torch.equal(groups // 2, labels)


def test_jtt_stresses_the_mistakes():
    logits, labels = torch.eye(2)[[0, 0, 0, 0, 0, 1]], torch.tensor([0, 0, 0, 0, 1, 1])
    assert jtt_weights(logits, labels).tolist() == [1, 1, 1, 1, 5, 1]
    assert jtt_weights(logits, labels, factor=20).tolist() == [1, 1, 1, 1, 20, 1]
    assert jtt_weights(logits, logits.argmax(1)).tolist() == [1] * 6


def test_balance_visits_each_class_equally_in_epochs_of_the_same_length():
    run = toys.run(100)
    run.examples.labels[:] = torch.tensor([0] * 90 + [1] * 7 + [2] * 3)
    planned = Balance().parts(run).plan(run.examples)
    assert planned.labels[planned.indices].bincount().tolist() == pytest.approx([90] * 3, abs=2)
    epochs = [
        torch.cat([b.indices for b in planned.batches(32, 0, e, toys.CPU)]) for e in range(30)
    ]
    assert {len(visits) for visits in epochs} == {100}
    assert len(torch.cat(epochs).unique()) == 100
    assert balanced_weights([5, 5, 5, 9]).tolist() == [1, 1, 1, 3]


@pytest.mark.parametrize("layer", [nn.Linear(2, 2), nn.Conv2d(2, 2, 1)])
def test_dfr_drops_a_feature_that_fails_the_small_groups(layer):
    labels = torch.arange(2000) % 2
    cue = labels ^ (torch.rand(2000) < 0.05)
    features = torch.stack([labels + 0.5 * torch.randn(2000), 5.0 * cue + 100], dim=1)
    refit_last_layer(layer, features, labels, 2 * labels + cue)
    predicted = F.linear(features, layer.weight.flatten(1), layer.bias).argmax(1)
    # The true feature alone gives Φ(1) = 84% in every group.
    assert predicted.eq(labels)[cue != labels].float().mean() > 0.72
    assert predicted.eq(labels)[cue == labels].float().mean() > 0.78


@pytest.mark.parametrize("classes", [2, 4])
def test_the_linear_layer_undoes_its_standardisation(classes, monkeypatch):
    monkeypatch.setattr(linear, "_INVERSE_STRENGTHS", (1e6,))
    labels, weights = torch.arange(200) % classes, torch.rand(200).double() + 0.5
    features = (torch.randn(200, 3) + labels[:, None] / 3).double() * torch.tensor([1, 2, 3]) + 2
    theirs = LogisticRegression(C=1e6, tol=1e-9, max_iter=5000).fit(features, labels, weights)
    ours = F.linear(features, *linear.fit_linear(features, labels, weights)).softmax(1)
    assert ours.numpy() == pytest.approx(theirs.predict_proba(features), abs=5e-3)


def test_dfr_says_when_a_group_is_missing_from_validation():
    run = toys.run()
    run.examples.groups[:] = torch.arange(96) % 3
    run.validation.groups[:] = torch.arange(30) % 2
    with pytest.warns(InputWarning, match="1 of the 3 groups"):
        parse_spec("dfr").methods[0].parts(run)


@pytest.mark.parametrize("grouped", ["groupdro", "irm", "eiil"])
@pytest.mark.parametrize("blend", ["mixup", "cutmix"])
def test_blends_have_no_group(grouped, blend):
    with pytest.raises(InputError, match="belongs to no one group"):
        parse_spec(f"{blend}+{grouped}")


@pytest.mark.parametrize("spec", ["groupdro", "irm", "dfr", "balance:by=group"])
def test_data_without_groups_is_refused(spec):
    with pytest.raises(InputError, match=r"needs at least two groups.*`group` array"):
        parse_spec(spec).methods[0].parts(toys.run())
