"""A run's networks and augmentation, with no method."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from shiftproof.core.seams import BatchTransform, Objective
from shiftproof.data.batches import Examples
from shiftproof.fitting.context import FitContext
from shiftproof.fitting.memo import SharedWork
from shiftproof.models.blocks import Cut
from shiftproof.models.classifier import Classifier
from shiftproof.models.heads import has_linear_head, last_layer
from shiftproof.training.checkpoints import Checkpoint
from shiftproof.training.loop import Effort, fit
from shiftproof.training.plain import ShiftAndFlip, ToNetworkInputs
from shiftproof.training.recipe import Recipe
from shiftproof.training.trainer import Seams

_NEW_HEAD_LR = 5e-3  # A fine-tuning rate would hardly move a random head in a few steps.


@dataclass(frozen=True, eq=False)
class PlainTraining:
    """`examples` may be `on_features`.

    Attributes:
        read: From images to the input of what learns: a network, a head or a tail.
    """

    context: FitContext
    model: Classifier
    cut: Cut | None
    read: Callable[[Tensor], Tensor]
    examples: Examples
    on_features: bool
    recipe: Recipe
    seed: int
    shared_work: SharedWork
    checkpoints: Checkpoint

    @property
    def transforms(self) -> list[BatchTransform]:
        if self.on_features:
            return []
        return [
            ShiftAndFlip(self.recipe.shift, self.recipe.flip, self.recipe.alternates),
            ToNetworkInputs(self.read),
        ]

    def to_inputs(self, fetched: Tensor) -> Tensor:
        return fetched if self.on_features else self.read(fetched)

    def network(self, member: int) -> nn.Module:
        factory = self.context.factory
        build = factory.network if self.model.trunk is None else factory.head
        return self.place(build(self.seed, member))

    def place(self, network: nn.Module) -> nn.Module:
        return self.model.laid_out(network, self.context.hardware.device)

    def learning_part(self, network: nn.Module) -> nn.Module:
        if self.cut is None:
            return network
        self.cut.freeze(network)
        return self.cut.tail(network)

    def fit(
        self, name: str, epochs: int, objective: Objective, is_done: Callable[[int], bool]
    ) -> tuple[nn.Module, Effort]:
        """Its head is always new, since it is there to show what is learned first."""
        network, examples = self.learning_part(self.network(0)), self.examples
        example = self.to_inputs(examples.fetch(torch.arange(1), self.model.device))
        own_rates: dict[nn.Module, float] = {}
        fine_tunes = self.context.factory.pretrained and self.model.trunk is None
        if fine_tunes and has_linear_head(network, example):
            own_rates[last_layer(network, example)[0]] = max(_NEW_HEAD_LR, self.recipe.lr)
        effort = fit(
            nn.ModuleList([network]),
            examples,
            replace(self.recipe, epochs=epochs),
            Seams(transforms=self.transforms, objective=objective),
            seed=self.seed,
            hardware=self.context.hardware,
            is_done=is_done,
            own_rates=own_rates,
            checkpoint=self.checkpoints / name,
        )
        self.shared_work.saved_seconds += effort.earlier_seconds
        return network, effort
