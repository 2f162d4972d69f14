"""ReLU and max pooling, twice differentiated.

Both only select values, so their input gradient has no derivative by their input. PyTorch fills a
tensor with zeros to say so, and then adds it to another.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

aten = torch.ops.aten


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return _ReLU.apply(input, inplace)


def max_pool2d(input: Tensor, kernel_size: Any, **options: Any) -> Any:
    if options.pop("return_indices", False):
        return F.max_pool2d(input, kernel_size, return_indices=True, **options)
    window = {"stride": None, "padding": 0, "dilation": 1, "ceil_mode": False} | options
    window["stride"] = window["stride"] or kernel_size
    return _MaxPool.apply(input, (kernel_size, *window.values()))


class _ReLU(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, inplace: bool) -> Tensor:
        if inplace:
            ctx.mark_dirty(x)
        output = F.relu(x, inplace)
        ctx.save_for_backward(output)
        return output

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return aten.threshold_backward(upstream, ctx.saved_tensors[0].detach(), 0), None


class _MaxPool(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, window: tuple[Any, ...]) -> Tensor:
        output, indices = F.max_pool2d_with_indices(x, *window)
        ctx.save_for_backward(x, indices)
        ctx.window = window
        return output

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        x, indices = ctx.saved_tensors
        return _Unpool.apply(upstream, x.detach(), indices, ctx.window), None


class _Unpool(Function):
    @staticmethod
    def forward(ctx: Any, g: Tensor, x: Tensor, indices: Tensor, window: tuple[Any, ...]) -> Tensor:
        ctx.save_for_backward(indices)
        return aten.max_pool2d_with_indices_backward(g, x, *window, indices)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, u: Tensor) -> tuple[Tensor | None, ...]:
        (indices,) = ctx.saved_tensors
        if indices.is_contiguous():
            picked = u.flatten(-2).gather(-1, indices.flatten(-2)).view(indices.shape)
        else:  # Channels-last: gather in the order of memory.
            rows, at = (t.movedim(-3, -1).flatten(-3, -2) for t in (u, indices))
            picked = rows.gather(-2, at).unflatten(-2, indices.shape[-2:]).movedim(-1, -3)
        return picked, None, None, None
