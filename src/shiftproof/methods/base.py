"""What a method is: frozen settings that supply some parts of a run."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from shiftproof.core.errors import InputError
from shiftproof.core.seams import BatchTransform, GradientRule, Objective, Observer
from shiftproof.data.batches import Examples
from shiftproof.data.spectrum import Spectrum, principal_components


@dataclass(frozen=True, kw_only=True)
class Run:
    """What a method may know of the run that it takes part in.

    Attributes:
        to_inputs: Turns uint8 images into the members' input: normalised images or, if the run
            is `frozen`, the frozen network's features.
        once: Computes the value for a key, or returns what another run of the study computed.
    """

    seed: int
    examples: Examples
    to_inputs: Callable[[Tensor], Tensor]
    device: torch.device
    pretrained: bool
    frozen: bool = False
    once: Callable[[Hashable, Callable[[], Any]], Any] = lambda key, compute: compute()

    def spectrum(self, rank: int | None = None) -> Spectrum:
        """The principal components of the training inputs, on the device."""
        count = len(self.examples.images)
        return self.once(
            ("spectrum", self.frozen, rank),
            lambda: principal_components(self.inputs, count, rank).to(self.device),
        )

    def inputs(self, indices: Tensor) -> Tensor:
        """These training images as inputs, not augmented, on the device."""
        return self.to_inputs(self.examples.fetch(indices, self.device))


@dataclass(frozen=True, kw_only=True)
class Parts:
    """A method's share of one run, in the order of use. State of the run lives in these parts.

    Attributes:
        plan: Chooses the examples and their weights, before the fit.
        wrap: Given a new network and its number among the members, returns the one to train.
        finish: Changes the members after the fit.
    """

    plan: Callable[[Examples], Examples] | None = None
    wrap: Callable[[nn.Module, int], nn.Module] | None = None
    transforms: Sequence[BatchTransform] = ()
    objective: Objective | None = None
    gradient_rule: GradientRule | None = None
    observers: Sequence[Observer] = ()
    finish: Callable[[nn.ModuleList], None] | None = None


@dataclass(frozen=True, kw_only=True)
class Method:
    """A subclass's fields are its settings. `summary` tells a newcomer what it does."""

    name: ClassVar[str]
    summary: ClassVar[str]

    def parts(self, run: Run) -> Parts:
        return Parts()

    def networks(self) -> int:
        """How many members train together."""
        return 1

    def trains_heads(self) -> bool:
        """Whether the members are small heads on one frozen network."""
        return False

    def work_per_step(self) -> float:
        """One member's step, as a multiple of a plain step."""
        return 1.0

    def require(self, setting: str, holds: bool, rule: str) -> None:
        """Refuse a setting unless `holds`. Write the condition so that NaN fails it."""
        if not holds:
            value = getattr(self, setting)
            raise InputError(f"{self.name}: {setting} must be {rule}, got {value}.")
