"""What a head is fitted on: what the training images say, and the field's features. No label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof.field.head.linear import SHARPNESS, Head
from shiftproof.field.head.specialists import Specialist
from shiftproof.field.head.stack import Stack, Student
from shiftproof.field.head.training import Training
from shiftproof.field.head.views import View

Members = tuple[int, ...]
"""Positions among all the members: first the pooled backbones, then the specialists."""


@dataclass(frozen=True, eq=False)
class Knowledge:
    """What the training images say, and a sample of N of them.

    Attributes:
        features: (N, D) the sample's pooled ones.
        units: (N,) equal for images that are left out together.
        held_out: (N,) bool: those that may measure, since no trained member has met them.
    """

    training: Training
    features: Tensor
    labels: Tensor
    units: Tensor
    held_out: Tensor
    specialists: Sequence[Specialist] = ()

    @property
    def everyone(self) -> Members:
        return tuple(range(len(self.training.widths) + len(self.specialists)))

    def pooled(self, members: Members) -> Members:
        return tuple(index for index in members if index < len(self.training.widths))

    def special(self, members: Members) -> dict[int, Specialist]:
        first = len(self.training.widths)
        return {index: self.specialists[index - first] for index in members if index >= first}

    def at_home(self, members: Members) -> Tensor:
        """The sample's logits (N, K) before any field label, each without its own unit."""
        pooled = self.pooled(members)
        features = self.features[:, self.training.columns(pooled)]
        together = self.units == self.units[:, None]
        scores, whole = self.training.only(pooled).left_out(features, self.labels, together), 1.0
        for each in self.special(members).values():
            if each.at_home is not None:
                scores, whole = scores + each.weight * each.at_home, whole + each.weight
        return SHARPNESS * scores / whole


@dataclass(frozen=True, eq=False)
class Problem:
    """`features` has each member's for the M field images that were read. M may be 0.

    Attributes:
        sample: The rows that were drawn at random.
        members: Those of the model. If that is not everyone, the others teach it.
    """

    knowledge: Knowledge
    features: Sequence[Tensor]
    sample: Tensor
    units: Tensor
    members: Members
    same_mix: bool = False

    @cached_property
    def stack(self) -> Stack:
        training, pooled = self.knowledge.training, self.knowledge.pooled(self.members)
        mix = self.training_mix if self.same_mix else training.even_mix
        views = [View.pooled(training.only(pooled), self.pooled_features, self.sample, mix)]
        for index, each in self.knowledge.special(self.members).items():
            views.append(View.special(each, self.features[index], self.sample, mix))
        if self.same_mix:
            views = [views[0].for_its_mix(), *(replace(x, any_mix=x.recentred) for x in views[1:])]
        return Stack(views)

    @cached_property
    def head(self) -> Head:
        if self.members == self.knowledge.everyone or not len(self.sample):
            return self.stack
        return Student(self.stack, self.unlimited.head, self.units)

    @cached_property
    def unlimited(self) -> "Problem":
        return replace(self, members=self.knowledge.everyone)

    @cached_property
    def pooled_features(self) -> Tensor:
        return torch.cat([self.features[x] for x in self.knowledge.pooled(self.members)], dim=1)

    @cached_property
    def at_home(self) -> Tensor:
        return self.knowledge.at_home(self.members)

    @property
    def training_mix(self) -> Tensor:
        counts = self.knowledge.training.counts
        return (counts + 1e-3) / (counts + 1e-3).sum()

    @cached_property
    def every_image(self) -> tuple[Tensor, Tensor]:
        """Pooled features at unit length, and units: the training sample's, then the field's."""
        known = self.knowledge
        own = known.features[:, known.training.columns(known.pooled(self.members))]
        units = torch.cat([-1 - known.units, self.units])
        return F.normalize(torch.cat([own, self.pooled_features])), units
