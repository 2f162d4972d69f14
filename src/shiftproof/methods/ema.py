"""An exponential moving average of the weights (Polyak averaging)."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from shiftproof.core.batch import Step
from shiftproof.core.seams import Observer
from shiftproof.methods.base import Method, Parts, RunContext

__all__: list[str] = []


@dataclass(frozen=True, kw_only=True)
class EMA(Method):
    name = "ema"
    summary = "Keeps a running average of the weights during training, and predicts with that."

    decay: float = 0.999

    def __post_init__(self) -> None:
        self.require("decay", 0 <= self.decay < 1, "at least 0 and below 1")

    def parts(self, run: RunContext) -> Parts:
        average = MovingAverage(self.decay)
        return Parts(observers=[average], finish=average.copy_to)


class MovingAverage(Observer):
    """Averages the weights and the batch-norm statistics."""

    def __init__(self, decay: float) -> None:
        self.decay = decay
        self.averages: list[Tensor] = []

    @torch.no_grad()
    def after_step(self, members: nn.ModuleList, step: Step) -> None:
        if not self.averages:
            self.averages = [tensor.clone() for tensor in _floats(members)]
            return
        # A short memory at first, or a short run would end near its random start.
        decay = min(self.decay, (1 + step.index) / (10 + step.index))
        update = torch.optim.swa_utils.get_ema_multi_avg_fn(decay)
        update(self.averages, _floats(members), None)

    def state(self) -> dict[str, Tensor]:
        return {str(index): average for index, average in enumerate(self.averages)}

    def restore(self, state: Mapping[str, Tensor], members: nn.ModuleList) -> None:
        tensors = enumerate(_floats(members))
        self.averages = [torch.empty_like(own).copy_(state[str(index)]) for index, own in tensors]

    @torch.no_grad()
    def copy_to(self, members: nn.ModuleList) -> None:
        # An anchored network's references are no weights, and its method has the last word.
        fixed = {id(t) for name, t in members.named_buffers() if name.endswith(".references")}
        for tensor, average in zip(_floats(members), self.averages, strict=True):
            if id(tensor) not in fixed:
                tensor.copy_(average)


def _floats(members: nn.Module) -> list[Tensor]:
    return [t for t in (*members.parameters(), *members.buffers()) if t.is_floating_point()]
