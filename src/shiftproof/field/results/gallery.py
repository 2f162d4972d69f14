"""The pictures that the report of the field shows, saved beside it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from shiftproof.core import files
from shiftproof.core.pictures import encoded
from shiftproof.core.seeds import generator
from shiftproof.data.image_set import ImageSet
from shiftproof.data.source import Source
from shiftproof.field.labelling.answers import UNLABELLED, Answers
from shiftproof.models.abstention import Assessment

A_ROW = 12
_A_CLASS, _MOST_PICTURES = 4, 500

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

    def saved(self, row: int, kind: str, change: Callable[[Image.Image], Image.Image]) -> str:
        """Where it lies. A picture of the same `kind` that is there already stays."""
        (digest,) = self.images.images.subset([row]).digests()
        place = f"pictures/{digest.hex()}-{kind or 'plain'}.jpg"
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
    rows = answers.order[(answers.codes[answers.order] != UNLABELLED).argsort(stable=True)]
    each = max(1, min(_A_CLASS, _MOST_PICTURES // (2 * len(classes))))
    return [
        {
            "class": name,
            "training": training.pictures(shuffled[labels[shuffled] == index][:each])
            if training
            else [],
            "field": field.pictures(rows[guesses[rows] == index][:each]) if field else [],
        }
        for index, name in enumerate(classes[:_MOST_PICTURES])
    ]


def of_answers(
    field: Album,
    said: Assessment,
    answers: Answers,
    classes: Sequence[str],
    heat: Callable[[Album, int, int], str | None],
) -> dict[str, list[Shown]]:
    """The surest mistakes, and the most anomalous images. `heat` draws a row's map for a class."""
    guesses, rows = said.log_probabilities.argmax(dim=1), answers.random.rows
    wrong = rows[guesses[rows] != answers.blind[rows]]
    wrong = wrong[said.confidence[wrong].argsort(descending=True)][:A_ROW]
    refused = answers.order[said.anomalous[answers.order]]
    refused = refused[said.anomaly[refused].argsort(descending=True)][:A_ROW]
    mistakes = [
        shown
        | {
            "label": classes[int(answers.blind[row])],
            "guess": classes[int(guesses[row])],
            "confidence": said.confidence[row].item(),
            "heatmap": heat(field, row, int(guesses[row])),
        }
        for shown, row in zip(field.pictures(wrong), wrong.tolist(), strict=True)
    ]
    return {"mistakes": mistakes, "refused": field.pictures(refused)}


def no_heat(album: Album, row: int, guess: int) -> None:
    return None
