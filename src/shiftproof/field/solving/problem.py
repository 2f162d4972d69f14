"""What a head is fitted on: the features of the training images and the field, and the labels."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from shiftproof.field.head.adapting import Labelled
from shiftproof.field.head.choosing import LEAST_EVIDENCE, Chooser, clearly_better
from shiftproof.field.head.lineup import Backbones, Lineup
from shiftproof.field.head.training import Training
from shiftproof.field.labelling.answers import Answers

MOST_FITTED = 1200
"""Field images in the head. Its time grows with their cube, so further labels only measure."""


@dataclass(frozen=True, eq=False)
class TrainingSample:
    """Some training images. Copies of each other have equal `units`.

    Attributes:
        unseen: (N,) bool: those that no fine-tuned backbone has met. None without such backbones.
    """

    features: Tensor
    labels: Tensor
    units: Tensor
    unseen: Tensor | None = None

    @property
    def held_out(self) -> "TrainingSample":
        if (rows := self.unseen) is None:
            return self
        return TrainingSample(self.features[rows], self.labels[rows], self.units[rows])


@dataclass(frozen=True, eq=False)
class Problem:
    """`field` (N, D) has a row for each field image that was read; without a field, none."""

    training: Training
    sample: TrainingSample
    field: Tensor
    answers: Answers
    lineup: Lineup
    same_mix: bool = False
    set_aside: int = 0

    @cached_property
    def fitted(self) -> Tensor:
        """The rows of `field` that the head sees."""
        answers = self.answers
        unlabelled = answers.distinct[answers.codes[answers.distinct] < 0]
        return torch.cat([self.measuring, answers.informed, unlabelled])[:MOST_FITTED]

    @property
    def measuring(self) -> Tensor:
        """Those of them with a random label."""
        return self.answers.random[: min(len(self.answers.random) - self.set_aside, MOST_FITTED)]

    @cached_property
    def labelled(self) -> Labelled:
        """Its rows are positions in `fitted`."""
        codes = self.answers.codes[self.fitted]
        return Labelled(torch.arange(len(codes)), codes)[codes >= 0]

    @cached_property
    def head(self) -> Chooser:
        return Chooser(self.training, self.field[self.fitted], self.lineup, self.same_mix)

    def at_home(self, backbones: Backbones, sample: TrainingSample) -> Tensor:
        """The scores of training images, each without its own unit."""
        features = sample.features[:, self.training.columns(backbones)]
        together = sample.units == sample.units[:, None]
        return self.training.only(backbones).left_out(features, sample.labels, together)

    @property
    def has_field_evidence(self) -> bool:
        return len(self.labelled) >= LEAST_EVIDENCE

    def right_with(self, backbones: Backbones) -> Tensor:
        """Their answers on the best evidence: the field's labels, or else training images."""
        if self.has_field_evidence:
            guesses = self.head.guesses(backbones, self.labelled, adapted=True)
            return guesses[self.labelled.rows] == self.labelled.classes
        return self.right_at_home(backbones)

    def right_at_home(self, backbones: Backbones) -> Tensor:
        sample = self.sample.held_out
        return self.at_home(backbones, sample).argmax(dim=1) == sample.labels


def with_proven_member(problem: Problem) -> Problem:
    """A fine-tuned backbone joins if held-out training images speak for it.

    They cannot tell what the frozen ones are worth in the field, so those stay.
    """
    lineup, sample = problem.lineup, problem.sample.held_out
    rivals = [(*lineup.frozen, index) for index in lineup.members]
    scores = {own: problem.at_home(own, sample) for own in (lineup.frozen, *rivals)}
    proven = clearly_better(scores, lineup.frozen, sample.labels)
    return replace(problem, lineup=replace(lineup, proven=proven))
