import copy
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import toys
from torch import nn

from shiftproof import InputError
from shiftproof.core.batch import Step
from shiftproof.data.geometry import Geometry
from shiftproof.data.spectrum import Spectrum, principal_components
from shiftproof.methods.anchor.method import Anchor
from shiftproof.methods.forde import FoRDELoss, repulsion
from shiftproof.methods.forde.method import FoRDE
from shiftproof.methods.forde.similarity import mixed, similarity
from shiftproof.methods.repulsive import Repulsive
from shiftproof.models.architectures import Architecture
from shiftproof.models.heads import logits_and_features

STEP = Step(0, 0, 1, 0)


@pytest.mark.parametrize(
    ("eigenvalues", "value", "gradient_norm"),
    [
        (None, 1.182747003230302, 0.2964077320439338),
        ([4, 1, 0.25], 1.083023101253363, 0.3572443834370356),
    ],
)
def test_the_worked_values(eigenvalues, value, gradient_norm):
    g = torch.arange(1, 25, dtype=torch.float64).square().sin().view(4, 2, 3).requires_grad_()
    found = repulsion(g, eigenvalues)
    found.backward()
    assert found.item() == pytest.approx(value, abs=1e-9)
    assert g.grad.norm().item() == pytest.approx(gradient_norm, abs=1e-9)


def written_out(points, matrix=None, others=None):
    """Σ_i ln Σ_j k, from the definition. The bandwidth and the second argument follow `others`."""
    others = (points if others is None else others).detach()

    def q(first):
        differences = first[:, None] - others[None]
        weighted = differences if matrix is None else differences @ matrix
        return (weighted * differences).sum(-1)

    h = q(others).quantile(0.5, dim=0) / math.log(len(points)) + 1e-12
    return (-q(points) / h).exp().mean(-1).sum(1).log().sum()


@pytest.mark.parametrize("members", [2, 3, 4, 7])
def test_repulsion_and_its_gradient_equal_the_definition(members):
    g = torch.randn(members, 5, 6, dtype=torch.float64, requires_grad=True)
    vectors = torch.linalg.qr(torch.randn(6, 4, dtype=torch.float64)).Q
    values = torch.rand(4, dtype=torch.float64)
    found = repulsion(g, values, vectors)
    expected = written_out(F.normalize(g, dim=-1), vectors * values @ vectors.T) / 5
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(torch.autograd.grad(found, g), torch.autograd.grad(expected, g))


@pytest.mark.parametrize("g", [torch.zeros(3, 2, 4), torch.randn(1, 2, 4).repeat(3, 1, 1)])
def test_zero_or_equal_gradients_give_the_largest_value_and_no_nan(g):
    found = repulsion(g.requires_grad_())
    found.backward()
    assert found.item() == pytest.approx(3 * math.log(3) / 2, abs=1e-3)
    assert g.grad.isfinite().all()


@pytest.mark.parametrize(
    "arguments",
    [
        (torch.ones(1, 2, 3),),
        (torch.ones(2, 3),),
        (torch.ones(2, 2, 3), torch.ones(2)),
        (torch.ones(2, 2, 3), torch.ones(2), torch.ones(2, 3)),
    ],
)
def test_shapes_that_cannot_work_are_refused(arguments):
    with pytest.raises(InputError):
        repulsion(*arguments)


def test_the_kernel_stays_in_float32_under_autocast():
    g, vectors = torch.randn(4, 8, 50).bfloat16(), torch.randn(50, 50)
    with torch.autocast("cpu", torch.bfloat16):
        found = repulsion(g, None, vectors)
    assert torch.equal(found, repulsion(g.float(), None, vectors))


def test_mixed_lengthscales_and_the_directions_outside_the_rank():
    metric = mixed(Spectrum(torch.tensor([4.0]), torch.eye(3)[:, :1], rest=0.25), mix=0.5)
    g = torch.randn(4, 2, 3)
    # 4 / (½ + 2) and ¼ / (½ + ⅛)
    torch.testing.assert_close(similarity(g, metric.weigh), repulsion(g, [1.6, 0.4, 0.4]))


def with_batch_norm(activation=nn.Tanh):
    return nn.Sequential(
        nn.Conv2d(2, 4, 3, stride=2, padding=1),
        nn.BatchNorm2d(4),
        activation(),
        nn.Conv2d(4, 4, 3, padding=2, dilation=2, groups=2, bias=False),
        nn.MaxPool2d(2, stride=1),
        nn.BatchNorm2d(4),
        activation(),
        nn.Flatten(),
        nn.Linear(16, 5),
        nn.BatchNorm1d(5),
        activation(),
        nn.Linear(5, 3),
    )


