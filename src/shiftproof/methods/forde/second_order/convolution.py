"""Convolution, twice differentiated."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from shiftproof.methods.forde.second_order.phase import Phase

aten = torch.ops.aten


def conv2d(
    phase: Phase,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    # A weight that was computed may depend on the input, and so be part of its gradient.
    if isinstance(padding, str) or input.ndim != 4 or not weight.is_leaf:
        return F.conv2d(input, weight, bias, stride, padding, dilation, groups)
    is_first = input is phase.inputs
    if torch.is_autocast_enabled(input.device.type):
        dtype = torch.get_autocast_dtype(input.device.type)
        input, weight = input.to(dtype), weight.to(dtype)
    shape = _ConvShape(_two(stride), _two(padding), _two(dilation), groups)
    output = _Conv.apply(input, weight, shape, phase, is_first)
    return output if bias is None else output + bias.to(output.dtype)[:, None, None]


@dataclass(frozen=True)
class _ConvShape:
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int

    def forward(self, x: Tensor, weight: Tensor) -> Tensor:
        return F.conv2d(x, weight, None, self.stride, self.padding, self.dilation, self.groups)

    def backward(
        self, upstream: Tensor, x: Tensor, weight: Tensor, for_x: bool, for_weight: bool
    ) -> tuple[Tensor, Tensor]:
        layout = (self.stride, self.padding, self.dilation, False, (0, 0), self.groups)
        wanted = (for_x, for_weight, False)
        return aten.convolution_backward(upstream, x, weight, None, *layout, wanted)[:2]


class _Conv(Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, shape: _ConvShape, phase: Phase, is_first: bool
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.shape, ctx.phase, ctx.is_first = shape, phase, is_first
        return shape.forward(x, weight)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        if ctx.phase.wants_input_gradient:
            gradient = _ConvInputGradient.apply(upstream, weight, x.detach(), ctx.shape)
            return gradient, None, None, None, None
        for_x = ctx.needs_input_grad[0] and not ctx.is_first
        return *ctx.shape.backward(upstream, x, weight, for_x, True), None, None, None


class _ConvInputGradient(Function):
    """Wᵀ·upstream. It is linear in both, so its derivatives are a convolution's own."""

    @staticmethod
    def forward(ctx: Any, upstream: Tensor, weight: Tensor, x: Tensor, shape: _ConvShape) -> Tensor:
        ctx.save_for_backward(upstream, weight)
        ctx.shape = shape
        return shape.backward(upstream, x, weight, True, False)[0]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, u: Tensor) -> tuple[Tensor | None, ...]:
        upstream, weight = ctx.saved_tensors
        for_weight = ctx.shape.backward(upstream, u, weight, False, True)[1]
        return ctx.shape.forward(u, weight), for_weight, None, None


def _two(value: int | tuple[int, ...]) -> tuple[int, ...]:
    return (value, value) if isinstance(value, int) else tuple(value)
