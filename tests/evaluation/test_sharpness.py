import pytest
import torch
import torch.nn.functional as F
import toys
from torch import nn

from shiftproof.evaluation.sharpness import Landscape


def landscape(network, count=20):
    batch = toys.batch(count)
    inputs, labels = batch.inputs.double(), batch.groups
    # Uneven batches, so that a mean of means would be wrong.
    batches = list(zip(inputs.split(13), labels.split(13), strict=True))
    return Landscape(network.double().eval(), batches), inputs, labels


def test_the_top_eigenvalues_are_those_of_the_dense_hessian():
    network = toys.tiny_cnn().to(memory_format=torch.channels_last)
    network[2] = nn.Tanh()
    found, inputs, labels = landscape(network)
    named = dict(network.named_parameters())

    def loss(flat):
        parts = flat.split([weight.numel() for weight in named.values()])
        weights = {n: part.view(w.shape) for (n, w), part in zip(named.items(), parts, strict=True)}
        return F.cross_entropy(torch.func.functional_call(network, weights, inputs), labels)

    flat = torch.cat([weight.detach().flatten() for weight in named.values()])
    dense = torch.linalg.eigvalsh(torch.autograd.functional.hessian(loss, flat)).flip(0)[:5]
    assert found.top_eigenvalues(5) == pytest.approx(dense.tolist(), rel=1e-4)


def test_attention_has_a_hessian():
    network = nn.Sequential(
        nn.Flatten(2), nn.TransformerEncoderLayer(64, 2, 8), nn.Flatten(), nn.Linear(192, 3)
    )
    assert landscape(network, 4)[0].top_eigenvalues(1)[0] > 0


def test_a_slice_ignores_a_rescaling_that_keeps_the_function():
    network = nn.Sequential(nn.Flatten(), nn.Linear(192, 6), nn.ReLU(), nn.Linear(6, 3))
    found, inputs, labels = landscape(network)
    before = found.loss_slice([-0.5, 0, 0.5], seed=0)
    assert before[1] == pytest.approx(F.cross_entropy(network(inputs), labels).item())
    assert before[0] != pytest.approx(before[1])
    for parameter, factor in (
        (network[1].weight, 8),
        (network[1].bias, 8),
        (network[3].weight, 1 / 8),
    ):
        parameter.data *= factor
    assert found.loss_slice([-0.5, 0, 0.5], seed=0) == pytest.approx(before)
