"""What each remedy costs, against plain training."""

import itertools
import resource
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

import torch

import shiftproof
from benchmarks.contexts import cifar_context, learner_for, random_context, stepper
from benchmarks.forward_mode import ForwardMode
from benchmarks.timing import Options, Row, Timer, ratio, timer
from shiftproof.methods.forde.second_order.mode import FastSecondOrder
from shiftproof.models import saved


def anchoring(options: Options) -> Iterator[Row]:
    for model, side, batch_size in (
        ("small-cnn", 32, 128),
        ("resnet18", 224, 8),
        ("deit_tiny_patch16_224", 224, 8),
    ):
        context = random_context(model, side, batch_size, batches=8)
        learners = {name: learner_for(context, name) for name in ("anchor", "erm")}
        found = ratio(*(stepper(context, each) for each in learners.values()), options.seconds)
        yield Row(
            f"An `anchor` step: `{model}`, {side} px", "A plain step", "≤ 1.05× the time", found
        )
        images = context.splits.train.images[: batch_size // 2].to(context.hardware.device)
        sides = []
        for name, learner in learners.items():
            saved.save(learner.model, options.scratch / model / name, {})
            loaded = shiftproof.load(options.scratch / model / name).place(context.hardware.device)
            sides.append(
                timer(torch.no_grad()(partial(loaded, images)), context.hardware.synchronize)
            )
        yield Row("Its prediction", "A plain model's", "", ratio(*sides, options.seconds / 4))


def forde(options: Options) -> Iterator[Row]:
    context = random_context("small-cnn")
    plain = stepper(context, learner_for(context, "ensemble"))
    forms = {
        f"A `{form}` step": learner_for(context, form) for form in ("forde", "forde:exact=true")
    }
    forward = learner_for(context, "ensemble")
    forms["The exact step in forward mode"] = replace(
        forward, seams=replace(forward.seams, objective=ForwardMode(forward.run.spectrum().weigh))
    )
    for what, learner in forms.items():
        found = ratio(stepper(context, learner), plain, options.seconds)
        yield Row(what, "A plain ensemble's, of four `small-cnn`", "", found)


def forde_by_default(options: Options) -> Iterator[Row]:
    """Smaller data sets get smaller batches. Each timing covers 256 examples."""
    for batch_size in (32, 64, 128):
        context = random_context("quick-cnn", batch_size=batch_size)
        sides = (
            stepper(context, learner_for(context, f"{name}:members=3"), 256 // batch_size)
            for name in ("forde", "ensemble")
        )
        what = f"`forde` steps of three `quick-cnn`, batch {batch_size}"
        yield Row(what, "A plain ensemble's", "≤ 1.5× the time", ratio(*sides, options.seconds))


def second_derivatives(options: Options) -> Iterator[Row]:
    """FoRDE's hand-written layers stay only while they make a step at least a fifth faster."""
    for model, form in itertools.product(("quick-cnn", "small-cnn"), ("forde", "forde:exact=true")):
        context = random_context(model)
        ours = stepper(context, learner_for(context, form))
        stock = stepper(context, learner_for(context, form))

        def by_autograd(stock: Timer = stock) -> float:
            with patch.object(FastSecondOrder, "__torch_function__", _unchanged):
                return stock()

        found = ratio(by_autograd, ours, options.seconds)
        what = f"A `{form}` step of `{model}`"
        yield Row(what, "Autograd's second derivatives", "≥ 1.2× as fast", found)


def _unchanged(mode: object, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    return function(*args, **(kwargs or {}))


def forde_memory(options: Options) -> Iterator[Row]:
    """The whole process's peak, with enough images for the largest sample that PCA takes."""
    context = random_context("resnet18", side=224, batch_size=16, batches=64)
    stepper(context, learner_for(context, "forde:exact=true"), steps=2)()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux counts KiB.
    what = "The peak memory of `forde:exact=true`: four ResNet-18, 224 px, batch 16"
    yield Row(what, "", "", f"{peak:.1f} GB")


def sam(options: Options) -> Iterator[Row]:
    context = random_context("small-cnn")
    for form, cycle in {"sam": 1, "sam:adaptive=true": 1, "sam:every=2": 2}.items():
        sides = (stepper(context, learner_for(context, text), cycle) for text in (form, "erm"))
        target = "≤ 2.05× the time" * (cycle == 1)
        yield Row(f"A `{form}` step", "A plain step", target, ratio(*sides, options.seconds))


def warm_up(options: Options) -> Iterator[Row]:
    """The whole plan (fit, outputs, clusters), between the two halves of a plain run's steps."""
    context = cifar_context(options, "slim-cnn", 6400)
    plain, half = learner_for(context, "erm"), replace(context.recipe, epochs=5)
    seconds = plain.fit(context.examples, half, []).seconds
    planning = timer(learner_for(context, "useful").plan, context.hardware.synchronize)()
    seconds += plain.fit(context.examples, half, []).seconds
    against = "A plain run: `slim-cnn`, 6,400 images, 10 epochs"
    yield Row("USEFUL's warm-up", against, "≤ 15% of the time", f"{planning / seconds:.1%}")
