"""Linear layers that store and multiply 8-bit integers.

Transformers have a few huge activations, which would leave no steps for the others. So the inputs
and the weights are both rotated first, which spreads those out (Ashkboos et al. 2024, QuaRot), and
each token gets a step of its own. No calibration images are needed.
"""

import platform
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, reduce
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shiftproof.models.unfilled import is_unfilled

ZERO = 128  # The byte that stands for an input of 0.
MOST = 127
_BLOCK, _SIGNS = 32, 0x9E3779B9  # Saved models rest on these.
_SAME_INPUT = {"q_proj", "k_proj", "v_proj", "query", "key", "value"}  # of one attention
_NARROWEST = 192  # A narrower layer takes longer to round its inputs than to multiply them.

Product = Literal["integers", "floats"]


def quantise(network: nn.Module) -> None:
    shared = _SharedRounding()
    for name, layer in list(network.named_modules()):
        # Not its subclasses, whose parents may read their weights.
        if type(layer) is nn.Linear:
            if min(layer.weight.shape) >= _NARROWEST and not layer.in_features % _BLOCK:
                shares = name.rpartition(".")[2] in _SAME_INPUT
                network.set_submodule(name, EightBitLinear(layer, shared if shares else None))
        elif type(layer).__name__ == "GELUTanh":  # The exact one is four times as fast on a CPU.
            network.set_submodule(name, nn.GELU())


def has_eight_bits(network: nn.Module) -> bool:
    return any(isinstance(layer, EightBitLinear) for layer in network.modules())


@contextmanager
def multiplying(network: nn.Module, product: Product) -> Iterator[None]:
    """Meanwhile its 8-bit layers compute in this way on any device, and can be traced."""
    layers = [layer for layer in network.modules() if isinstance(layer, EightBitLinear)]
    for layer in layers:
        layer.product = product
    try:
        yield
    finally:
        for layer in layers:
            layer.product = None


@torch.no_grad()
def dequantised(network: nn.Module) -> nn.Module:
    """Gives it ordinary linear layers again, in place. Their weights stay rounded."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, EightBitLinear):
            outputs, inputs = layer.weight.shape
            linear = nn.Linear(inputs, outputs, layer.bias is not None, device="meta")
            weight = _rotated(layer.weight * layer.scale[:, None], layer.rotation.T)
            state = {"weight": weight} | ({} if layer.bias is None else {"bias": layer.bias})
            linear.load_state_dict(state, assign=True)
            network.set_submodule(name, linear)
    return network


def count_weights(network: nn.Module) -> int:
    layers = (layer for layer in network.modules() if isinstance(layer, EightBitLinear))
    stored = (x for layer in layers for x in (layer.weight, layer.bias) if x is not None)
    return sum(tensor.numel() for tensor in (*network.parameters(), *stored))


class _SharedRounding:
    """Attention's query, key and value read the same tokens, so only the first rounds them."""

    _last: tuple[nn.Module, weakref.ref[Tensor], tuple[Tensor, Tensor]] | None = None

    def rounded(self, layer: "EightBitLinear", inputs: Tensor) -> tuple[Tensor, Tensor]:
        last = self._last
        # The first layer always starts afresh, since a caller may have refilled the tensor.
        if last is None or last[0] is layer or last[1]() is not inputs:
            last = self._last = layer, weakref.ref(inputs), _rounded(inputs, layer.rotation)
        return last[2]

    def __getstate__(self) -> dict[str, Any]:
        return {}


class EightBitLinear(nn.Module):
    """Where integers are no faster, or a gradient is wanted, it multiplies floats."""

    weight: Tensor
    scale: Tensor
    bias: Tensor | None
    rotation: Tensor

    @torch.no_grad()
    def __init__(self, layer: nn.Linear, shared: _SharedRounding | None = None) -> None:
        super().__init__()
        self._shared = shared
        self.product: Product | None = None
        self._packed: Tensor | None = None
        self.register_buffer("rotation", _rotation().to(layer.weight), persistent=False)
        if is_unfilled():
            weight = torch.empty_like(layer.weight, dtype=torch.int8)
            scale = layer.weight.new_empty(len(weight))
        else:
            weight, scale = _rounded_weight(_rotated(layer.weight, self.rotation))
        self.register_buffer("weight", weight)
        self.register_buffer("scale", scale)
        self.register_buffer("bias", None if layer.bias is None else layer.bias.detach())

    def forward(self, inputs: Tensor) -> Tensor:
        if self.product is None and _suits_the_kernel(inputs):
            return self._with_the_kernel(inputs)
        rotated = _rotated(inputs, self.rotation)
        if self.product == "integers":
            outputs = integer_product(rotated, self.weight, self.scale)
        else:
            outputs = F.linear(rotated, self.weight.to(rotated.dtype) * self.scale[:, None])
        return outputs if self.bias is None else outputs + self.bias

    def _with_the_kernel(self, inputs: Tensor) -> Tensor:
        if self._packed is None:
            self._packed = torch.ops.onednn.qlinear_prepack(self.weight, None)
        shared = self._shared
        rounded, step = shared.rounded(self, inputs) if shared else _rounded(inputs, self.rotation)
        zeros = torch.zeros(len(self.scale), dtype=torch.int64)
        outputs = torch.ops.onednn.qlinear_pointwise(
            *(rounded.flatten(0, -2), 1.0, ZERO),
            *(self._packed, self.scale, zeros, None),
            *(1.0, 0, torch.float32, "none", [], ""),
        ).view(*inputs.shape[:-1], -1)
        if self.bias is None:
            return outputs.mul_(step)
        return torch.addcmul(self.bias, outputs, step, out=outputs)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_packed": None}

    def _load_from_state_dict(self, *arguments: Any, **keywords: Any) -> None:
        self._packed = None
        super()._load_from_state_dict(*arguments, **keywords)


