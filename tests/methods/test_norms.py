import pytest
import timm
import torch
import toys
from hub_toys import save_vision_model
from torch import nn

import shiftproof
from shiftproof import InputError
from shiftproof.methods.norms import Norms
from shiftproof.models import saved

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")


def test_the_norms_of_every_block_and_the_head_learn_and_nothing_else(tmp_path):
    data, model = toys.write_npz(tmp_path / "data.npz", 90), save_vision_model(tmp_path / "vit")
    start, tuned = (
        shiftproof.train(data, model=f"hf:{model}", method=x, out=tmp_path / x, **toys.QUICK)
        for x in ("probe", "norms")
    )
    before, after = (shiftproof.load(folder).members[0].state_dict() for folder in (start, tuned))
    changed = {key for key in before if not torch.equal(before[key], after[key])}
    assert changed == {key for key in before if "norm" in key or "classifier" in key}
    assert saved.describe(tuned)["recipe"]["lr"] == 1e-3


def test_a_block_that_is_named_after_its_norm_stays_frozen():
    block = timm.layers.ConvNormAct(3, 4, 3)
    network = nn.Sequential(block, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3))
    Norms().parts(toys.run(pretrained=True)).wrap(network, 0)
    assert [name for name, w in network.named_parameters() if not w.requires_grad] == [
        "0.conv.weight"
    ]


def test_it_needs_trained_weights_and_a_norm():
    with pytest.raises(InputError, match="Add --pretrained"):
        Norms().parts(toys.run())
    with pytest.raises(InputError, match="no normalisation layer"):
        Norms().parts(toys.run(pretrained=True)).wrap(nn.Linear(2, 2), 0)
