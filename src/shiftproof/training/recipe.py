"""The optimiser, its schedule and the plain augmentation."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import nn

from shiftproof.training.hardware import Hardware

_WARM_UP = 0.2


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to train, whatever the method.

    Attributes:
        lr: The peak learning rate.
        weight_decay: Applies to weight matrices and kernels, not to biases and norms.
        shift: Images move by up to this many pixels on each axis.
        flip: Whether half of the images are mirrored.
    """

    optimizer: Literal["sgd", "adamw"]
    epochs: int
    batch_size: int
    lr: float
    weight_decay: float
    shift: int
    flip: bool

    def build_optimizer(self, members: nn.Module, hardware: Hardware) -> torch.optim.Optimizer:
        trained = [parameter for parameter in members.parameters() if parameter.requires_grad]
        groups = [
            {"params": [p for p in trained if p.ndim > 1], "weight_decay": self.weight_decay},
            {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
        ]
        fused = hardware.device.type in ("cpu", "cuda")
        if self.optimizer == "adamw":
            return torch.optim.AdamW(groups, self.lr, fused=fused)
        # Fused SGD leaves its momentum uninitialised if loss scaling skips the first step.
        fused = fused and hardware.precision != "float16"
        return torch.optim.SGD(groups, self.lr, momentum=0.9, nesterov=True, fused=fused)

    def rate_at(self, step: int, total: int) -> float:
        """A straight rise over the first fifth of the steps, then a straight fall to zero."""
        done = (step + 0.5) / total
        return self.lr * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
