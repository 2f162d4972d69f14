"""Batch norm in training mode, twice differentiated."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from shiftproof.methods.forde.second_order.phase import Phase

aten = torch.ops.aten


def batch_norm(
    phase: Phase,
    update_statistics: bool,
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if training and not update_statistics:
        running_mean = running_var = None
    plain_parameters = all(each is not None and each.is_leaf for each in (weight, bias))
    # MPS saves other statistics than the CPU and CUDA kernels do.
    if not training or not plain_parameters or input.device.type == "mps":
        return F.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)
    return _BatchNorm.apply(input, weight, bias, running_mean, running_var, momentum, eps, phase)


@dataclass(frozen=True)
class _Statistics:
    """A batch's mean and reciprocal standard deviation, for each channel."""

    mean: Tensor
    inverse_std: Tensor

    def backward(
        self, upstream: Tensor, x: Tensor, weight: Tensor, for_x: bool = True
    ) -> tuple[Tensor, Tensor, Tensor]:
        """γ·r·P(upstream), Σ upstream·x̂ and Σ upstream, for P(a) = a − mean(a) − x̂·mean(a·x̂)."""
        saved = (None, None, self.mean, self.inverse_std)
        wanted = (for_x, True, True)
        return aten.native_batch_norm_backward(upstream, x, weight, *saved, True, 0.0, wanted)


class _BatchNorm(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, *settings: Any) -> Tensor:
        running_mean, running_var, momentum, eps, ctx.phase = settings
        output, mean, inverse_std = aten.native_batch_norm(
            x, weight, bias, running_mean, running_var, True, momentum, eps
        )
        ctx.save_for_backward(x, weight)
        ctx.statistics = _Statistics(mean, inverse_std)
        return output

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        if ctx.phase.wants_input_gradient:
            gradient = _BatchNormInputGradient.apply(upstream, x, weight, ctx.statistics)
            return gradient, *[None] * 7
        return *ctx.statistics.backward(upstream, x, weight), *[None] * 5


class _BatchNormInputGradient(Function):
    """γ·r·P(g) for the upstream gradient g, with r = 1/σ.

    Against an incoming u it is L = n·γ·r·c for n values a channel, where
    c = mean(u·g) − mean(u)·mean(g) − mean(u·x̂)·mean(g·x̂). P is symmetric, so

        ∂L/∂g = γ·r·P(u)
        ∂L/∂γ = n·r·c
        ∂L/∂x = −r·(γ·r·c·x̂ + mean(g·x̂)·γ·r·P(u) + mean(u·x̂)·γ·r·P(g))
    """

    @staticmethod
    def forward(ctx: Any, g: Tensor, x: Tensor, weight: Tensor, statistics: _Statistics) -> Tensor:
        output, ctx.sum_gx, ctx.sum_g = statistics.backward(g, x, weight)
        ctx.save_for_backward(g, x, weight, output)
        ctx.statistics = statistics
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, u: Tensor) -> tuple[Tensor | None, ...]:
        g, x, weight, output = ctx.saved_tensors
        mean, r = ctx.statistics.mean, ctx.statistics.inverse_std
        n = x.numel() // len(weight)
        for_g, sum_ux, sum_u = ctx.statistics.backward(u, x, weight)
        # With neutral statistics, the same kernel sums u·g in one pass and in full precision.
        neutral = _Statistics(torch.zeros_like(mean), torch.ones_like(r))
        sum_ug = neutral.backward(u, g, weight, for_x=False)[1]
        c = (sum_ug - (sum_u * ctx.sum_g + sum_ux * ctx.sum_gx) / n) / n

        def by_channel(factor: Tensor) -> Tensor:
            return factor.to(x.dtype).view(-1, *[1] * (x.ndim - 2))

        # Batch norm in eval mode is the fastest way to a·(x − mean).
        for_x = F.batch_norm(x, mean, neutral.inverse_std, -weight * r**3 * c, eps=1e-12)
        for_x.addcmul_(for_g, by_channel(-r * ctx.sum_gx / n))
        for_x.addcmul_(output, by_channel(-r * sum_ux / n))
        return for_g, for_x, n * r * c, None
