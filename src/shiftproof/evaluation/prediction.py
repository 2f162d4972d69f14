"""Answers for new images, a batch at a time."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from shiftproof.core.modes import without_tf32
from shiftproof.data.fitted_batches import Fitted, map_batches, stacked
from shiftproof.data.inputs import Item
from shiftproof.data.losses import Loss
from shiftproof.evaluation.heatmaps import over_picture
from shiftproof.evaluation.logits import batch_size
from shiftproof.models.abstention import Assessment
from shiftproof.models.classifier import Classifier
from shiftproof.models.export import assessment_in
from shiftproof.models.exported import Exported
from shiftproof.models.heatmaps import assess_with_heatmaps

Assess = Callable[[Tensor], Assessment]

_LOOKED_UP_AT_ONCE = 64


@dataclass(frozen=True)
class Prediction:
    """What a model says of one image.

    Attributes:
        path: None for an image that was given in memory.
        label, confidence: The best guess and its probability, even where the model abstains.
            None if there is no guess.
        abstain: The guess should not be acted on.
        reason: Why not: `unverified` while nothing shows that the model works in its field,
            `unsure`, `anomalous`, `unsure and anomalous`, `not finite`, `clipped`
            where most values lie outside the model's pixel range, or `unreadable: ` with the
            cause. None for an answer.
        anomaly: Higher for images that are less like the training images.
        candidates: The prediction set: the classes that it cannot rule out, the likeliest first.
        model: The id of the saved model, which its export shares.
        probabilities: If asked for, each class's. They are NaN where there is no guess.
        heatmap: If asked for, the evidence for `label` in logits, as a small array (rows, columns)
            that covers the whole upright picture. A model that knows a normal class always gives
            the evidence against that.
    """

    path: str | None
    label: str | None = None
    confidence: float | None = None
    abstain: bool = True
    reason: str | None = None
    anomaly: float | None = None
    candidates: tuple[str, ...] = ()
    model: str | None = field(default=None, compare=False)
    probabilities: dict[str, float] | None = field(default=None, hash=False)
    heatmap: NDArray[np.float32] | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Predictor:
    """`assess` stands in for the model's own, and gives no heat maps."""

    model: Classifier
    assess: Assess | None = None
    heatmaps: bool = False
    probabilities: bool = False

    def answers(
        self, items: Iterator[Item], *, ahead: bool = False, preview: int | None = None
    ) -> Iterator[tuple[Item, Image.Image | None, Prediction]]:
        """In order, each with its item and its picture. The options are those of `map_batches`."""
        size = max(batch_size(self.model), _LOOKED_UP_AT_ONCE if self.assess else 1)
        geometry = self.model.preprocessing.geometry
        no_guess = dict.fromkeys(self.model.classes, math.nan) if self.probabilities else None
        for item, image, answer in map_batches(
            self._answers, items, geometry, size, self.model.device, ahead, preview
        ):
            if isinstance(image, str):
                picture, answer = None, Prediction(None, reason=f"unreadable: {image}")
            else:
                picture = image.preview
            assert answer is not None
            chances = answer.probabilities or no_guess
            answer = replace(answer, path=item.path, model=self.model.id, probabilities=chances)
            yield item, picture, answer

    @torch.no_grad()
    def _answers(self, images: Sequence[Fitted]) -> list[Prediction]:
        with without_tf32(self.model.device):
            said, maps = self._assessed(stacked(images).to(self.model.device))
        answers, geometry = [], self.model.preprocessing.geometry
        for row, (image, answer) in enumerate(zip(images, _read(self.model, said), strict=True)):
            if Loss.CLIPPED in image.losses:
                answer = replace(answer, abstain=True, reason="clipped")
            if self.probabilities and answer.label is not None:
                chances = zip(
                    self.model.classes, said.log_probabilities[row].exp().tolist(), strict=True
                )
                answer = replace(answer, probabilities=dict(chances))
            if maps is not None and answer.label is not None:
                heatmap = over_picture(maps[row].cpu().numpy(), geometry, image.size)
                answer = replace(answer, heatmap=heatmap)
            answers.append(answer)
        return answers

    def _assessed(self, images: Tensor) -> tuple[Assessment, Tensor | None]:
        if not self.heatmaps:
            return (self.assess or self.model.assess)(images), None
        if isinstance(self.model, Exported):
            outputs = self.model.all_outputs(images)
            return assessment_in(outputs), outputs[-1]
        return assess_with_heatmaps(self.model, images)


def predictions(
    model: Classifier, items: Iterator[Item], assess: Assess | None = None
) -> Iterator[Prediction]:
    return (answer for *_, answer in Predictor(model, assess).answers(items))


def _read(model: Classifier, said: Assessment) -> list[Prediction]:
    ranked = said.log_probabilities.argsort(dim=1, descending=True, stable=True)
    columns = (ranked, said.candidates.gather(1, ranked), said.confidence, said.anomaly)
    flags = torch.stack([said.abstain, said.unsure, said.anomalous], dim=1).tolist()
    answers, has_sets = [], "set_coverage" in model.thresholds.promises
    for order, kept, confidence, anomaly, (abstain, unsure, anomalous) in zip(
        *(column.tolist() for column in columns), flags, strict=True
    ):
        if not np.isfinite([confidence, anomaly]).all():
            answers.append(Prediction(None, reason="not finite"))
            continue
        reason = " and ".join(["unsure"] * unsure + ["anomalous"] * anomalous) or None
        reason = "unverified" if model.thresholds.unverified else reason
        candidates = tuple(model.classes[i] for i in itertools.compress(order, kept) if has_sets)
        label = model.classes[order[0]]
        answers.append(Prediction(None, label, confidence, abstain, reason, anomaly, candidates))
    return answers
