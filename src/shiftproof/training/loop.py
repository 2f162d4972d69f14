"""The one training loop: epochs, and the checkpoints between and inside them."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from shiftproof.core.batch import Step
from shiftproof.data.batches import Examples
from shiftproof.training.checkpoints import NOWHERE, Checkpoint, nested, part_of
from shiftproof.training.hardware import Hardware
from shiftproof.training.recipe import Recipe
from shiftproof.training.trainer import Seams, Trainer

SECONDS_BETWEEN_CHECKPOINTS = 180


class DivergenceError(ArithmeticError):
    """The loss or the outputs stopped being numbers."""


@dataclass(frozen=True)
class Effort:
    """The optimiser steps and their time, data included and work between epochs left out.

    Attributes:
        earlier_seconds: All the time that the fit had taken when it was last stopped.
    """

    steps: int
    seconds: float
    earlier_seconds: float = 0.0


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
    checkpoint: Checkpoint = NOWHERE,
) -> Effort:
    """Train `members`, which are on the hardware's device, in place.

    Args:
        is_done: Is given the number of finished epochs after each, and may end the fit early.
        own_rates: Gives some layers another peak learning rate.
        checkpoint: The fit goes on from here. One that had finished takes no further step.
    """
    trainer = Trainer(members, recipe, seams, hardware, own_rates)
    log = _Log(trainer, checkpoint)
    steps_per_epoch = examples.steps_per_epoch(recipe.batch_size)
    total = steps_per_epoch * recipe.epochs
    while not log.is_finished:
        epoch, done = divmod(log.steps, steps_per_epoch)
        trainer.start_epoch()
        for batch in examples.batches(recipe.batch_size, seed, epoch, hardware.device, done):
            log.count(trainer.train_step(batch, Step(seed, log.steps, total, epoch)))
            if log.is_due and log.steps % steps_per_epoch:
                log.stop_clock()
                log.save()
        log.stop_clock()
        loss = log.loss_sum.item() / (steps_per_epoch * len(members))
        if not math.isfinite(loss):
            raise DivergenceError(f"the loss became {loss} in epoch {epoch + 1}; try a lower lr")
        hardware.team.copy_buffers(members)
        for observer in seams.observers:
            observer.after_epoch(members, epoch, loss)
        log.loss_sum.zero_()
        log.is_finished = is_done(epoch + 1) or log.steps == total
        log.save()
    members.zero_grad()
    return Effort(log.steps, log.seconds, log.earlier_seconds)


class _Log:
    """How far a fit has come. The loss is summed on the device, so no step waits for it."""

    def __init__(self, trainer: Trainer, checkpoint: Checkpoint) -> None:
        self._trainer, self._checkpoint = trainer, checkpoint
        self.steps, self.seconds, self.earlier_seconds, self.is_finished = 0, 0.0, 0.0, False
        self.loss_sum = torch.zeros((), device=trainer.hardware.device)
        if (saved := checkpoint.read()) is not None:
            try:
                self._restore(saved)
            except (LookupError, RuntimeError, ValueError) as error:
                raise checkpoint.unusable(f"{type(error).__name__}: {error}") from error
        self._opened = self._saved = time.perf_counter()

    @property
    def is_due(self) -> bool:
        return time.perf_counter() - self._saved > SECONDS_BETWEEN_CHECKPOINTS

    def count(self, loss: Tensor) -> None:
        self.steps += 1
        self.loss_sum += loss

    def stop_clock(self) -> None:
        self._trainer.hardware.synchronize()
        self.seconds += time.perf_counter() - self._saved

    def save(self) -> None:
        """Also starts the clock again."""
        numbers = {
            "steps": self.steps,
            "seconds": self.seconds,
            "all_seconds": self.earlier_seconds + time.perf_counter() - self._opened,
            "is_finished": self.is_finished,
        }
        own = {name: torch.tensor(x, dtype=torch.float64) for name, x in numbers.items()}
        own["loss_sum"] = self.loss_sum
        self._checkpoint.write(nested({"log": own}) | self._trainer.state())
        self._saved = time.perf_counter()

    def _restore(self, saved: Mapping[str, Tensor]) -> None:
        own = part_of(saved, "log")
        self.steps, self.is_finished = int(own["steps"]), bool(own["is_finished"])
        self.seconds, self.earlier_seconds = float(own["seconds"]), float(own["all_seconds"])
        self.loss_sum.copy_(own["loss_sum"])
        self._trainer.restore(saved)
