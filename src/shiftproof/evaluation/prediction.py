"""Answers for new images, a batch at a time."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from shiftproof.core.modes import without_tf32
from shiftproof.data.decoding import UnreadableImageError, decoding_threads
from shiftproof.data.inputs import Item
from shiftproof.data.losses import Loss, Tally, fitted
from shiftproof.evaluation.cached import Assess
from shiftproof.evaluation.logits import batch_size
from shiftproof.models.classifier import Classifier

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
    """

    path: str | None
    label: str | None = None
    confidence: float | None = None
    abstain: bool = True
    reason: str | None = None
    anomaly: float | None = None
    candidates: tuple[str, ...] = ()


def predictions(
    model: Classifier, items: Iterator[Item], cached: Assess | None = None
) -> Iterator[Prediction]:
    """In the order of `items`. Only one batch is in memory at a time."""
    tally, size = Tally(), max(batch_size(model), _LOOKED_UP_AT_ONCE if cached else 1)
    while batch := list(itertools.islice(items, size)):
        with decoding_threads() as pool:
            loaded = _fitted(model, batch, pool)
        readable = [pixels for pixels, _ in loaded if not isinstance(pixels, str)]
        answers = iter(_answers(model, readable, cached or model.assess))
        for item, (pixels, losses) in zip(batch, loaded, strict=True):
            if isinstance(pixels, str):
                yield Prediction(item.path, reason=f"unreadable: {pixels}")
                continue
            tally.add(item.path, losses)
            answer = replace(next(answers), path=item.path)
            is_clipped = Loss.CLIPPED in losses
            yield replace(answer, abstain=True, reason="clipped") if is_clipped else answer
    tally.warn("The input", model.preprocessing.geometry)


def load_all(
    model: Classifier, items: Sequence[Item], pool: ThreadPoolExecutor
) -> list[NDArray[np.uint8] | str]:
    """Each image at the model's size, or why it cannot be read."""
    return [pixels for pixels, _ in _fitted(model, items, pool)]


def _fitted(
    model: Classifier, items: Sequence[Item], pool: ThreadPoolExecutor
) -> list[tuple[NDArray[np.uint8] | str, Loss]]:
    def load(item: Item) -> tuple[NDArray[np.uint8] | str, Loss]:
        try:
            return fitted(item.load(), model.preprocessing.geometry)
        except UnreadableImageError as error:
            return str(error).removeprefix(f"{item.path}: "), Loss.NONE

    # One Pillow image may be given twice, and cannot be decoded in two threads.
    return list((pool.map if all(item.path for item in items) else map)(load, items))


@torch.no_grad()
def _answers(
    model: Classifier, images: Sequence[NDArray[np.uint8]], assess: Assess
) -> list[Prediction]:
    if not images:
        return []
    with without_tf32(model.device):
        said = assess(torch.from_numpy(np.stack(images)).to(model.device))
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
