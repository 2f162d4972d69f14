"""What `auto`'s head makes of some features, once it has 20 labels from the field."""

from collections.abc import Iterator

import torch
from torch import Tensor

from shiftproof.core.seeds import generator
from shiftproof.field.head.linear import Labelled
from shiftproof.field.head.stack import Stack
from shiftproof.field.head.training import Training
from shiftproof.field.head.views import View

LABELS = 20
_HALVINGS = 5


def right_with_labels(training: Training, features: Tensor, labels: Tensor, seed: int) -> Tensor:
    """(N,) how often each field image is classified right, by heads fitted on the other half.

    The halves and their labels depend on the seed alone, so that methods are paired.
    """
    right = torch.zeros(len(labels), dtype=torch.float64)
    for given, scored in _halves(len(labels), seed):
        first, sample = labels[given[:LABELS]], torch.arange(len(given))
        view = View.pooled(training, features[given], sample, training.even_mix)
        head = (
            Stack([view]).fit(Labelled(sample[: len(first)], first, sample[: len(first)])).linear()
        )
        right[scored] += head(features[scored]).argmax(dim=1) == labels[scored]
    return right / _HALVINGS


def _halves(count: int, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
    for draw in range(_HALVINGS):
        first, second = torch.randperm(count, generator=generator(seed, "halves", draw)).chunk(2)
        yield from ((first, second), (second, first))
