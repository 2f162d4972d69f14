"""What the cost benchmarks share. Run them on an idle machine."""

import itertools
import time
from collections.abc import Callable

import numpy as np
import torch
from torch.utils.data import TensorDataset

from shiftproof.core.batch import Step
from shiftproof.data.sources import open_data
from shiftproof.study.attempt import Attempt
from shiftproof.study.progress import Progress
from shiftproof.study.settings import TrainingOptions
from shiftproof.study.setup import Setup, prepare
from shiftproof.training.trainer import Trainer

Work = Callable[[], object]


def ratio(setup: Setup, rival: Work, baseline: Work, seconds: float) -> str:
    """The sides take turns. Gives the median ratio of neighbouring timings, with a 95% interval."""

    def timed(work: Work) -> float:
        started = time.perf_counter()
        work()
        setup.hardware.synchronize()
        return time.perf_counter() - started

    for work in (rival, baseline) * 2:
        timed(work)
    ratios, deadline = [], time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        first, second, third, fourth = map(timed, (rival, baseline, baseline, rival))
        ratios.append((first + fourth) / (second + third))
    medians = np.median(np.random.default_rng(0).choice(ratios, (2000, len(ratios))), axis=1)
    low, high = np.quantile(medians, [0.025, 0.975])
    return f"{np.median(ratios):.3f} ({low:.3f} to {high:.3f})"


def stepper(setup: Setup, attempt: Attempt, steps: int = 1) -> Work:
    """So many training steps a call, with their data and augmentation."""
    trainer = Trainer(attempt.model.members.train(), attempt.recipe, attempt.seams, setup.hardware)
    size, device = attempt.recipe.batch_size, setup.hardware.device
    epochs = (setup.examples.batches(size, 0, epoch, device) for epoch in itertools.count())
    losses = (
        trainer.train_step(batch, Step(0, index, 10_000, 0))
        for index, batch in enumerate(itertools.chain.from_iterable(epochs))
    )
    return lambda: list(itertools.islice(losses, steps))


def random_setup(model: str, side: int, batch_size: int, batches: int = 4) -> Setup:
    """Random images, of which `batches` whole batches remain after the splits."""
    count = batches * batch_size * 5 // 4
    draws = torch.Generator().manual_seed(0)
    images = torch.randint(256, (count, 3, side, side), dtype=torch.uint8, generator=draws)
    data = open_data(TensorDataset(images, torch.arange(count) % 8))
    options = TrainingOptions(model=model, batch_size=batch_size)
    return prepare(data, options, Progress(visible=False))
