"""Muon (Jordan et al. 2024), for convolutions that batch norm follows.

PyTorch's own takes only matrices, and works in bfloat16, which most CPUs emulate.
"""

from typing import Any

import torch
from torch import Tensor

RATE = 0.2
"""A kernel's step, as a share of its own length, over the rate of the other weights."""

_MOMENTUM = 0.8
_ITERATIONS = 3
_QUINTIC = (3.4445, -4.775, 2.0315)  # It takes small singular values towards 1 fastest.


class Muon(torch.optim.SGD):
    """SGD in which the groups marked `orthogonal` step along their orthogonalised momentum.

    Their kernels are kept at the length of an orthogonal matrix, which batch norm makes free. So
    they need no weight decay, and their rate is the share by which a step changes them.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in (group for group in self.param_groups if group.get("orthogonal")):
            for kernel in (kernel for kernel in group["params"] if kernel.grad is not None):
                state = self.state[kernel]
                if "velocity" not in state:
                    state["velocity"] = torch.zeros_like(kernel)
                velocity = state["velocity"].mul_(_MOMENTUM).add_(kernel.grad)
                # In this order the axes of a channels-last kernel need no copy.
                direction = kernel.grad.add_(velocity, alpha=_MOMENTUM).permute(0, 2, 3, 1)
                matrix = orthogonalised(direction.flatten(1))
                direction.copy_(matrix.unflatten(1, direction.shape[1:]))
                kernel.mul_(min(matrix.shape) ** 0.5 / kernel.norm())
        return super().step(closure)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with singular values of about 1: Newton–Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    result = (matrix / (matrix.norm() + 1e-7)).to(
        torch.bfloat16 if matrix.is_cuda else matrix.dtype
    )
    for _ in range(_ITERATIONS):
        gram = result @ result.T
        result = result.addmm(
            gram.addmm(gram, gram, beta=cubic, alpha=quintic), result, beta=linear
        )
    return result.to(matrix.dtype)
