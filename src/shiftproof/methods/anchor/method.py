"""Anchoring as a method: a wider first layer, and a transform that makes the pairs."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn

from shiftproof.core.batch import Batch, Step
from shiftproof.core.seams import Stage
from shiftproof.core.seeds import generator
from shiftproof.core.transfer import send
from shiftproof.methods.anchor.draws import draw_masked, draw_stored, warn_if_few
from shiftproof.methods.anchor.synthetic import SAMPLE, noise_like
from shiftproof.methods.base import Method, Parts, RunContext
from shiftproof.models.anchoring.network import AnchoredNetwork, Prediction, pair

_FEWEST_FOR_NOISE = 100  # A network that has met only a few references depends on those.


@dataclass(frozen=True, kw_only=True)
class Anchor(Method):
    """The network reads [r, x − r] for a random training image r, and at times [0, x − r].

    Attributes:
        mask: The probability of hiding the reference, or with `per=penalty` that loss's weight.
        per: One masking draw a `batch`, one a `sample`, or both forms in every step (`penalty`).
        target: What a masked input should predict: its true `label`, or all classes alike.
        references: The size of the reference set; the whole training set if None.
        draw: Training takes its references from that `set`, or from the augmented `batch`.
        store: The model keeps `synthetic` references for prediction, or `real` training images.
        predict, passes, rescale: See `Prediction`.
        frozen: Anchor a small head on the frozen pretrained network's features.
    """

    name = "anchor"
    summary = (
        "Shows the network each image as its difference from a random reference image, so that "
        "it must learn what holds whatever the reference."
    )

    mask: float = 0.2
    per: Literal["batch", "sample", "penalty"] = "batch"
    target: Literal["label", "uniform"] = "label"
    references: int | None = None
    draw: Literal["set", "batch"] = "set"
    store: Literal["synthetic", "real"] = "synthetic"
    predict: Literal["one", "mean", "nearest"] = "one"
    passes: int = 8
    rescale: bool = False
    frozen: bool = False

    def __post_init__(self) -> None:
        self.require("mask", 0 <= self.mask < 1, "at least 0 and below 1")
        self.require("references", self.references is None or self.references >= 1, "at least 1")
        self.require("draw", self.draw == "set" or not self.references, "set, given `references`")
        if self.predict == "mean" and self.references is not None:
            self.require("passes", self.passes <= self.references, "at most `references`")
        self.prediction()

    def prediction(self) -> Prediction:
        return Prediction(predict=self.predict, passes=self.passes, rescale=self.rescale)

    def trains_heads(self) -> bool:
        return self.frozen

    def needs_images(self) -> bool:
        return not self.frozen

    def work_per_step(self) -> float:
        return 2.0 if self.per == "penalty" else 1.0

    def parts(self, run: RunContext) -> Parts:
        images = len(run.examples.images)
        enough = self.references is None or self.references <= images
        self.require("references", enough, f"at most the {images} training images")
        is_general = self.store == "real" or (self.references or math.inf) >= _FEWEST_FOR_NOISE
        self.require("references", is_general, f"at least {_FEWEST_FOR_NOISE}, unless store=real")
        shuffled = torch.randperm(images, generator=generator(run.seed, "reference set"))
        reference_set = shuffled[: self.references]
        warn_if_few(len(reference_set), self.mask)

        def wrap(network: nn.Module, member: int) -> nn.Module:
            if isinstance(network, AnchoredNetwork):  # Training starts from an anchored model.
                network.prediction = self.prediction()
            else:
                draws = generator(run.seed, "anchored network", member)
                stored = reference_set[draw_stored(len(reference_set), self.passes, draws)]
                fresh_start = None if run.pretrained else draws
                network = AnchoredNetwork(
                    network, run.inputs(stored), self.prediction(), fresh_start
                )
            hide(network, member)
            return network

        def hide(network: nn.Module, member: int) -> None:
            if self.store == "synthetic":
                assert isinstance(network, AnchoredNetwork)
                draws = generator(run.seed, "synthetic references", member)
                sample, count = run.inputs(shuffled[:SAMPLE]), len(network.references)
                network.references.copy_(noise_like(sample, count, network.channel_axis, draws))

        def finish(members: nn.ModuleList) -> None:
            """A checkpoint of release 0.2 brings training images back."""
            for member, network in enumerate(members):
                hide(network, member)

        return Parts(wrap=wrap, transforms=[Pairing(self, run, reference_set)], finish=finish)


@dataclass(frozen=True, eq=False)
class Pairing:
    settings: Anchor
    run: RunContext
    reference_set: Tensor
    stage = Stage.WRAP

    def __call__(self, batch: Batch, step: Step) -> Batch:
        count, settings = len(batch), self.settings
        draws = step.generator("references")
        if settings.draw == "batch":
            order = torch.randperm(count, generator=draws)
            references = batch.inputs[send(order, batch.inputs.device)]
        else:
            picks = torch.randint(len(self.reference_set), (count,), generator=draws)
            references = self.run.inputs(self.reference_set[picks])
        if settings.per == "penalty":
            batch = _twice(batch, second_weight=settings.mask)
            references = torch.cat([references, references])
            masked = torch.arange(2 * count) >= count
        else:
            masked = draw_masked(count, settings.mask, settings.per, step.generator("masking"))

        masked = send(masked.contiguous(), references.device)
        targets = batch.targets
        if settings.target == "uniform":
            targets = targets.masked_fill(masked[:, None], 1 / targets.shape[1])
        return replace(batch, inputs=pair(batch.inputs, references, masked), targets=targets)


def _twice(batch: Batch, second_weight: float) -> Batch:
    """A double batch whose mean loss is the first half's plus `second_weight` × the second's."""
    inputs, targets, indices, groups = (
        torch.cat([part, part])
        for part in (batch.inputs, batch.targets, batch.indices, batch.groups)
    )
    weights = 2 * torch.cat([batch.weights, second_weight * batch.weights])
    return Batch(inputs, targets, indices, weights, groups)
