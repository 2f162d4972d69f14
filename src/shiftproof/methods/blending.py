"""What mixup and CutMix share: a partner for each example, and a share drawn from a beta law."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from scipy.special import betaincinv
from torch import Tensor

from shiftproof.core.batch import Batch, Step
from shiftproof.core.errors import InputError
from shiftproof.core.seams import Stage

__all__: list[str] = []


def draw_share(alpha: float, generator: torch.Generator | None) -> float:
    """One draw from Beta(α, α), by its inverse distribution: torch's Beta takes no generator."""
    if not 0 < alpha < torch.inf:
        raise InputError(f"alpha must be above 0 and finite, got {alpha}.")
    return float(betaincinv(alpha, alpha, torch.rand((), generator=generator).item()))


def partners(examples: Tensor) -> Tensor:
    """Each example's neighbour. Batches are shuffled, so that is a random partner."""
    return examples.roll(1, dims=0)


def blend_targets(targets: Tensor, own_share: float) -> Tensor:
    if not targets.is_floating_point():
        raise InputError(
            "The targets must be probabilities, not class indices. "
            "Pass F.one_hot(labels, classes).float()."
        )
    return partners(targets).lerp(targets, own_share)


@dataclass(frozen=True)
class Blending:
    blend: Callable[..., tuple[Tensor, Tensor]]
    alpha: float
    purpose: str
    stage = Stage.MIX

    def __call__(self, batch: Batch, step: Step) -> Batch:
        # Blending weighted targets keeps each example's weight on its own label.
        weighted = batch.targets * batch.weights[:, None]
        inputs, blended = self.blend(
            batch.inputs, weighted, alpha=self.alpha, generator=step.generator(self.purpose)
        )
        weights = blended.sum(dim=1)
        targets = blended / weights.clamp_min(1e-30)[:, None]
        return replace(batch, inputs=inputs, targets=targets, weights=weights)
