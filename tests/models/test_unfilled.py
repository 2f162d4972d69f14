import torch
from torch import nn

from shiftproof.models.unfilled import unfilled


def test_parameters_are_not_drawn_and_buffers_are_still_computed():
    state = torch.get_rng_state()
    with unfilled():
        nn.init.trunc_normal_(nn.Linear(50, 50).weight)
        buffer = torch.ones(2).mul_(3)
    assert torch.equal(torch.get_rng_state(), state)
    assert buffer.tolist() == [3, 3]
