"""A method's parts and new networks, ready to fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from torch import nn

from shiftproof.core.seams import BatchTransform, Objective, Observer
from shiftproof.data.batches import Examples
from shiftproof.methods.base import Run
from shiftproof.methods.joining import JoinedParts
from shiftproof.methods.spec import Spec
from shiftproof.study.setup import Setup
from shiftproof.study.shared_work import SharedWork
from shiftproof.training.loop import Effort, Seams, fit
from shiftproof.training.plain import ShiftAndFlip, ToNetworkInputs
from shiftproof.training.recipe import Recipe


class Attempt:
    """One method with one seed."""

    def __init__(self, setup: Setup, spec: Spec, seed: int) -> None:
        self.seed, self.hardware = seed, setup.hardware
        lr = spec.lr or (setup.head_lr if spec.frozen else setup.recipe.lr)
        self.recipe = replace(setup.recipe, epochs=spec.epochs or setup.recipe.epochs, lr=lr)
        self.model = setup.empty_classifier(frozen=spec.frozen)
        self.shared_work = SharedWork(setup.shared)
        self._build = setup.blueprint.head if spec.frozen else setup.blueprint.network
        self._plain: list[BatchTransform] = [
            ShiftAndFlip(self.recipe.shift, self.recipe.flip),
            ToNetworkInputs(self.model.network_inputs),
        ]
        self.run = Run(
            seed=seed,
            examples=setup.examples,
            validation=setup.validation_examples,
            epochs=self.recipe.epochs,
            lr=lr,
            fit_plain=self._fit_plain,
            to_inputs=self.model.network_inputs,
            device=self.hardware.device,
            pretrained=setup.blueprint.pretrained,
            frozen=spec.frozen,
            once=self.shared_work,
        )
        self.parts = JoinedParts(spec, self.run)
        for member in range(spec.networks):
            self.model.members.append(self.parts.wrap(self._network(member), member))
        self.model.place(self.hardware.device)
        transforms = [*self._plain, *self.parts.seams.transforms]
        self.seams = replace(self.parts.seams, transforms=transforms)

    def fit(self, examples: Examples, recipe: Recipe, observers: Sequence[Observer]) -> Effort:
        seams = replace(self.seams, observers=[*self.seams.observers, *observers])
        return fit(
            self.model.members, examples, recipe, seams, seed=self.seed, hardware=self.hardware
        )

    def _network(self, member: int) -> nn.Module:
        return self.model.laid_out(self._build(self.seed, member), self.hardware.device)

    def _fit_plain(
        self, epochs: int, objective: Objective, is_done: Callable[[int], bool]
    ) -> tuple[nn.Module, Effort]:
        network = self._network(0)
        effort = fit(
            nn.ModuleList([network]),
            self.run.examples,
            replace(self.recipe, epochs=epochs),
            Seams(transforms=self._plain, objective=objective),
            seed=self.seed,
            hardware=self.hardware,
            is_done=is_done,
        )
        return network, effort
