"""What a head is to the rest of the job: labels go in, and a linear layer comes out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

SHARPNESS = 10.0
"""Logits for each unit of a score, before any label. Scores are fitted to one-hot targets."""


@dataclass(frozen=True, eq=False)
class Linear:
    """`weight` (D, K) and `bias` (K,)."""

    weight: Tensor
    bias: Tensor

    @classmethod
    def around(cls, centre: Tensor, weight: Tensor, at_centre: Tensor) -> "Linear":
        return cls(weight, at_centre - centre @ weight)

    @classmethod
    def side_by_side(cls, parts: Sequence["Linear"]) -> "Linear":
        """Their sum, where each reads its own features."""
        return cls(
            torch.cat([x.weight for x in parts]), torch.stack([x.bias for x in parts]).sum(0)
        )

    def __call__(self, features: Tensor) -> Tensor:
        return features @ self.weight + self.bias

    def __add__(self, other: "Linear") -> "Linear":
        return Linear(self.weight + other.weight, self.bias + other.bias)

    def __mul__(self, factor: float) -> "Linear":
        return Linear(self.weight * factor, self.bias * factor)


@dataclass(frozen=True, eq=False)
class Labelled:
    """`rows` (n,) of the field images, with their `classes` and `units`."""

    rows: Tensor
    classes: Tensor
    units: Tensor

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Tensor | slice) -> "Labelled":
        return Labelled(self.rows[index], self.classes[index], self.units[index])


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted head. It takes every class to be equally common.

    Attributes:
        logits: (M, K) of the field images. Those of a unit with no label are as for a new image.
        weights: Each view's, in logits for each unit of its scores.
        linear: Gives the layer, which cross-validation does not need.
    """

    logits: Tensor
    weights: Sequence[float]
    linear: Callable[[], Linear]


class Head(Protocol):
    def fit(self, labelled: Labelled) -> Fit: ...
