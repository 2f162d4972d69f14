"""Harder versions of any data set, made from a seed: a long tail, wrong labels, a false cue."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.core.seeds import generator
from shiftproof.core.settings import Named, choose, parse_settings
from shiftproof.data.image_set import ImageSet

_TINTS = {"red": (255, 150, 150), "blue": (150, 150, 255)}


@dataclass(frozen=True, kw_only=True)
class Alteration(Named):
    """Each method takes the set's name as `part`, so that sets get draws of their own."""

    needs_colour: ClassVar[bool] = False

    seed: int = 0

    def of_training(self, images: ImageSet, part: str) -> ImageSet:
        """The training split, or the validation or calibration split, which come from its like."""
        raise NotImplementedError

    def of_reported(self, images: ImageSet, part: str) -> ImageSet:
        return images

    def _draws(self, part: str) -> torch.Generator:
        return generator(self.seed, f"{self.name}/{part}")

    def _class_ranks(self, images: ImageSet) -> Tensor:
        return torch.randperm(len(images.classes), generator=self._draws("classes"))


@dataclass(frozen=True, kw_only=True)
class LongTail(Alteration):
    """The classes, in random order, keep a share that falls geometrically from 1 to 1/`ratio`."""

    name = "long-tail"

    ratio: float = 100.0

    def __post_init__(self) -> None:
        self.require("ratio", 1 <= self.ratio < math.inf, "at least 1 and finite")

    def of_training(self, images: ImageSet, part: str) -> ImageSet:
        shares = self.ratio ** -(self._class_ranks(images) / (len(images.classes) - 1))
        return images.subset(_share_of_each_class(images.known_labels, shares, self._draws(part)))


@dataclass(frozen=True, kw_only=True)
class NoisyLabels(Alteration):
    """`share` of the images get the label of another class, chosen at random."""

    name = "noisy-labels"

    share: float = 0.2

    def __post_init__(self) -> None:
        self.require("share", 0 <= self.share < 1, "at least 0 and below 1")

    def of_training(self, images: ImageSet, part: str) -> ImageSet:
        draws = self._draws(part)
        wrong = torch.randperm(len(images), generator=draws) < round(self.share * len(images))
        labels = _moved(images.known_labels, wrong, len(images.classes), draws)
        return replace(images, labels=labels)


@dataclass(frozen=True, kw_only=True)
class _FalseCue(Alteration):
    """A cue that goes with the class in `agreement` of the training images, and by chance after."""

    agreement: float

    def __post_init__(self) -> None:
        self.require("agreement", 0 <= self.agreement <= 1, "from 0 to 1")

    def of_training(self, images: ImageSet, part: str) -> ImageSet:
        return self._marked(images, self._cues(images, self.agreement, part))

    def of_reported(self, images: ImageSet, part: str) -> ImageSet:
        return self._marked(images, self._cues(images, 1 / self._kinds(images), part))

    def _cues(self, images: ImageSet, agreement: float, part: str) -> Tensor:
        draws, kinds = self._draws(part), self._kinds(images)
        if images.labels is None:
            return torch.randint(kinds, (len(images),), generator=draws)
        shares = torch.full((len(images.classes),), 1 - agreement)
        odd = _share_of_each_class(images.labels, shares, draws)
        return _moved(self._usual(images)[images.labels], odd, kinds, draws)

    def _kinds(self, images: ImageSet) -> int:
        return int(self._usual(images).max()) + 1

    def _usual(self, images: ImageSet) -> Tensor:
        """Each class's cue."""
        raise NotImplementedError

    def _marked(self, images: ImageSet, cues: Tensor) -> ImageSet:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class SpuriousColour(_FalseCue):
    """Half of the classes are mostly tinted red, the rest blue. A group is a class in a colour."""

    name = "spurious-colour"
    needs_colour = True

    agreement: float = 0.95

    def _usual(self, images: ImageSet) -> Tensor:
        return self._class_ranks(images) % len(_TINTS)

    def _marked(self, images: ImageSet, cues: Tensor) -> ImageSet:
        if images.images.shape[1] != 3:
            raise InputError(f"{self.name} needs a model that sees colour. Drop --alter.")
        tints = torch.tensor(list(_TINTS.values()), dtype=torch.int32)[:, :, None, None]
        tinted = images.images.edited(lambda some, rows: (some * tints[cues[rows]] // 255).byte())
        if images.labels is None:
            return replace(images, images=tinted)
        names = tuple(f"{label}, {colour}" for label in images.classes for colour in _TINTS)
        groups = images.labels * len(_TINTS) + cues
        return replace(images, images=tinted, groups=groups, group_names=names)


@dataclass(frozen=True, kw_only=True)
class PastedDigit(_FalseCue):
    """A class's number is printed in a corner. The groups are whether it is the image's own."""

    name = "pasted-digit"

    agreement: float = 1.0

    def _usual(self, images: ImageSet) -> Tensor:
        return torch.arange(len(images.classes))

    def _marked(self, images: ImageSet, cues: Tensor) -> ImageSet:
        height, width = (max(1, side // 3) for side in images.images.shape[2:])
        stamps = torch.stack([_stamp(n, height, width) for n in range(len(images.classes))])

        def paste(some: Tensor, rows: slice) -> Tensor:
            some[:, :, :height, :width] = stamps[cues[rows], None]
            return some

        marked = images.images.edited(paste)
        if images.labels is None:
            return replace(images, images=marked)
        groups = (cues != images.labels).long()
        return replace(
            images, images=marked, groups=groups, group_names=("own number", "other number")
        )


ALTERATIONS: dict[str, type[Alteration]] = {
    kind.name: kind for kind in (LongTail, NoisyLabels, SpuriousColour, PastedDigit)
}


def parse_alteration(text: str | None) -> Alteration | None:
    """From a name and its settings, such as `long-tail:ratio=10:seed=1`."""
    if text is None:
        return None
    name, *assignments = (piece.strip() for piece in str(text).split(":"))
    kind = ALTERATIONS[choose(name.replace("color", "colour"), list(ALTERATIONS), "--alter")]
    return kind(**parse_settings(kind, assignments))


def _share_of_each_class(labels: Tensor, shares: Tensor, draws: torch.Generator) -> Tensor:
    """(N,) bool: a random part of each class, of at least one image unless its share is 0."""
    chosen = torch.zeros(len(labels), dtype=torch.bool)
    shuffle = torch.randperm(len(labels), generator=draws)
    sizes = labels.bincount(minlength=len(shares)).tolist()
    by_class = shuffle[labels[shuffle].argsort(stable=True)].split(sizes)
    for inside, share in zip(by_class, shares.tolist(), strict=True):
        chosen[inside[: max(round(share * len(inside)), share > 0)]] = True
    return chosen


def _moved(values: Tensor, chosen: Tensor, kinds: int, draws: torch.Generator) -> Tensor:
    """`values`, with each chosen one replaced by any other of the `kinds`."""
    return (values + chosen * torch.randint(1, kinds, values.shape, generator=draws)) % kinds


def _stamp(number: int, height: int, width: int) -> Tensor:
    font = ImageFont.load_default(64)
    canvas = Image.new("L", (64 * len(str(number)), 96))
    ImageDraw.Draw(canvas).text((4, 4), str(number), fill=255, font=font)
    fitted = canvas.crop(canvas.getbbox()).resize((width, height), Image.Resampling.BOX)
    return torch.from_numpy(np.array(fitted))
