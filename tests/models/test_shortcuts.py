"""8-bit layers and token merging, against the exact networks."""

import copy
import pickle
from unittest.mock import Mock

import pytest
import torch
import torch.nn.functional as F
import transformers
from torch import nn

from shiftproof.models.shortcuts import Shortcuts, eight_bit
from shiftproof.models.shortcuts.eight_bit import (
    EightBitLinear,
    count_weights,
    dequantised,
    has_integer_kernel,
    multiplying,
)


def error(found, expected):
    return ((found - expected).norm(dim=-1) / expected.norm(dim=-1)).max().item()


@pytest.mark.parametrize("product", [None, "integers", "floats"])
@pytest.mark.parametrize("bias", [True, False])
@torch.no_grad()
def test_an_8_bit_layer_is_within_2_percent_whatever_the_size_of_a_token(product, bias):
    layer = nn.Linear(256, 192, bias=bias)
    inputs = torch.randn(2, 5, 256) * torch.logspace(-3, 3, 5)[:, None]
    with multiplying(small := EightBitLinear(layer), product):
        assert error(small(inputs), layer(inputs)) < 0.02
        assert torch.equal(small(torch.zeros(1, 256)), layer(torch.zeros(1, 256)))


@torch.no_grad()
def test_a_huge_activation_does_not_drown_the_others():
    layer, inputs = nn.Linear(1024, 192, bias=False), torch.randn(20, 1024)
    inputs[:, 7], layer.weight[:, 7] = 100, 0
    step = inputs.abs().amax(1, keepdim=True) / 127
    plain = error(layer((inputs / step).round() * step), layer(inputs))
    with multiplying(small := EightBitLinear(layer), "integers"):
        assert error(small(inputs), layer(inputs)) < plain / 3


@pytest.mark.skipif(not has_integer_kernel(), reason="It is for x86 processors.")
@torch.no_grad()
def test_the_kernel_does_not_overflow_on_the_largest_inputs():
    small = EightBitLinear(nn.Linear(256, 192, bias=False))
    largest = (torch.ones(3, 8, 32) @ small.rotation.T).flatten(1)  # All are 255 once rotated.
    expected = small.weight.sum(dim=1) * small.scale
    torch.testing.assert_close(small(largest), expected.expand(3, -1), rtol=1e-4, atol=1e-5)


@pytest.mark.skipif(not has_integer_kernel(), reason="It is for x86 processors.")
@pytest.mark.parametrize("intel", [True, False])
def test_the_kernel_rotates_in_float32_on_either_makers_processor(intel, monkeypatch):
    monkeypatch.setattr(eight_bit, "_is_intel", lambda: intel)
    blocks, rotation = torch.randn(50, 32), eight_bit._rotation()
    with torch.autocast("cpu"):
        found = eight_bit._quickly_rotated(blocks, rotation)
    torch.testing.assert_close(found, (blocks.double() @ rotation.double()).float())


@torch.no_grad()
def test_an_output_does_not_depend_on_its_batch_and_follows_new_weights():
    small, other, inputs = *(EightBitLinear(nn.Linear(192, 192)) for _ in "ab"), torch.randn(9, 192)
    torch.testing.assert_close(small(inputs)[:1], small(inputs[:1]))
    assert torch.equal(copy.deepcopy(small)(inputs), small(inputs))
    small.load_state_dict(other.state_dict())
    assert torch.equal(small(inputs), other(inputs))


def test_it_has_a_gradient_and_gives_its_weights_back():
    exact = nn.Sequential(nn.Linear(192, 256), nn.Linear(256, 3))
    small = Shortcuts(eight_bit=True).take(copy.deepcopy(exact))
    assert [type(layer) for layer in small] == [EightBitLinear, nn.Linear]
    inputs = torch.randn(4, 192, requires_grad=True)
    found, expected = (torch.autograd.grad(x(inputs).sum(), inputs)[0] for x in (small, exact))
    assert error(found, expected) < 0.02
    assert count_weights(small) == 193 * 256 + 257 * 3
    exact.load_state_dict(dequantised(copy.deepcopy(small)).state_dict())
    torch.testing.assert_close(exact(inputs), small(inputs))


@pytest.mark.skipif(not has_integer_kernel(), reason="It is for x86 processors.")
@torch.no_grad()
def test_query_key_and_value_round_their_input_once_and_give_what_each_would_alone(monkeypatch):
    exact = nn.ModuleDict({name: nn.Linear(192, 192) for name in ("query", "key", "value", "out")})
    alone = [EightBitLinear(layer) for layer in exact.values()]
    together, tokens = Shortcuts(eight_bit=True).take(exact), torch.empty(2, 5, 192)
    monkeypatch.setattr(eight_bit, "_rounded", counted := Mock(wraps=eight_bit._rounded))
    for _ in range(2):
        tokens.normal_()  # The same tensor, with new values
        expected = [layer(tokens) for layer in alone]
        counted.reset_mock()
        assert all(map(torch.equal, [layer(tokens) for layer in together.values()], expected))
        assert counted.call_count == 2
    assert torch.equal(together["key"](-tokens), alone[1](-tokens))
    assert torch.equal(pickle.loads(pickle.dumps(together))["key"](tokens), expected[1])


def transformer(kind):
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(kind, **sizes, image_size=16, patch_size=4)
    network = transformers.AutoModel.from_config(config).eval().requires_grad_(False)
    for name, weight in network.named_parameters():
        weight.normal_(std=0 if "position" in name else 0.5)
    return network


@pytest.mark.parametrize("kind", ["dinov2", "siglip_vision_model"])
def test_merging_equal_tokens_changes_nothing_and_halves_the_work(kind):
    """Three colours on 10, 4 and 2 patches, so the merged tokens stand for unequal numbers."""
    exact, colours = transformer(kind), torch.randn(2, 3, 3)
    patches = colours[:, :, torch.tensor([0, 0, 1, 1, 0, 0, 0, 0, 2, 2, 0, 0, 1, 1, 0, 0])]
    images = F.interpolate(patches.view(2, 3, 4, 4), 16)
    merged = copy.deepcopy(Shortcuts(merged_blocks=2).take(copy.deepcopy(exact)))
    tokens = []
    for name, module in merged.named_modules():
        if name.endswith("mlp") and "encoder" in name:
            module.register_forward_hook(lambda _, __, output: tokens.append(output.shape[1]))
    found, expected = (network(images).pooler_output for network in (merged, exact))
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)
    assert [count - (kind == "dinov2") for count in tokens] == [16, 8, 8]
    assert merged.state_dict().keys() == exact.state_dict().keys()


@pytest.mark.parametrize("kind", ["dinov2", "siglip_vision_model"])
def test_only_the_merged_blocks_are_exported_with_a_mask(kind):
    network, images = Shortcuts(merged_blocks=2).take(transformer(kind)), torch.rand(2, 3, 16, 16)
    program = torch.export.export(network, (images,), {"return_dict": False}, strict=False)
    attention = torch.ops.aten.scaled_dot_product_attention.default
    calls = program.graph.find_nodes(op="call_function", target=attention)
    assert [any(call.args[3:4]) for call in calls] == [False, True, True]
