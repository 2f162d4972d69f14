import pytest
import torch
import torch.nn.functional as F
import toys
from torch import nn

import shiftproof
from shiftproof import InputError, InputWarning
from shiftproof.core.batch import Step
from shiftproof.methods import anchor
from shiftproof.methods.anchor.method import Anchor
from shiftproof.training.plain import cross_entropy

RUN = toys.run()
TRAINING_INPUTS = RUN.inputs(torch.arange(96))


def paired(steps=1, count=6, **settings):
    (transform,) = Anchor(**settings).parts(RUN).transforms
    return [transform(toys.batch(count), Step(0, index, steps, 0)) for index in range(steps)]


def is_masked(batch):
    return batch.inputs[:, :3].flatten(1).eq(0).all(dim=1)


def which_training_images(inputs):
    distances, indices = torch.cdist(
        inputs.flatten(1).double(), TRAINING_INPUTS.flatten(1).double()
    ).min(dim=1)
    assert distances.max() < 1e-3
    return indices


def references_used(batch):
    return which_training_images(toys.batch(len(batch)).inputs - batch.inputs[:, 3:])


def test_a_pair_is_a_training_image_and_the_residual():
    first, second = paired(steps=2, count=50, mask=0)
    torch.testing.assert_close(first.inputs[:, :3] + first.inputs[:, 3:], toys.batch(50).inputs)
    assert 30 < len(references_used(first).unique()) < 50  # One each, with replacement.
    assert not torch.equal(references_used(first), references_used(second))


def test_references_from_the_batch_are_its_own_images_in_another_order():
    (batch,), images = paired(count=50, mask=0, draw="batch"), toys.batch(50).inputs
    distances, which = torch.cdist(batch.inputs[:, :3].flatten(1), images.flatten(1)).min(dim=1)
    assert distances.max() < 0.02
    assert sorted(which.tolist()) == list(range(50)) != which.tolist()
    torch.testing.assert_close(batch.inputs[:, :3] + batch.inputs[:, 3:], images)


def test_masking_hides_the_reference_and_keeps_the_residual():
    (masked,), (plain,) = paired(mask=0.999), paired(mask=0)
    assert is_masked(masked).all()
    assert torch.equal(masked.inputs[:, 3:], plain.inputs[:, 3:])
    assert torch.equal(masked.targets, plain.targets)


@pytest.mark.parametrize(("per", "whole_batches"), [("batch", True), ("sample", False)])
def test_a_fifth_is_masked_by_default(per, whole_batches):
    masked = torch.stack([is_masked(batch) for batch in paired(steps=600, per=per)])
    assert masked.float().mean().item() == pytest.approx(0.2, abs=0.04)
    assert torch.equal(masked.all(dim=1), masked.any(dim=1)) == whole_batches


def test_the_uniform_target_goes_to_masked_examples_only():
    (batch,) = paired(count=30, per="sample", mask=0.5, target="uniform")
    masked = is_masked(batch)
    assert 0 < masked.sum() < 30
    assert batch.targets[masked].eq(1 / 3).all()
    assert torch.equal(batch.targets[~masked], toys.batch(30).targets[~masked])


def test_the_penalty_adds_the_masked_loss_with_weight_alpha():
    member = nn.Sequential(nn.Flatten(), nn.Linear(384, 3))
    (both,), (plain,), (masked,) = (
        paired(per="penalty", mask=0.3),
        paired(mask=0),
        paired(mask=0.999),
    )
    losses = [F.cross_entropy(member(batch.inputs), batch.targets) for batch in (plain, masked)]
    found = cross_entropy(nn.ModuleList([member]), both, Step(0, 0, 1, 0))
    torch.testing.assert_close(found, losses[0] + 0.3 * losses[1])


def test_a_reference_set_bounds_the_draws_and_the_stored_references():
    settings = {"references": 5, "mask": 0, "store": "real"}
    used = torch.cat([references_used(batch) for batch in paired(steps=20, **settings)]).unique()
    network = Anchor(**settings).parts(RUN).wrap(toys.tiny_cnn(), 0)
    assert len(used) == 5
    assert torch.equal(which_training_images(network.references).unique(), used)


def test_few_references_warn_and_too_many_are_refused():
    with pytest.warns(InputWarning, match="only 50 references"):
        Anchor(references=50, store="real").parts(RUN)
    with pytest.raises(InputError, match="at most the 96 training images"):
        Anchor(references=100).parts(RUN)
    with pytest.raises(InputError, match="at least 100, unless store=real"):
        Anchor(references=50).parts(RUN)


@pytest.mark.parametrize("pretrained", [True, False])
def test_only_the_first_layer_changes_and_a_pretrained_function_is_kept(pretrained):
    network, inputs = toys.tiny_cnn().eval(), torch.randn(4, 3, 8, 8)
    wrapped = Anchor().parts(toys.run(pretrained=pretrained)).wrap(network, 0).eval()
    assert wrapped.network[0].weight.shape == (8, 6, 3, 3)
    torch.testing.assert_close(wrapped.network[1:].state_dict(), network[1:].state_dict())
    assert torch.allclose(wrapped(inputs), network(inputs), atol=1e-5) == pretrained


def test_a_saved_model_offers_every_protocol(tmp_path):
    data = toys.write_npz(tmp_path / "data.npz", 240)
    options = toys.QUICK | {"epochs": 8, "model": toys.tiny_cnn}
    folder = shiftproof.train(data, out=tmp_path / "model", method="anchor", **options)
    x, y = toys.coloured(30, seed=1)
    images = torch.from_numpy(x).permute(0, 3, 1, 2) / 255
    folded = shiftproof.load(folder, toys.tiny_cnn)
    models = {p: anchor.load(folder, toys.tiny_cnn, predict=p) for p in ("one", "mean", "nearest")}

    torch.testing.assert_close(folded(images), models["one"](images), atol=1e-4, rtol=0)
    assert not torch.allclose(folded(images), models["mean"](images), atol=1e-4)
    for model in models.values():
        assert model(images).argmax(1).tolist() == y.tolist()
    assert anchor.uncertainty(models["mean"], images).gt(0).sum() == 30
    with pytest.raises(InputError, match=r"anchor\.load"):
        anchor.uncertainty(folded, images)
    with pytest.raises(InputError, match="holds 16 references"):
        anchor.load(folder, toys.tiny_cnn, passes=17)
    assert torch.equal(anchor.load(folder, toys.tiny_cnn)(images), models["one"](images))
    with pytest.warns(InputWarning, match="no longer calibrated"):
        anchor.load(folder, toys.tiny_cnn, predict="mean", rescale=True)
