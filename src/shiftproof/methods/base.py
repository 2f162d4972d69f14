"""What a method is: frozen settings that supply some parts of a run."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from shiftproof.core.seams import BatchTransform, GradientRule, Objective, Observer
from shiftproof.core.settings import Named
from shiftproof.data.batches import Examples
from shiftproof.data.spectrum import Spectrum, principal_components
from shiftproof.evaluation.frozen import features_at_once
from shiftproof.evaluation.logits import batch_size_for
from shiftproof.methods.findings import Findings
from shiftproof.models.heads import logits_and_features
from shiftproof.training.loop import DivergenceError, Effort

FitPlain = Callable[[str, int, Objective, Callable[[int], bool]], tuple[nn.Module, Effort]]


@dataclass(frozen=True, kw_only=True)
class RunContext:
    """What a method may know of the run that it takes part in.

    Attributes:
        to_inputs: Turns the examples' images into the members' input: normalised images or, with
            `frozen` or `blocks`, the frozen part's features. The examples may hold those already.
        fit_plain: Trains a new network with no method, on a schedule of so many epochs, with this
            objective, until a function of the number of finished epochs says stop. The text
            names its checkpoint.
        once: Computes the value for a key, or returns what another run of the study computed.
    """

    seed: int
    examples: Examples
    validation: Examples
    epochs: int
    batch_size: int
    lr: float
    fit_plain: FitPlain
    to_inputs: Callable[[Tensor], Tensor]
    device: torch.device
    pretrained: bool
    frozen: bool = False
    blocks: int | None = None
    once: Callable[[Hashable, Callable[[], Any]], Any] = lambda key, compute: compute()
    findings: Findings = field(default_factory=Findings)

    def spectrum(self, rank: int | None = None) -> Spectrum:
        """The principal components of the training inputs, on the device."""
        count = len(self.examples.images)
        return self.once(
            ("spectrum", self.frozen, self.blocks, rank),
            lambda: principal_components(self.inputs, count, rank).to(self.device),
        )

    def inputs(self, indices: Tensor) -> Tensor:
        """These training images as inputs, not augmented, on the device."""
        return self.to_inputs(self.examples.fetch(indices, self.device))

    def example(self) -> Tensor:
        """One input, as a batch, to see what a network does with it."""
        return self.inputs(torch.arange(1))

    @torch.no_grad()
    def outputs(
        self, network: nn.Module, examples: Examples, *, features: bool
    ) -> tuple[Tensor, Tensor | None]:
        """The logits on each image, not augmented, and if asked the last layer's inputs."""
        network.eval()
        width, *sides = examples.images.shape[1:]
        size = features_at_once(width, self.device)
        if sides:
            size = batch_size_for(sides[0], sides[1], self.device)
        batches = []
        for indices in torch.arange(len(examples.images)).split(size):
            inputs = self.to_inputs(examples.fetch(indices, self.device))
            found = logits_and_features(network, inputs) if features else [network(inputs)]
            # Copies, because a transformer's features are a view that keeps all its tokens alive.
            batches.append([part.to("cpu", copy=True) for part in found])
        logits, *hidden = (torch.cat(column) for column in zip(*batches, strict=True))
        if not logits.isfinite().all():
            raise DivergenceError("the network's outputs are not finite; try a lower lr")
        return logits, hidden[0] if features else None


@dataclass(frozen=True, kw_only=True)
class Parts:
    """A method's share of one run, in the order of use. State of the run lives in these parts.

    Attributes:
        plan: Chooses the examples and their weights, before the fit.
        wrap: Given a new network and its number among the members, returns the one to train.
        check: Refuses a member that the method cannot work with. It is given the wrapped one.
        finish: Changes the members after the fit.
        spent: (N,) bool: the validation images that `finish` learns from. The temperature and the
            validation figures come from the others.
    """

    plan: Callable[[Examples], Examples] | None = None
    wrap: Callable[[nn.Module, int], nn.Module] | None = None
    check: Callable[[nn.Module], object] | None = None
    transforms: Sequence[BatchTransform] = ()
    objective: Objective | None = None
    gradient_rule: GradientRule | None = None
    observers: Sequence[Observer] = ()
    finish: Callable[[nn.ModuleList], None] | None = None
    spent: Tensor | None = None


@dataclass(frozen=True, kw_only=True)
class Method(Named):
    """A subclass's fields are its settings. `summary` tells a newcomer what it does."""

    summary: ClassVar[str]

    def parts(self, run: RunContext) -> Parts:
        return Parts()

    def networks(self) -> int:
        """How many members train together."""
        return 1

    def trains_heads(self) -> bool:
        """Whether the members are small heads on one frozen network."""
        return False

    def trains_few_weights(self) -> bool:
        """Whether so little learns that a fine-tuning rate would hardly move the network."""
        return self.trains_heads()

    def needs_images(self) -> bool:
        """Whether the part that learns must read the images themselves, and not activations."""
        return False

    def work_per_step(self) -> float:
        """One member's step, as a multiple of a plain step."""
        return 1.0

    def relative_steps(self, epochs: int) -> float:
        """The steps to expect, any warm-up included, as a multiple of those of plain `epochs`."""
        return 1.0

    def needs_validation(self) -> bool:
        """Whether it learns from the validation images, which training must then leave out."""
        return False

    def check_partners(self, partners: Sequence["Method"]) -> None:
        """Refuse a method that this one cannot be joined with."""