def ensemble(build, count=3):
    members = nn.ModuleList(build() for _ in range(count)).double()
    for parameter in members.parameters():  # Batch norm's ones and zeros would hide mistakes.
        parameter.data += 0.3 * torch.randn_like(parameter)
    return members


def unit_gradients(members, inputs, targets):
    """By PyTorch's own double backward."""
    gradients = []
    for member in members:
        leaf = inputs.clone().requires_grad_()
        gradients += torch.autograd.grad((member(leaf) * targets).sum(), leaf, create_graph=True)
    return F.normalize(torch.stack(gradients).flatten(2), dim=2)


def reference_loss(members, inputs, targets, matrix, count, strength, others=None):
    units = unit_gradients(members, inputs[:count], targets[:count])
    fit = sum(F.cross_entropy(member(inputs), targets) for member in members)
    return fit + strength * written_out(units, matrix, others) / len(inputs)


@pytest.fixture
def problem():
    training = torch.randn(200, 2, 6, 6, dtype=torch.float64).cumsum(dim=3)
    targets = torch.randn(24, 3, dtype=torch.float64).mul(3).softmax(dim=1)
    return training, training[:24], targets, training.flatten(1).T.cov()


def test_the_weight_gradient_agrees_with_finite_differences(problem):
    training, inputs, targets, covariance = problem
    members = ensemble(with_batch_norm)
    FoRDELoss(training, exact=True, strength=30)(members, inputs, targets).backward()
    held = unit_gradients(members, inputs, targets)  # What the algorithm gives no gradient.

    def moved(name, direction):
        copied = copy.deepcopy(members)
        copied.get_parameter(name).data += direction
        return reference_loss(copied, inputs, targets, covariance, 24, 30, others=held).item()

    for name, parameter in members.named_parameters():
        direction = torch.randn_like(parameter)
        slope = (moved(name, 1e-6 * direction) - moved(name, -1e-6 * direction)) / 2e-6
        assert (parameter.grad * direction).sum().item() == pytest.approx(slope, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "count", "strength"),
    [({"exact": True}, 24, 1), ({}, 8, 10 * 24 / 128), ({"share": 0.5, "strength": 7}, 12, 7)],
)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_each_form_equals_plain_autograd(problem, options, count, strength, layout):
    training, inputs, targets, _ = problem
    members = ensemble(lambda: with_batch_norm(lambda: nn.ReLU(inplace=True)))
    twin, plain = copy.deepcopy(members), copy.deepcopy(members)
    members.to(memory_format=layout)
    found = FoRDELoss(training, mix=0, **options)(members, inputs.to(memory_format=layout), targets)
    expected = reference_loss(twin, inputs, targets, None, count, strength)
    (found + expected).backward()
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*([p.grad for p in each.parameters()] for each in (members, twin)))

    plain[0](inputs)  # The running statistics see the whole batch, once.
    torch.testing.assert_close(members[0][1].running_var, plain[0][1].running_var)


@pytest.mark.parametrize(
    ("settings", "run", "every", "count"),
    [
        ({}, {"batch_size": 128}, 1, 16),
        ({}, {"batch_size": 32}, 4, 16),
        ({}, {"batch_size": 16}, 8, 16),
        ({"every": 2}, {"batch_size": 128}, 2, 32),
        ({"share": 0.5}, {"batch_size": 32}, 1, 16),
    ],
)
def test_small_batches_save_their_repulsion_up(settings, run, every, count):
    objective = FoRDE(members=3, mix=0, **settings).parts(toys.run(**run)).objective
    members, batch = nn.ModuleList(toys.tiny_cnn() for _ in range(3)), toys.batch(run["batch_size"])
    for index in range(2 * every):
        strength = every * 10 * len(batch) / 128 * (index % every == 0)
        expected = reference_loss(members, batch.inputs, batch.targets, None, count, strength)
        torch.testing.assert_close(objective(members, batch, Step(0, index, 99, 0)), expected)


def test_class_indices_equal_one_hot_targets(problem):
    training, inputs, targets, _ = problem
    members, loss, labels = ensemble(with_batch_norm), FoRDELoss(training), targets.argmax(1)
    torch.testing.assert_close(
        loss(members, inputs, labels), loss(members, inputs, F.one_hot(labels, 3).double())
    )


REAL = ("small-cnn", "resnet10t", "test_vit", "test_convnext", "mobilenetv3_small_050")


