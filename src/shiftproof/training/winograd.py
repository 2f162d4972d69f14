"""3 × 3 convolutions by Winograd's F(4 × 4, 3 × 3), for training on a CPU (Lavin and Gray 2016).

A tile of 16 outputs takes 36 products for each pair of channels, where the direct form takes 144.
Every step is a matrix product, so autograd derives the backward pass, and it saves as much.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_TILE, _POINTS = 4, 6
# From evaluating polynomials at 0, ±1, ±2 and ∞.
_OF_INPUT = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_OF_KERNEL = ((6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 24))  # over 24
_TO_OUTPUT = ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1))
_FEWEST_CHANNELS = 64  # as the harmonic mean of those in and out


def convolve(inputs: Tensor, weight: Tensor) -> Tensor:
    """`F.conv2d(inputs, weight, padding=1)` for a 3 × 3 kernel, in the layout of `inputs`."""
    count, channels, height, width = inputs.shape
    down, up = _transforms(height, inputs.dtype)
    across, back = _transforms(width, inputs.dtype)
    bands = len(down)
    # With the pixels first, a transform along either side is one product over all the rest.
    tiles = down @ inputs.permute(2, 3, 0, 1).reshape(height, -1)
    tiles = across.expand(bands, -1, -1).bmm(tiles.view(bands, width, -1))
    kernels = _kernel_transform(weight.dtype) @ weight.permute(2, 3, 1, 0).reshape(9, -1)
    kernels = kernels.view(_POINTS, 1, _POINTS, -1).expand(-1, bands // _POINTS, -1, -1)
    kernels = kernels.reshape(bands * _POINTS, channels, -1)
    tiles = tiles.view(len(kernels), -1, channels).bmm(kernels)
    tiles = back.expand(bands, -1, -1).bmm(tiles.view(bands, len(across), -1))
    outputs = (up @ tiles.view(bands, -1)).view(height, width, count, -1).permute(2, 3, 0, 1)
    layout = torch.contiguous_format if inputs.is_contiguous() else torch.channels_last
    return outputs.contiguous(memory_format=layout)


class WinogradWhereFaster(TorchFunctionMode):
    """Inside this block, the convolutions that gain from it go through `convolve`."""

    @staticmethod
    def suits(network: nn.Module) -> bool:
        """It was measured with AVX2. With wider vectors, the direct form may be the faster."""
        kernels = (m.weight for m in network.modules() if isinstance(m, nn.Conv2d))
        return torch.backends.cpu.get_cpu_capability() == "AVX2" and any(map(_is_wide, kernels))

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        # As nn.Conv2d calls it: stride, padding, dilation and groups follow the bias.
        if func is F.conv2d and args[3:] == ((1, 1), (1, 1), (1, 1), 1) and _gains(*args[:2]):
            inputs, weight, bias = args[:3]
            outputs = convolve(inputs, weight)
            return outputs if bias is None else outputs + bias[:, None, None]
        return func(*args, **(kwargs or {}))


def _is_wide(weight: Tensor, least: int = _FEWEST_CHANNELS) -> bool:
    outputs, inputs, *kernel = weight.shape
    return kernel == [3, 3] and 2 * inputs * outputs >= least * (inputs + outputs)


def _gains(inputs: Tensor, weight: Tensor) -> bool:
    """The image's transform grows with its side, and the kernel's needs many tiles to pay off."""
    if inputs.ndim != 4 or min(inputs.shape[2:]) < _TILE:
        return False
    tiles = len(inputs) * math.ceil(inputs.shape[3] / _TILE)
    least = max(_FEWEST_CHANNELS, 4 * max(inputs.shape[2:]))
    return _is_wide(weight, least) and tiles >= max(64, min(weight.shape[:2]) // 4)


@cache
def _transforms(side: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """From a line of pixels to its tiles' points, padding included, and back."""
    tiles = math.ceil(side / _TILE)
    forward = torch.zeros(_POINTS, tiles, _TILE * tiles + 2, dtype=dtype)
    backward = torch.zeros(_TILE * tiles, _POINTS, tiles, dtype=dtype)
    for tile, start in enumerate(range(0, side, _TILE)):
        forward[:, tile, start : start + _POINTS] = torch.tensor(_OF_INPUT)
        backward[start : start + _TILE, :, tile] = torch.tensor(_TO_OUTPUT)
    return forward[..., 1 : side + 1].flatten(0, 1).contiguous(), backward[:side].flatten(1)


@cache
def _kernel_transform(dtype: torch.dtype) -> Tensor:
    one_side = torch.tensor(_OF_KERNEL, dtype=dtype)
    return torch.kron(one_side, one_side) / 24**2
