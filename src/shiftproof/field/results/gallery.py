"""The pictures that the report of the field shows, saved beside it."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from shiftproof.core import files
from shiftproof.core.errors import InputError
from shiftproof.core.pictures import encoded
from shiftproof.core.seeds import generator
from shiftproof.data.image_set import ImageSet
from shiftproof.data.source import Source
from shiftproof.evaluation.heatmaps import heatmaps_of, overlay
from shiftproof.field.labelling.answers import UNLABELLED, Answers, in_turns
from shiftproof.models.abstention import Assessment
from shiftproof.models.classifier import Classifier

A_ROW = 12
_A_CLASS, _MOST_PICTURES, _MOST_CLASSES = 3, 360, 500
_MOST_MAPS = 8  # Each takes a pass through the whole model.

Shown = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Album:
    """Saves `images` as the model sees them, but in the proportions that they have in `source`."""

    folder: Path
    source: Source
    images: ImageSet

    def pictures(self, rows: Tensor) -> list[Shown]:
        return [
            {"name": self.images.names[row], "picture": self.saved(row, "", lambda x: x)}
            for row in rows.tolist()
        ]

    def place(self, row: int, kind: str) -> str:
        (digest,) = self.images.images.subset([row]).digests()
        return f"pictures/{digest.hex()}-{kind or 'plain'}.jpg"

    def saved(self, row: int, kind: str, change: Callable[[Image.Image], Image.Image]) -> str:
        """Where it lies. A picture of the same `kind` that is there already stays."""
        place = self.place(row, kind)
        if not (self.folder / place).exists():
            picture = Image.fromarray(
                self.images.images[row].expand(3, -1, -1).permute(1, 2, 0).numpy()
            )
            picture = change(picture)
            if self.source.is_squashed:
                _, height, width = self.source.shape(
                    self.source.names.index(self.images.names[row])
                )
                scale = max(picture.size) / max(height, width)
                picture = picture.resize(
                    (max(1, round(scale * width)), max(1, round(scale * height)))
                )
            files.write_bytes(
                self.folder / place, encoded(picture, "jpeg", quality=88), durable=False
            )
        return place


def by_class(
    classes: Sequence[str],
    training: Album | None,
    field: Album | None,
    answers: Answers,
    guesses: Tensor,
) -> list[Shown]:
    """Random training images of each class, and unlabelled field images that are taken for it."""
    labels = torch.arange(0) if training is None else training.images.known_labels
    shuffled = torch.randperm(len(labels), generator=generator(0, "gallery"))
    # From the end of the list, since a guess must not be seen just before its image is labelled.
    rows = answers.order.flip(0)
    rows = rows[(answers.codes[rows] != UNLABELLED).argsort(stable=True)]
    seldom = guesses[rows].bincount(minlength=len(classes)).argsort(stable=True)[:_MOST_CLASSES]
    each = max(1, min(_A_CLASS, _MOST_PICTURES // (2 * len(classes))))
    return [
        {
            "class": classes[index],
            "training": training.pictures(shuffled[labels[shuffled] == index][:each])
            if training
            else [],
            "field": field.pictures(rows[guesses[rows] == index][:each]) if field else [],
        }
        for index in sorted(seldom.tolist())
    ]


def of_answers(
    field: Album, said: Assessment, answers: Answers, model: Classifier, identity: str
) -> dict[str, Any]:
    """The surest mistakes of each class in turn, and the most anomalous images."""
    guesses, rows, classes = (
        said.log_probabilities.argmax(dim=1),
        answers.random.rows,
        model.classes,
    )
    wrong = rows[guesses[rows] != answers.blind[rows]]
    wrong = wrong[said.confidence[wrong].argsort(descending=True)]
    wrong = wrong[in_turns(answers.blind[wrong].numpy())][:A_ROW]
    refused = answers.order[said.anomalous[answers.order]]
    refused = refused[said.anomaly[refused].argsort(descending=True)][:A_ROW]
    maps = _heatmaps(field, wrong[:_MOST_MAPS].tolist(), guesses, model, identity)
    mistakes = [
        shown
        | {
            "label": classes[int(answers.blind[row])],
            "guess": classes[int(guesses[row])],
            "confidence": said.confidence[row].item(),
            "heatmap": maps.get(row),
        }
        for shown, row in zip(field.pictures(wrong), wrong.tolist(), strict=True)
    ]
    normal = model.architecture.normal
    return {
        "mistakes": mistakes,
        "heat_against": None if normal is None else classes[normal],
        "refused": field.pictures(refused),
    }


def _heatmaps(
    field: Album, rows: Sequence[int], guesses: Tensor, model: Classifier, identity: str
) -> dict[int, str]:
    """Where each row's map for its guess lies. `identity` tells the model from any other."""
    if model.architecture.source == "onnx":
        return {}
    name = hashlib.sha256(identity.encode()).hexdigest()[:12]
    kinds = {row: f"heat-{name}-{int(guesses[row])}" for row in rows}
    places = {row: field.place(row, kind) for row, kind in kinds.items()}
    new = [row for row in rows if not (field.folder / places[row]).exists()]
    try:
        maps = heatmaps_of(model, field.images.images.subset(new), guesses[new]) if new else ()
    except InputError:  # A network that has no feature map.
        return {}
    for row, heatmap in zip(new, maps, strict=True):
        field.saved(row, kinds[row], partial(overlay, heatmap=heatmap))
    return places