@pytest.mark.parametrize("name", toys.slow_except(REAL, "test_vit"))
def test_real_networks_repel_under_mixed_precision(name):
    build = Architecture.of(name).build
    members = nn.ModuleList(build(Geometry(3, 32, 32), 3) for _ in range(2))
    inputs, labels = torch.randn(8, 3, 32, 32), torch.arange(8) % 3

    def repulsive_gradient(precision):
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "mixed"):
            loss = FoRDELoss(inputs, exact=True, mix=0, strength=1e5)(members, inputs, labels)
        return torch.cat([g.flatten() for g in torch.autograd.grad(loss, members.parameters())])

    found, expected = repulsive_gradient("mixed"), repulsive_gradient("full")
    assert F.cosine_similarity(found, expected, dim=0) > 0.7


def test_with_anchoring_the_gradient_is_that_of_the_image():
    run, batch = toys.run(), toys.batch()
    anchoring = Anchor(mask=0).parts(run)
    members = nn.ModuleList(anchoring.wrap(toys.tiny_cnn(), member) for member in range(3))
    pairs = anchoring.transforms[0](batch, STEP)
    found = FoRDE(exact=True, mix=0, members=3).parts(run).objective(members, pairs, STEP)

    references = pairs.inputs[:, :3]
    of_image = [lambda x, m=m: m(torch.cat([references, x - references], dim=1)) for m in members]
    torch.testing.assert_close(
        found, reference_loss(of_image, batch.inputs, batch.targets, None, 6, 1)
    )


def test_a_rank_above_the_input_size_is_refused():
    with pytest.raises(InputError, match="from 1 to the 192 values"):
        FoRDE(rank=193).parts(toys.run())
    with pytest.raises(InputError, match="from 1 to the 4 values"):
        FoRDELoss(torch.randn(9, 4), rank=5)


@pytest.mark.parametrize("space", ["weight", "function", "feature"])
def test_the_baselines_use_the_same_kernel_in_their_space(space):
    members, batch = nn.ModuleList(toys.tiny_cnn() for _ in range(3)), toys.batch()
    points = {
        "weight": lambda m: nn.utils.parameters_to_vector(m.parameters())[None],
        "function": lambda m: m(batch.inputs).softmax(1),
        "feature": lambda m: m[:-1](batch.inputs),
    }[space]
    found = Repulsive(space=space, strength=5).loss(members, batch, STEP)
    expected = sum(F.cross_entropy(member(batch.inputs), batch.targets) for member in members)
    expected = expected + 5 * written_out(torch.stack([points(member) for member in members])) / 6
    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad(loss, members.parameters()) for loss in (found, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("size", "rank"), [(12, None), (12, 3), (5000, 3)])
def test_principal_components_equal_numpys(size, rank):
    data = torch.randn(300, 3) * torch.tensor([9.0, 5.0, 3.0]) @ torch.randn(3, size)
    data += 0.3 * torch.randn(300, size) + 7
    spectrum = principal_components(data.__getitem__, 300, rank)
    _, singular, vectors = np.linalg.svd(
        (data - data.mean(0)).double().numpy(), full_matrices=False
    )
    variances, kept = singular**2 / 299, rank or size
    np.testing.assert_allclose(spectrum.eigenvalues, variances[:kept], rtol=5e-3)
    np.testing.assert_allclose(
        abs(vectors[:3] @ spectrum.eigenvectors[:, :3].numpy()), np.eye(3), atol=1e-3
    )
    rest = variances[kept:].sum() / (size - kept) if rank else 0
    assert spectrum.rest == pytest.approx(rest, rel=5e-3)


def test_a_kernel_computed_from_the_input_is_part_of_its_gradient(problem):
    class Dynamic(nn.Conv2d):
        def forward(self, x):
            return F.conv2d(x, self.weight * x.mean().exp()).tanh().flatten(1)

    training, inputs, targets, _ = problem
    members = ensemble(lambda: Dynamic(2, 3, 6, bias=False))
    found = FoRDELoss(training, exact=True, mix=0)(members, inputs / 9, targets)
    torch.testing.assert_close(found, reference_loss(members, inputs / 9, targets, None, 24, 1))


def test_features_are_what_the_classifier_reads_even_if_it_is_a_convolution():
    network = nn.Sequential(
        nn.Linear(8, 1), nn.Conv2d(3, 5, (8, 1)), nn.Conv2d(5, 3, 1), nn.Flatten()
    )
    inputs = toys.batch().inputs
    assert torch.equal(logits_and_features(network, inputs)[1], network[:2](inputs).flatten(1))
