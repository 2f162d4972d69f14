"""What each remedy costs, against plain training."""

import resource
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch

import shiftproof
from benchmarks.forward_mode import ForwardMode
from benchmarks.setups import attempt_at, cifar_setup, random_setup, stepper
from benchmarks.timing import Options, Row, ratio, timer
from shiftproof.models import saved


def anchoring(options: Options) -> Iterator[Row]:
    for model, side, batch_size in (
        ("small-cnn", 32, 128),
        ("resnet18", 224, 8),
        ("deit_tiny_patch16_224", 224, 8),
    ):
        setup = random_setup(model, side, batch_size, batches=8)
        attempts = {name: attempt_at(setup, name) for name in ("anchor", "erm")}
        found = ratio(*(stepper(setup, each) for each in attempts.values()), options.seconds)
        yield Row(
            f"An `anchor` step: `{model}`, {side} px", "A plain step", "≤ 1.05× the time", found
        )
        images = setup.splits.train.images[: batch_size // 2].to(setup.hardware.device)
        sides = []
        for name, attempt in attempts.items():
            saved.save(attempt.model, options.scratch / model / name, {})
            loaded = shiftproof.load(options.scratch / model / name).place(setup.hardware.device)
            sides.append(
                timer(torch.no_grad()(partial(loaded, images)), setup.hardware.synchronize)
            )
        yield Row("Its prediction", "A plain model's", "", ratio(*sides, options.seconds / 4))


def forde(options: Options) -> Iterator[Row]:
    setup = random_setup("small-cnn")
    plain = stepper(setup, attempt_at(setup, "ensemble"))
    forms = {f"A `{form}` step": attempt_at(setup, form) for form in ("forde", "forde:exact=true")}
    forward = forms["The exact step in forward mode"] = attempt_at(setup, "ensemble")
    forward.seams = replace(forward.seams, objective=ForwardMode(forward.run.spectrum().weigh))
    for what, attempt in forms.items():
        found = ratio(stepper(setup, attempt), plain, options.seconds)
        yield Row(what, "A plain ensemble's, of four `small-cnn`", "", found)


def forde_memory(options: Options) -> Iterator[Row]:
    """The whole process's peak, with enough images for the largest sample that PCA takes."""
    setup = random_setup("resnet18", side=224, batch_size=16, batches=64)
    stepper(setup, attempt_at(setup, "forde:exact=true"), steps=2)()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux counts KiB.
    what = "The peak memory of `forde:exact=true`: four ResNet-18, 224 px, batch 16"
    yield Row(what, "", "", f"{peak:.1f} GB")


def sam(options: Options) -> Iterator[Row]:
    setup = random_setup("small-cnn")
    for form, cycle in {"sam": 1, "sam:adaptive=true": 1, "sam:every=2": 2}.items():
        sides = (stepper(setup, attempt_at(setup, text), cycle) for text in (form, "erm"))
        target = "≤ 2.05× the time" * (cycle == 1)
        yield Row(f"A `{form}` step", "A plain step", target, ratio(*sides, options.seconds))


def probe(options: Options) -> Iterator[Row]:
    """The whole plan (fit, outputs, clusters), between the two halves of a plain run's steps."""
    setup = cifar_setup(options, "slim-cnn", 6400)
    plain, half = attempt_at(setup, "erm"), replace(setup.recipe, epochs=5)
    seconds = plain.fit(setup.examples, half, []).seconds
    planning = timer(attempt_at(setup, "useful").plan, setup.hardware.synchronize)()
    seconds += plain.fit(setup.examples, half, []).seconds
    against = "A plain run: `slim-cnn`, 6,400 images, 10 epochs"
    yield Row("USEFUL's probe", against, "≤ 15% of the time", f"{planning / seconds:.1%}")
