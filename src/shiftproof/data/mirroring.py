"""Classes that a mirror turns into each other, such as left and right arrows."""

import math
import re
from collections.abc import Sequence

import scipy
import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof.data.alignment import blurred, luma
from shiftproof.data.class_names import match_key
from shiftproof.data.image_set import ImageSet
from shiftproof.data.splits import stratified_part
from shiftproof.data.units import one_of_each

_MOST_IMAGES = 3000
_SIDE, _CELLS, _DIRECTIONS = 24, 6, 12
_RIDGE = 0.1  # for each image, on features of variance 1
_CHANCE = 1e-3
_CLEARLY = 0.65
_OPPOSITES = {"left": "right", "right": "left"}

Pair = tuple[str, str]


def mirrored_classes(images: ImageSet) -> list[Pair]:
    """Pairs whose names say so, or that a simple classifier tells apart, but swaps in a mirror."""
    seen = [(images.classes[a], images.classes[b]) for a, b in _swapped(images)]
    return list(dict.fromkeys([*named_as_mirrored(images.classes), *seen]))


def named_as_mirrored(classes: Sequence[str]) -> list[Pair]:
    position = {match_key(name): index for index, name in enumerate(classes)}
    others = (
        position.get(re.sub("left|right", lambda x: _OPPOSITES[x[0]], key), 0) for key in position
    )
    return [(classes[own], classes[other]) for own, other in enumerate(others) if own < other]


def describe_mirrored(pairs: Sequence[Pair]) -> str:
    more = f", as it does {len(pairs) - 1:,} more of the pairs of classes" if pairs[1:] else ""
    return f"A mirror turns the classes {pairs[0][0]!r} and {pairs[0][1]!r} into each other{more}."


def _swapped(images: ImageSet) -> list[tuple[int, int]]:
    images = images.subset(one_of_each(images.units))
    images = images.subset(stratified_part(images, _MOST_IMAGES, "mirroring"))
    if min(images.images.shape[2:]) < 2:
        return []
    present, labels = images.known_labels.unique(return_inverse=True)
    small = torch.cat([blurred(piece.float(), _SIDE, 0.6) for piece in images.images.pieces()])
    plain, mirrored = _held_out_scores(_described(small), _described(small.flip(3)), labels)
    count = len(present)
    turns_into = [int(mirrored[labels == own].mean(0).argmax()) for own in range(count)]

    def prefers_own(scores: Tensor, pair: tuple[int, int]) -> list[Tensor]:
        return [scores[labels == a, a] > scores[labels == a, b] for a, b in (pair, pair[::-1])]

    pairs = [(a, b) for a, b in enumerate(turns_into) if a < b and turns_into[b] == a]
    return [
        (int(present[pair[0]]), int(present[pair[1]]))
        for pair in pairs
        if _is_clear(prefers_own(plain, pair))
        and _is_clear([~own for own in prefers_own(mirrored, pair)])
    ]


def _is_clear(by_class: Sequence[Tensor]) -> bool:
    hits, count = sum(int(own.sum()) for own in by_class), sum(map(len, by_class))
    is_common = all(own.float().mean() >= _CLEARLY for own in by_class)
    return is_common and scipy.special.bdtrc(hits - 1, count, 0.5) < _CHANCE


def _described(images: Tensor) -> Tensor:
    """Where things lie, and which way their edges face, wherever they lie."""
    down, across = torch.gradient(luma(images), dim=(2, 3))
    angles = (torch.arange(_DIRECTIONS, dtype=torch.float32) * 2 * math.pi / _DIRECTIONS)[
        :, None, None
    ]
    facing = (across * angles.cos() + down * angles.sin()).relu()
    edges = facing * (facing / torch.hypot(down, across).clamp(min=1e-3)) ** 8
    parts = [F.normalize(F.adaptive_avg_pool2d(edges, cells).flatten(1)) for cells in (1, 2)]
    layout = F.adaptive_avg_pool2d(images, _CELLS)
    layout = F.normalize((layout - layout.mean((2, 3), keepdim=True)).flatten(1))
    return torch.cat([*parts, layout, images.mean((2, 3)) / 255], 1).double()


def _held_out_scores(plain: Tensor, mirrored: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The scores (N, classes) of each image and its mirror image, by ridge on the others."""
    centre, spread = plain.mean(0), torch.cat([plain, mirrored]).std(0) + 1e-3
    plain, mirrored = (plain - centre) / spread, (mirrored - centre) / spread
    # Each class weighs the same, or the rare ones would never be chosen.
    targets = F.one_hot(labels).double()
    targets = targets / targets.mean(0) - 1
    scatter = plain.T @ plain
    scatter.diagonal().add_(_RIDGE * len(plain))
    influence = torch.linalg.solve(scatter, plain.T).T
    weights = influence.T @ targets
    pull = (targets - plain @ weights) / (1 - (influence * plain).sum(1, keepdim=True))
    first, second = (
        own @ weights - (influence * own).sum(1, keepdim=True) * pull for own in (plain, mirrored)
    )
    return first, second
