"""What the training images say through a member that reads a layout, odd patches or logits."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof.field.head.linear import Linear
from shiftproof.field.head.training import balancing, even_mix

_PENALTY, _MARGIN = 3.0, 0.5
_LOGITS_IN_A_SCORE = 5
_ODD, _SCORE_FOR_A_DEVIATION = 2, 0.25


@dataclass(frozen=True, eq=False)
class Specialist:
    """Its `head` gives scores.

    Attributes:
        centre, means: (D,) and (K, D), as in `Training`.
        at_home: (N, K) the scores of the training sample, each without its unit; or None.
        weight: What it counts for before any label, where the pooled features count 1.
        knows_the_field: It has trained on labels from there, so no shift is left to correct.
    """

    head: Linear
    centre: Tensor
    means: Tensor
    at_home: Tensor | None = None
    weight: float = 1.0
    knows_the_field: bool = False

    @classmethod
    def regression(
        cls, features: Tensor, labels: Tensor, units: Tensor, classes: int
    ) -> "Specialist":
        """Ridge regression, solved over the images, since they are fewer than the features."""
        counts, centre, means = _moments(features, labels, classes)
        weights, points, mix = balancing(counts, labels), features - centre, even_mix(counts)
        if (counts > 0).sum() < 2:
            return cls(Linear(torch.zeros(len(centre), classes), mix), centre, means, weight=0.0)
        kernel = (points @ points.T).double()
        spread = (kernel.diagonal() * weights).mean().clamp_min(1e-10)
        inverse = (kernel / spread + (_PENALTY / weights).diag()).inverse()
        targets = (F.one_hot(labels, classes) - mix).double()
        coefficients = inverse @ targets
        left_out = targets - torch.linalg.solve(inverse * (units == units[:, None]), coefficients)
        weight = points.T @ (coefficients / spread).float()
        margin = (means @ weight).diagonal() @ mix / (1 - mix.max())
        gain = _MARGIN / margin.clamp_min(1e-6)
        at_home = gain * left_out.float() + mix
        return cls(Linear.around(centre, gain * weight, mix), centre, means, at_home)

    @classmethod
    def of_oddness(cls, features: Tensor, labels: Tensor, classes: int) -> "Specialist":
        """From normal images alone. The last feature is the distance of their oddest patches."""
        counts, centre, means = _moments(features, labels, classes)
        towards_defects = even_mix(counts == 0) - even_mix(counts)
        weight, spread = torch.zeros(len(centre), classes), features[:, -1].std(correction=0)
        weight[-1] = _SCORE_FOR_A_DEVIATION * towards_defects / spread.clamp_min(1e-3)
        # The pooled features know one class too, and speak for it with a score of 1.
        at_centre = -_ODD * _SCORE_FOR_A_DEVIATION * towards_defects
        return cls(Linear.around(centre, weight, at_centre), centre, means)

    @classmethod
    def of_logits(cls, logits: Tensor, labels: Tensor, classes: int) -> "Specialist":
        """A trained network's `logits` are for the first classes."""
        counts, centre, means = _moments(logits, labels, classes)
        weight = torch.eye(len(centre), classes) / _LOGITS_IN_A_SCORE
        weight[:, : len(centre)] -= 1 / len(centre) / _LOGITS_IN_A_SCORE
        return cls(Linear(weight, even_mix(counts)), centre, means)


def skill(scores: Tensor, labels: Tensor) -> float:
    """The balanced accuracy, on a scale from 0 for chance to 1."""
    counts = labels.bincount().float()
    accuracy = ((scores.argmax(dim=1) == labels) * balancing(counts, labels)).mean().item()
    chance = 1 / max(2, int((counts > 0).sum()))
    return max(0.0, (accuracy - chance) / (1 - chance))


def _moments(features: Tensor, labels: Tensor, classes: int) -> tuple[Tensor, Tensor, Tensor]:
    counts = labels.bincount(minlength=classes).float()
    sums = torch.zeros(classes, features.shape[1]).index_add(0, labels, features)
    means = sums / counts.clamp_min(1)[:, None]
    centre = even_mix(counts) @ means
    return counts, centre, (means - centre) * (counts > 0)[:, None]
