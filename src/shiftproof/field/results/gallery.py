"""The pictures that the report of the field shows, saved beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from shiftproof.core import files
from shiftproof.core.pictures import THUMBNAIL, encoded
from shiftproof.core.seeds import generator
from shiftproof.data.image_set import ImageSet
from shiftproof.data.source import Source
from shiftproof.field.labelling.answers import Answers
from shiftproof.models.abstention import Assessment

_MOST_CLASSES, _A_CLASS, _MOST_MISTAKES, _A_ROW = 40, 4, 24, 12


@dataclass(frozen=True, eq=False)
class Album:
    """Saves pictures of `images`, which were read from `source`, in their own proportions."""

    folder: Path
    source: Source
    images: ImageSet

    def pictures(self, rows: Tensor) -> list[dict[str, Any]]:
        chosen = self.images.subset(rows)
        places = [f"pictures/{digest.hex()}.jpg" for digest in chosen.images.digests()]
        for name, place in zip(chosen.names, places, strict=True):
            if not (self.folder / place).exists():
                picture = self.source.picture(self.source.names.index(name)).copy()
                picture.thumbnail(THUMBNAIL)
                files.write_bytes(
                    self.folder / place, encoded(picture, "jpeg", quality=92), durable=False
                )
        return [
            {"name": name, "picture": place}
            for name, place in zip(chosen.names, places, strict=True)
        ]


def by_class(
    classes: Sequence[str],
    training: Album | None,
    field: Album | None,
    rows: Tensor,
    guesses: Tensor,
) -> list[dict[str, Any]]:
    """Random training images of each class, and random field images that are taken for it."""
    labels = torch.arange(0) if training is None else training.images.known_labels
    shuffled = torch.randperm(len(labels), generator=generator(0, "gallery"))
    commonest = guesses[rows].bincount(minlength=len(classes)).argsort(descending=True, stable=True)
    return [
        {
            "class": classes[index],
            "training": training.pictures(shuffled[labels[shuffled] == index][:_A_CLASS])
            if training
            else [],
            "field": field.pictures(rows[guesses[rows] == index][:_A_CLASS]) if field else [],
        }
        for index in sorted(commonest[:_MOST_CLASSES].tolist())
    ]


def of_answers(
    field: Album, said: Assessment, answers: Answers, classes: Sequence[str]
) -> dict[str, Any]:
    """The most confident mistakes, and the most anomalous images that are refused."""
    guesses, rows = said.log_probabilities.argmax(dim=1), answers.random
    wrong = rows[guesses[rows] != answers.codes[rows]]
    wrong = wrong[said.confidence[wrong].argsort(descending=True)][:_MOST_MISTAKES]
    refused = answers.distinct[said.anomalous[answers.distinct]]
    refused = refused[said.anomaly[refused].argsort(descending=True)][:_A_ROW]
    mistakes = [
        shown
        | {
            "label": classes[int(answers.codes[row])],
            "guess": classes[int(guesses[row])],
            "confidence": said.confidence[row].item(),
        }
        for shown, row in zip(field.pictures(wrong), wrong, strict=True)
    ]
    return {"mistakes": mistakes, "refused": field.pictures(refused)}


def of_disagreement(
    field: Album, rows: Tensor, guesses: Tensor, titles: Sequence[str], classes: Sequence[str]
) -> dict[str, Any] | None:
    """`guesses` (backbones, M) are each backbone's own for the field's `rows`."""
    if len(guesses) < 2:
        return None
    differ = (guesses != guesses[0]).any(dim=0)
    shown = differ.nonzero().flatten()[:_A_ROW]
    images = [
        picture | {"guesses": dict(zip(titles, (classes[guess] for guess in own), strict=True))}
        for picture, own in zip(
            field.pictures(rows[shown]), guesses[:, shown].T.tolist(), strict=True
        )
    ]
    return {"rate": differ.double().mean().item(), "images": images}