@torch.library.custom_op("shiftproof::integer_product", mutates_args=())
def integer_product(inputs: Tensor, weight: Tensor, scale: Tensor) -> Tensor:
    """What the kernel computes, from `inputs` (…, K), `weight` (N, K) int8 and `scale` (N,)."""
    step = inputs.abs().amax(-1, keepdim=True).clamp_min(1e-30) / MOST
    return F.linear((inputs / step).round(), weight.to(inputs.dtype)) * scale * step


@integer_product.register_fake
def _(inputs: Tensor, weight: Tensor, scale: Tensor) -> Tensor:
    return inputs.new_empty(*inputs.shape[:-1], len(weight))


@cache
def has_integer_kernel() -> bool:
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    is_recent = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return is_x86 and is_recent and torch.backends.mkldnn.is_available()


def multiplies_integers(device: torch.device) -> bool:
    return device.type == "cpu" and has_integer_kernel()


def _suits_the_kernel(inputs: Tensor) -> bool:
    is_plain = not (inputs.requires_grad or torch.compiler.is_compiling())
    return is_plain and inputs.dtype == torch.float32 and multiplies_integers(inputs.device)


def _rounded_weight(weight: Tensor) -> tuple[Tensor, Tensor]:
    """As bytes, and each output's step."""
    # AVX2 adds each two neighbouring products in 16 bits, so the weights of one sign in such a
    # pair may add up to 128. Rounding adds at most 1.
    first, second = weight[:, ::2], weight[:, 1::2]
    largest = torch.maximum(weight.abs().amax(dim=1), (first + second).abs_().amax(dim=1))
    scale = largest.clamp_min(1e-30) / MOST
    return weight.div_(scale[:, None]).round_().to(torch.int8), scale


def _rounded(inputs: Tensor, rotation: Tensor) -> tuple[Tensor, Tensor]:
    """The rotated inputs as bytes, and each token's step.

    It works in place where it can: passes over memory take nearly as long as the product.
    """
    rotated = _quickly_rotated(inputs.reshape(-1, _BLOCK), rotation).view(inputs.shape)
    largest = torch.maximum(rotated.amax(-1, keepdim=True), -rotated.amin(-1, keepdim=True))
    step = largest.clamp_min_(1e-30) / MOST
    # PyTorch vectorises this with a whole row, and the conversion by way of 16 bits.
    torch.addcmul(torch.full(rotated.shape[-1:], ZERO + 0.5), rotated, 1 / step, out=rotated)
    return rotated.short().byte(), step


def _quickly_rotated(blocks: Tensor, rotation: Tensor) -> Tensor:
    """The usual product is nearly twice as fast as oneDNN's on Intel, and half as fast on AMD."""
    if _is_intel():
        return torch.mm(blocks, rotation, out=torch.empty_like(blocks))  # `out` stops autocast.
    return torch.ops.mkldnn._linear_pointwise(blocks, rotation.T.contiguous(), None, "none", [], "")


@cache
def _is_intel() -> bool:
    can_tell = hasattr(torch.cpu, "get_capabilities")  # Older versions of PyTorch cannot.
    return can_tell and "Intel" in torch.cpu.get_capabilities().get("cpu_name", "")


def _rotated(values: Tensor, rotation: Tensor) -> Tensor:
    return (values.reshape(-1, _BLOCK) @ rotation).view(values.shape)


def _rotation() -> Tensor:
    """A Hadamard matrix. Without the signs, positive inputs would pile up in one place."""
    pair = torch.tensor([[1.0, 1.0], [1.0, -1.0]])
    signs = torch.tensor([1 - 2 * (_SIGNS >> bit & 1) for bit in range(_BLOCK)])
    return signs[:, None] * reduce(torch.kron, [pair] * 5) / _BLOCK**0.5
