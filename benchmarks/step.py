"""What the loop adds to a step."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F

from benchmarks.contexts import learner_for, random_context, stepper
from benchmarks.timing import Options, Row, Timer, ratio, timer
from shiftproof.fitting.context import FitContext

MODEL = "small-cnn"


def against_a_bare_step(options: Options) -> Iterator[Row]:
    context = random_context(MODEL)
    ours = stepper(context, learner_for(context, "erm"))
    what = f"A training step of `{MODEL}`, data and augmentation included"
    yield Row(
        what,
        "A bare PyTorch step on a fixed batch",
        "≤ 1.05× the time",
        ratio(ours, bare_step(context), options.seconds),
    )


def bare_step(context: FitContext) -> Timer:
    """In our memory layout and precision, with a fused optimiser."""
    learner, hardware = learner_for(context, "erm"), context.hardware
    network, rows = learner.model.members[0].train(), torch.arange(context.recipe.batch_size)
    inputs, labels = learner.run.inputs(rows), context.examples.labels[rows].to(hardware.device)
    optimizer = torch.optim.SGD(network.parameters(), 0.01, momentum=0.9, nesterov=True, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        with hardware.autocast():
            loss = F.cross_entropy(network(inputs), labels)
        loss.backward()
        optimizer.step()

    return timer(step, hardware.synchronize)
