"""The cost of SAM's step and of USEFUL's probe, and the guard on CIFAR-10N's real wrong labels."""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import torch
from timing import random_setup, ratio, stepper

from shiftproof.data.sources import open_data
from shiftproof.methods.spec import parse_spec
from shiftproof.study.attempt import Attempt
from shiftproof.study.progress import Progress
from shiftproof.study.settings import TrainingOptions
from shiftproof.study.setup import Setup, prepare

FORMS = {"sam": 1, "sam:adaptive=true": 1, "sam:every=2": 2}  # The steps in one cycle.


def step(model: str, seconds: float) -> None:
    setup = random_setup(model, side=32, batch_size=128)
    for form, steps in FORMS.items():
        rival, plain = (
            stepper(setup, Attempt(setup, parse_spec(text), 0), steps) for text in (form, "erm")
        )
        print(f"{form}, {model}: {ratio(setup, rival, plain, seconds)} × a plain step")


def probe(model: str, root: Path | None, limit: int | None) -> None:
    """The whole plan (fit, outputs, clusters), between the two halves of a plain run's steps."""
    setup = real_setup("cifar10", model, root, limit)
    setup = replace(setup, recipe=replace(setup.recipe, epochs=10))
    plain, useful = (Attempt(setup, parse_spec(name), 0) for name in ("erm", "useful"))
    half = replace(setup.recipe, epochs=5)
    seconds = plain.fit(setup.examples, half, []).seconds
    started = time.perf_counter()
    useful.parts.plan(setup.examples)
    planning = time.perf_counter() - started
    seconds += plain.fit(setup.examples, half, []).seconds
    print(f"The probe, {model}: {planning / seconds:.1%} of a plain run of 10 epochs")


def guard(model: str, root: Path | None, seeds: int) -> None:
    setup = real_setup("cifar10n", model, root, None)
    train = setup.splits.train
    clean = open_data("cifar10", root=root)["train"].read(setup.blueprint.geometry, train.classes)
    rows = torch.tensor([int(name.partition("[")[2][:-1]) for name in train.names])
    assert torch.equal(train.images[:], clean.images[rows])
    wrong = train.labels != clean.labels[rows]
    for seed in range(seeds):
        attempt = Attempt(setup, parse_spec("useful"), seed)
        attempt.parts.plan(setup.examples)
        pace = attempt.run.findings.pace
        # The guard's rule was checked on the even rows.
        for name, part in (("all", rows >= 0), ("odd rows", rows % 2 == 1)):
            slow, doubled = pace.slow & part, pace.stressed & part
            print(
                f"seed {seed}, {name}: wrong labels {wrong[part].double().mean():.1%} of the set, "
                f"{wrong[slow].double().mean():.1%} of the slow, "
                f"{wrong[doubled].double().mean():.1%} of the doubled; "
                f"{doubled[slow & ~wrong].double().mean():.1%} of the right slow ones are doubled",
                flush=True,
            )


def real_setup(data: str, model: str, root: Path | None, limit: int | None) -> Setup:
    options = TrainingOptions(model=model, limit=limit, batch_size=128)
    return prepare(open_data(data, root=root), options, Progress(visible=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("step", "probe", "guard"))
    parser.add_argument("--model", default="small-cnn")
    parser.add_argument("--data-root", type=Path)
    parser.add_argument("--seconds", type=float, default=30, help="step: for each form")
    parser.add_argument("--limit", type=int, help="probe: the number of training images")
    parser.add_argument("--seeds", type=int, default=3, help="guard")
    arguments = parser.parse_args()
    if arguments.what == "step":
        step(arguments.model, arguments.seconds)
    elif arguments.what == "probe":
        probe(arguments.model, arguments.data_root, arguments.limit)
    else:
        guard(arguments.model, arguments.data_root, arguments.seeds)


if __name__ == "__main__":
    main()
