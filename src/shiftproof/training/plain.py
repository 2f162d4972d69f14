"""What fills the seams when no method does."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shiftproof.core.batch import Batch, Step
from shiftproof.core.seams import Stage
from shiftproof.data.augment.crop import shift_and_flip


def cross_entropy(members: nn.ModuleList, batch: Batch, step: Step) -> Tensor:
    """The sum over members of the weighted mean cross-entropy, so each learns as if alone."""
    losses = [
        F.cross_entropy(member(batch.inputs).float(), batch.targets, reduction="none")
        for member in members
    ]
    return (torch.stack(losses).sum(dim=0) * batch.weights).mean()


def one_gradient(members: nn.ModuleList, backpropagate: Callable[[], Tensor], step: Step) -> Tensor:
    return backpropagate()


@dataclass(frozen=True)
class ShiftAndFlip:
    shift: int
    flip: bool
    stage = Stage.CROP

    def __call__(self, batch: Batch, step: Step) -> Batch:
        draws = step.generator("shift and flip")
        moved = shift_and_flip(batch.inputs, draws, shift=self.shift, flip=self.flip)
        return replace(batch, inputs=moved)


@dataclass(frozen=True)
class ToNetworkInputs:
    convert: Callable[[Tensor], Tensor]
    stage = Stage.NORMALISE

    def __call__(self, batch: Batch, step: Step) -> Batch:
        return replace(batch, inputs=self.convert(batch.inputs))
