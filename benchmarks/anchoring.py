"""What anchoring costs, as ratios to plain training and prediction. Run it on an idle machine.

The two sides take turns, and each figure is the median ratio of neighbouring timings.
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import TensorDataset

import shiftproof
from shiftproof.core.batch import Step
from shiftproof.data.sources import open_data
from shiftproof.methods import anchor
from shiftproof.methods.spec import parse_spec
from shiftproof.models import saved
from shiftproof.study.progress import Progress
from shiftproof.study.runs import Attempt
from shiftproof.study.settings import TrainingOptions
from shiftproof.study.setup import Setup, prepare
from shiftproof.training.loop import Trainer

CASES = {  # model: (side, batch size)
    "small-cnn": (32, 128),
    "cifar-wrn-40-2": (32, 128),
    "cifar-resnet18": (32, 128),
    "resnet18": (224, 16),
    "deit_tiny_patch16_224": (224, 16),
}
Work = Callable[[], object]


def ratio(setup: Setup, rival: Work, baseline: Work, seconds: float) -> str:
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


def stepper(setup: Setup, attempt: Attempt) -> Work:
    """One training step a call, with its data and augmentation."""
    trainer = Trainer(attempt.model.members.train(), attempt.recipe, attempt.seams, setup.hardware)
    size, device = attempt.recipe.batch_size, setup.hardware.device
    epochs = (setup.examples.batches(size, 0, epoch, device) for epoch in itertools.count())
    steps = (
        trainer.train_step(batch, Step(0, index, 10_000, 0))
        for index, batch in enumerate(itertools.chain.from_iterable(epochs))
    )
    return steps.__next__


def measure(model: str, seconds: float, scratch: Path) -> list[str]:
    side, batch_size = CASES[model]
    count = 5 * batch_size  # Four whole batches remain after the splits.
    images = torch.randint(256, (count, 3, side, side), dtype=torch.uint8)
    data = open_data(TensorDataset(images, torch.arange(count) % 8))
    options = TrainingOptions(model=model, batch_size=batch_size)
    setup = prepare(data, options, Progress(visible=False))
    attempts = {name: Attempt(setup, parse_spec(name), 0) for name in ("anchor", "erm")}
    step = ratio(setup, *(stepper(setup, attempt) for attempt in attempts.values()), seconds)

    for name, attempt in attempts.items():
        saved.save(attempt.model, scratch / name, {})
    device = setup.hardware.device
    folded, plain = (shiftproof.load(scratch / name).place(device) for name in attempts)
    unfolded = anchor.load(scratch / "anchor", predict="one").place(device)
    inputs = images[: batch_size // 2].to(device) / 255
    with torch.no_grad():
        predict = ratio(setup, lambda: folded(inputs), lambda: plain(inputs), seconds / 2)
        gap = (folded(inputs) - unfolded(inputs)).abs().max().item()
    return [f"`{model}`", f"{side} px", step, predict, f"{gap:.0e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--seconds", type=float, default=30, help="for each model's steps")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    print("| Network | Size | Training step | Folded prediction | Folded against unfolded |")
    print("|---|---|---|---|---|")
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as scratch:
            print(
                "|", " | ".join(measure(model, arguments.seconds, Path(scratch))), "|", flush=True
            )


if __name__ == "__main__":
    main()
