"""An epoch of CIFAR-10 images, with one network and one augmentation on every side."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torchvision.transforms import v2

from benchmarks.contexts import cifar_context, learner_for
from benchmarks.peers import peer
from benchmarks.timing import Options, Row, Timer, ratio, timer
from shiftproof.data.storage import default_root
from shiftproof.fitting.context import FitContext
from shiftproof.methods.augmix import augmix
from shiftproof.methods.trivialaugment import trivial_augment

IMAGES = 2048  # Short epochs let the sides take turns, so that both meet the same machine.
LOOP = "A torchvision `DataLoader` loop"


def plain(options: Options) -> Iterator[Row]:
    context, what = cifar_context(options, "small-cnn", IMAGES), "A CIFAR-10 epoch"
    ours, target = _our_epoch(context, "erm"), "≥ 1.3× as fast"
    with _peer(options, context, "torch-uncertainty", "erm") as ask:
        yield Row(what, "torch-uncertainty", target, ratio(ask, ours, options.seconds))
    yield from _against_a_loop(options, context, "erm", Row("The same", LOOP, target, ""))


def augmented(options: Options) -> Iterator[Row]:
    context = cifar_context(options, "small-cnn", IMAGES)
    batch, draws = context.splits.train.images[:128], torch.Generator()
    for method, batched, single in (
        ("trivialaugment", trivial_augment, v2.TrivialAugmentWide()),
        ("augmix", augmix, v2.AugMix(all_ops=False)),
    ):
        against = "The same with torchvision's transform, image by image"
        row = Row(f"An epoch with `{method}`", against, "≥ 2× as fast", "")
        yield from _against_a_loop(options, context, method, row)
        pictures = list(map(v2.functional.to_pil_image, batch))
        theirs = timer(partial(lambda edit, all_: list(map(edit, all_)), single, pictures))
        found = ratio(theirs, timer(partial(batched, batch, draws)), options.seconds / 10)
        yield Row(f"`{method}` alone", "torchvision's, on Pillow images", "", found)


def _against_a_loop(options: Options, context: FitContext, method: str, row: Row) -> Iterator[Row]:
    """The loop as tutorials write it, and then with the two settings that speed ours most."""
    ours, tuned = _our_epoch(context, method), "That loop in our memory layout and precision"
    with _peer(options, context, "loop", method) as ask:
        workers = _faster_loader(ask)
        usual = partial(ask, workers, False)
        yield row._replace(measured=ratio(usual, ours, options.seconds, warm=True))
        yield Row("The same", tuned, "", ratio(partial(ask, workers, True), ours, options.seconds))


def _our_epoch(context: FitContext, method: str) -> Timer:
    """Already warm."""
    learner, recipe = learner_for(context, method), replace(context.recipe, epochs=1)
    epoch = timer(lambda: learner.fit(context.examples, recipe, []), context.hardware.synchronize)
    epoch()
    return epoch


def _faster_loader(ask: Callable[..., float]) -> int:
    """The peer gets the better of no workers and two. Its first epoch warms it up."""
    ask(2, False)
    return min((0, 2), key=lambda workers: ask(workers, False))


def _peer(
    options: Options, context: FitContext, kind: str, method: str
) -> AbstractContextManager[Any]:
    where = {
        "root": str(options.data_root or default_root()),
        "device": context.hardware.device.type,
    }
    work = {"method": method, "images": IMAGES, "precision": context.hardware.precision}
    return peer(options.peers, "epochs", kind=kind, **work, **where)
