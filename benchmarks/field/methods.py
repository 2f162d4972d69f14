"""The research methods in the trained member's place, each with as many gradients.

Every network goes on from one start with 50 random labels, and is scored alone. They work at 64 px,
as `auto` does for small images, which takes a third of the time.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import nn

from benchmarks.field.shift import Shift, scores
from shiftproof.features.backbones import SMALL
from shiftproof.field.members import recipe
from shiftproof.field.members.recipe import Lesson, loss_of
from shiftproof.field.members.tuning import FOLDS, viewed
from shiftproof.methods.anchor import Anchored
from shiftproof.methods.forde import FoRDELoss
from shiftproof.methods.merging import average, interpolate
from shiftproof.methods.mixup import mixup
from shiftproof.methods.sam import sam_backward
from shiftproof.methods.useful import useful_weights

_LABELS, _RATE = 50, 0.7


class _Ensemble(nn.ModuleList):
    def forward(self, inputs):
        return sum(member(inputs) for member in self)


def methods(shift: Shift, draw: int, scratch: Path) -> Iterator[dict]:
    (given, scored), tuner, classes = (
        shift.halves(draw),
        shift.outcome.team.tuner,
        len(shift.classes),
    )
    small = replace(tuner.preprocessing.geometry, height=SMALL, width=SMALL)
    tuner = replace(
        tuner, preprocessing=replace(tuner.preprocessing, geometry=small), folder=scratch / "small"
    )
    if not tuner.has_started:
        tuner.train_start(lambda: None)
    start, steps, rows = tuner.started().state, tuner.steps, given[:_LABELS]
    new = partial(tuner.backbone, classes)
    first, draws = new(start), torch.Generator().manual_seed(draw)
    images, start = viewed(first, shift.outcome.field.images.images), first.network.state_dict()
    lesson = tuner.lesson(first, classes) + Lesson.of(
        images[rows], shift.labels[rows], classes, in_field=True
    )
    inputs = first.normalise(lesson.images)

    def trained(count=steps, seed=0, lesson=lesson, wrap=lambda network: network, **more):
        backbone = new(start)
        backbone.network = wrap(backbone.network)
        recipe.train(
            backbone, lesson, count, tuner.hardware, seed=10 * draw + seed, rate=_RATE, **more
        )
        return backbone.network

    def mixed(*networks, alpha=1.0):
        return new(interpolate(start, average([x.state_dict() for x in networks]), alpha)).network

    def blended(network, inputs, targets):
        loss_of(network, *mixup(inputs, targets, alpha=0.4, generator=draws)).backward()

    def sharpness_aware(network, inputs, targets):
        sam_backward(network, lambda: loss_of(network, inputs, targets))

    def stressed():
        with torch.no_grad():
            logits = torch.cat([first.network(part) for part in inputs.split(64)])
        weights = useful_weights(logits, lesson.targets.argmax(dim=1))
        return replace(lesson, weights=lesson.weights * weights)

    def repelled():
        loss = FoRDELoss(inputs)

        def backward(members, inputs, targets):
            loss(members, inputs, 0.9 * targets + 0.1 / classes).backward()

        ensemble = _Ensemble(new(start).network for _ in range(FOLDS))
        return trained(steps // FOLDS, wrap=lambda _: ensemble, backward=backward)

    plain = trained()
    networks = {
        "the start": lambda: first.network,
        "one network": lambda: plain,
        "soup": lambda: mixed(*(trained(steps // FOLDS, seed) for seed in range(FOLDS))),
        "WiSE-FT": lambda: mixed(plain, alpha=0.5),
        "BANG": lambda: mixed(trained(backward=blended), alpha=0.5),
        "SAM": lambda: trained(steps // 2, backward=sharpness_aware),
        "USEFUL": lambda: trained(lesson=stressed()),
        "anchoring": lambda: trained(
            wrap=partial(Anchored, references=inputs, pretrained=True, generator=draws)
        ),
        "FoRDE": lambda: mixed(*repelled()),
    }
    for name, make in networks.items():
        network = make()
        with torch.no_grad():
            guesses = torch.cat(
                [network(first.normalise(x)) for x in images[scored].split(64)]
            ).argmax(1)
        yield {"method": name} | scores(guesses, guesses < 0, shift.labels[scored])
