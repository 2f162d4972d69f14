"""What is done for speed changes no result."""

from dataclasses import replace
from functools import partial

import pytest
import torch
import toys
from torch import nn

import shiftproof
from benchmarks.forward_mode import ForwardMode
from shiftproof.core.batch import Step
from shiftproof.methods.catalogue import METHODS
from shiftproof.methods.forde import FoRDELoss
from shiftproof.methods.joining import JoinedParts
from shiftproof.methods.spec import parse_spec
from shiftproof.training.hardware import Hardware
from shiftproof.training.muon import orthogonalised
from shiftproof.training.plain import ShiftAndFlip, ToNetworkInputs
from shiftproof.training.recipe import Recipe
from shiftproof.training.trainer import Seams, Trainer


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_orthogonalising_applies_the_quintic_to_each_singular_value(shape):
    matrix = torch.randn(shape).double()
    left, values, right = torch.linalg.svd(matrix / matrix.norm(), full_matrices=False)
    for _ in range(3):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    torch.testing.assert_close(orthogonalised(matrix), left * values @ right, atol=1e-5, rtol=0)
    assert 0.6 < values.min() <= values.max() < 1.3


def test_muon_steps_as_written_out():
    network = toys.tiny_cnn().to(memory_format=torch.channels_last)
    recipe = Recipe(
        optimizer="muon", epochs=1, batch_size=6, lr=0.5, weight_decay=0, shift=0, flip=False
    )
    optimizer = recipe.build_optimizer(network, Hardware(toys.CPU, "float32"))
    kernel, bias = network[0].weight, network[-1].bias
    expected, velocity = kernel.detach().flatten(1).clone(), 0
    for step in range(2):
        kernel.grad, bias.grad, before = (
            torch.randn_like(kernel),
            torch.ones(3),
            bias.detach().clone(),
        )
        gradient = kernel.grad.flatten(1).clone()
        velocity = 0.8 * velocity + gradient
        expected = expected * 8**0.5 / expected.norm() - 0.5 * orthogonalised(
            gradient + 0.8 * velocity
        )
        optimizer.step()
        torch.testing.assert_close(kernel.detach().flatten(1), expected)
        torch.testing.assert_close(
            before - bias.detach(), torch.full((3,), 0.5 * (1.9, 2.71)[step])
        )


def test_alternating_flips_show_both_sides_and_follow_no_pattern_of_labels():
    examples, flip = toys.examples(600), ShiftAndFlip(0, True, alternates=True)
    flipped = []
    for epoch in range(2):
        (batch,) = examples.batches(600, 0, epoch, toys.CPU)
        moved = flip(batch, Step(2**62, epoch, 2, epoch)).inputs
        flipped.append(moved.ne(batch.inputs).flatten(1).any(dim=1)[batch.indices.argsort()])
    assert torch.equal(flipped[0], ~flipped[1])
    for period in (2, 3, 10):
        assert (flipped[0].view(-1, period).float().mean(dim=0) - 0.5).abs().max() < 0.1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")
@pytest.mark.parametrize(
    "method", ["anchor+sam+forde:members=2", "repulsive:members=2:space=feature"]
)
def test_compiling_leaves_the_weights_as_they_are(tmp_path, monkeypatch, method):
    """The backend traces both passes as the real one does, but builds no kernels."""
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    data = toys.write_npz(tmp_path / "a.npz", 80)
    options = toys.QUICK | {"model": toys.tiny_cnn, "method": method, "epochs": 4}
    eager, compiled = (
        shiftproof.load(
            shiftproof.train(data, out=tmp_path / str(on), compile=on, **options), toys.tiny_cnn
        )
        for on in (False, True)
    )
    del graphs[0]  # The check that there is a compiler.
    assert bool(graphs) == ("forde" in method)  # Features are read through hooks, eagerly.
    assert len(graphs) <= 4  # And not one for each of batch norm's early momenta.
    torch.testing.assert_close(compiled.members.state_dict(), eager.members.state_dict())


# The last two switch autocast off, which the meta device does not allow.
@pytest.mark.parametrize("method", sorted(set(METHODS) - {"probe", "dfr", "forde", "repulsive"}))
def test_no_step_reads_a_value_back_from_the_device(method):
    """A meta tensor has no values, so any read of one fails."""
    meta, spec = torch.device("meta"), parse_spec(method).fitting
    run = replace(toys.run(pretrained=method == "norms"), device=meta)
    run.examples.groups[::2] = 1
    parts = JoinedParts.of(spec, run)
    members = nn.ModuleList(toys.tiny_cnn() for _ in range(spec.networks))
    if method == "anchor":
        members[0][0] = nn.Conv2d(6, 8, 3)
    plain = [ShiftAndFlip(1, True, alternates=True), ToNetworkInputs(run.to_inputs)]
    seams = Seams(**vars(parts.seams) | {"transforms": [*plain, *parts.seams.transforms]})
    recipe = Recipe(
        optimizer="muon", epochs=1, batch_size=32, lr=0.1, weight_decay=0, shift=1, flip=True
    )
    trainer = Trainer(members.to(meta), recipe, seams, Hardware(toys.CPU, "float16"))
    trainer.scaler = torch.GradScaler("cpu", enabled=False)
    for index, batch in enumerate(run.examples.batches(32, 0, 0, meta)):
        assert trainer.train_step(batch, Step(0, index, 3, 0)).device == meta


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_benchmarks_forward_mode_has_fordes_gradient_with_fixed_statistics():
    members, batch = (
        nn.ModuleList(toys.tiny_cnn().double().eval() for _ in range(3)),
        toys.batch(10),
    )
    batch = replace(batch, inputs=batch.inputs.double())
    losses = (
        ForwardMode(None)(members, batch, Step(0, 0, 1, 0)),
        FoRDELoss(batch.inputs, exact=True, mix=0)(members, batch.inputs, batch.targets),
    )
    torch.testing.assert_close(
        *(torch.autograd.grad(x, list(members.parameters())) for x in losses)
    )
