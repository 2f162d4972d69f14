"""Data and training steps to measure."""

import itertools

import torch
from torch.utils.data import TensorDataset

from benchmarks.timing import Options, Timer, timer
from shiftproof.core.batch import Step
from shiftproof.core.progress import Progress
from shiftproof.data.reading import Reading
from shiftproof.data.sources import open_data
from shiftproof.fitting.context import FitContext, prepare
from shiftproof.fitting.learner import Learner
from shiftproof.fitting.options import TrainingOptions
from shiftproof.methods.spec import parse_spec
from shiftproof.training.trainer import Trainer


def random_context(
    model: str, side: int = 32, batch_size: int = 128, batches: int = 4
) -> FitContext:
    """Random images, of which `batches` whole batches remain after the splits."""
    count = batches * batch_size * 5 // 4
    draws = torch.Generator().manual_seed(0)
    images = torch.randint(256, (count, 3, side, side), dtype=torch.uint8, generator=draws)
    data = open_data(TensorDataset(images, torch.arange(count) % 8))
    options = TrainingOptions(model=model, batch_size=batch_size)
    return prepare(data, options, Progress(visible=False))


def cifar_context(options: Options, model: str, images: int) -> FitContext:
    training = TrainingOptions(model=model, limit=images, batch_size=128, epochs=10)
    return prepare(
        open_data("cifar10", reading=Reading(data_root=options.data_root)),
        training,
        Progress(visible=False),
    )


def learner_for(context: FitContext, method: str) -> Learner:
    return Learner.of(context, parse_spec(method), 0)


def stepper(context: FitContext, learner: Learner, steps: int = 1) -> Timer:
    """So many training steps a call, with their data and augmentation."""
    trainer = Trainer(
        learner.model.members.train(), learner.recipe, learner.seams, context.hardware
    )
    size, device = learner.recipe.batch_size, context.hardware.device
    epochs = (context.examples.batches(size, 0, epoch, device) for epoch in itertools.count())
    losses = (
        trainer.train_step(batch, Step(0, index, 10_000, 0))
        for index, batch in enumerate(itertools.chain.from_iterable(epochs))
    )
    return timer(lambda: list(itertools.islice(losses, steps)), context.hardware.synchronize)
