"""A small residual CNN that learns fast on a CPU."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


def small_cnn(
    channels: int, classes: int, widths: Sequence[int] = (16, 48, 96, 192), stride: int = 1
) -> nn.Module:
    """A narrow stem with that `stride`, then stages of two convolutions that halve the image."""
    return nn.Sequential(
        _unit(channels, widths[0], stride=stride),
        *(layer for pair in pairwise(widths) for layer in _stage(*pair)),
        _Maximum(1),
        nn.Flatten(),
        _Scale(),
        nn.Linear(widths[-1], classes),
    )


def _stage(inputs: int, outputs: int) -> list[nn.Module]:
    return [_unit(inputs, outputs, pool=True), _Residual(*_unit(outputs, outputs))]


def _unit(inputs: int, outputs: int, *, stride: int = 1, pool: bool = False) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False),
        # Pooling first leaves the norm and the activation a quarter of the values.
        nn.MaxPool2d(2, ceil_mode=True) if pool else nn.Identity(),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class _Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class _Maximum(nn.AdaptiveMaxPool2d):
    def forward(self, input: Tensor) -> Tensor:
        # Before PyTorch 2.10, the layer has no ONNX form.
        is_exporting = torch.compiler.is_exporting()
        return input.amax(dim=(2, 3), keepdim=True) if is_exporting else super().forward(input)


class _Scale(nn.Module):
    """Maxima are large. Shrinking them lets the last layer bear the high learning rate."""

    def forward(self, x: Tensor) -> Tensor:
        return x / 8
