"""The one training loop. It knows the four seams, and no method."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from shiftproof.core.batch import Batch, Step
from shiftproof.core.seams import BatchTransform, GradientRule, Objective, Observer
from shiftproof.core.seeds import derive_seed, global_seed
from shiftproof.data.batches import Examples
from shiftproof.training import plain
from shiftproof.training.hardware import Hardware
from shiftproof.training.recipe import Recipe


class DivergenceError(ArithmeticError):
    """The loss or the outputs stopped being numbers."""


@dataclass(frozen=True, kw_only=True)
class Seams:
    transforms: Sequence[BatchTransform] = ()
    objective: Objective = plain.cross_entropy
    gradient_rule: GradientRule = plain.one_gradient
    observers: Sequence[Observer] = ()


@dataclass(frozen=True)
class Effort:
    """The optimiser steps and their time, data included and work between epochs left out."""

    steps: int
    seconds: float


def fit(
    members: nn.ModuleList,
    examples: Examples,
    recipe: Recipe,
    seams: Seams,
    *,
    seed: int,
    hardware: Hardware,
    is_done: Callable[[int], bool] = lambda epochs: False,
    own_rates: Mapping[nn.Module, float] | None = None,
) -> Effort:
    """Train `members`, which are on the hardware's device, in place.

    `is_done` is given the number of finished epochs after each, and may end the fit early.
    `own_rates` gives some layers another peak learning rate.
    """
    trainer = Trainer(members, recipe, seams, hardware, own_rates)
    steps_per_epoch = examples.steps_per_epoch(recipe.batch_size)
    total = steps_per_epoch * recipe.epochs
    seconds = 0.0
    for epoch in range(recipe.epochs):
        started = time.perf_counter()
        members.train()
        for layer in trainer.momenta if recipe.keeps_statistics else ():
            layer.eval()
        loss_sum = torch.zeros((), device=hardware.device)
        batches = examples.batches(recipe.batch_size, seed, epoch, hardware.device)
        for index, batch in enumerate(batches, start=epoch * steps_per_epoch):
            loss_sum += trainer.train_step(batch, Step(seed, index, total, epoch))
        # The only read from the device in an epoch, so the host never waits for a step.
        loss = loss_sum.item() / (steps_per_epoch * len(members))
        seconds += time.perf_counter() - started
        if not math.isfinite(loss):
            raise DivergenceError(f"the loss became {loss} in epoch {epoch + 1}; try a lower lr")
        for observer in seams.observers:
            observer.after_epoch(members, epoch, loss)
        if is_done(epoch + 1):
            break
    members.zero_grad()
    return Effort(steps_per_epoch * (epoch + 1), seconds)


class Trainer:
    """The state that lasts from one step to the next."""

    def __init__(
        self,
        members: nn.ModuleList,
        recipe: Recipe,
        seams: Seams,
        hardware: Hardware,
        own_rates: Mapping[nn.Module, float] | None = None,
    ) -> None:
        self.members = members
        self.recipe = recipe
        self.seams = seams
        self.hardware = hardware
        self.transforms = sorted(seams.transforms, key=lambda transform: transform.stage)
        self.optimizer = recipe.build_optimizer(members, hardware, own_rates)
        self.scaler = hardware.scaler()
        hardware.keep_freed_memory()
        self.momenta = {
            layer: layer.momentum
            for layer in members.modules()
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d) and layer.momentum
        }

    def train_step(self, batch: Batch, step: Step) -> Tensor:
        for transform in self.transforms:
            batch = transform(batch, step)

        def backpropagate() -> Tensor:
            dropout_seed = derive_seed(step.seed, "dropout", step.index)
            with global_seed(dropout_seed, self.hardware.device), self.hardware.autocast():
                loss = self.seams.objective(self.members, batch, step)
            self.scaler.scale(loss).backward()
            return loss.detach()

        self._follow_schedules(step)
        self.optimizer.zero_grad()
        loss = self.seams.gradient_rule(self.members, backpropagate, step)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        for observer in self.seams.observers:
            observer.after_step(self.members, step)
        return loss

    def _follow_schedules(self, step: Step) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = group["scale"] * self.recipe.rate_at(step.index, step.total)
        # A plain mean at first, or a short run would predict with batch norm's initial statistics.
        for layer, momentum in self.momenta.items():
            layer.momentum = max(momentum, 1 / (step.index + 1))
