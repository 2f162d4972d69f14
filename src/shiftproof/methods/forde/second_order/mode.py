"""Swaps the fast layers into any network, for the length of one forward pass."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from shiftproof.core.errors import InputError
from shiftproof.methods.forde.second_order.batch_norm import batch_norm
from shiftproof.methods.forde.second_order.convolution import conv2d
from shiftproof.methods.forde.second_order.phase import Phase
from shiftproof.methods.forde.second_order.selection import max_pool2d, relu


class FastSecondOrder(TorchFunctionMode):
    """Run a forward pass on `inputs` inside this block, then call `input_gradient`.

    Args:
        update_statistics: Whether batch norm may update its running statistics.
    """

    def __init__(self, inputs: Tensor, *, update_statistics: bool) -> None:
        super().__init__()
        self.phase = Phase(inputs)
        self.replacements: dict[Callable[..., Any], Callable[..., Any]] = {
            F.conv2d: partial(conv2d, self.phase),
            F.batch_norm: partial(batch_norm, self.phase, update_statistics),
            F.relu: relu,
            F.hardsigmoid: _hardsigmoid,
            F.max_pool2d: max_pool2d,
        }

    def input_gradient(self, output: Tensor) -> Tensor:
        """The gradient of the scalar `output`, which stays in the graph."""
        inputs = self.phase.inputs
        self.phase.wants_input_gradient = True
        try:
            with torch.autocast(inputs.device.type, enabled=False):
                (gradient,) = torch.autograd.grad(
                    output, inputs, create_graph=True, allow_unused=True
                )
        finally:
            self.phase.wants_input_gradient = False
        if gradient is None:
            raise InputError(
                "forde needs the gradient of the network's input, and this network cuts it off. "
                "Freeze layers with requires_grad_(False), not with no_grad or detach."
            )
        return gradient

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return self.replacements.get(func, func)(*args, **(kwargs or {}))


def _hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """PyTorch's own has no second derivative."""
    return F.relu6(input + 3) / 6
