"""From features and labels to a head, its thresholds, and what it would say of new field images."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from shiftproof.evaluation.temperature import fit_temperature
from shiftproof.evaluation.thresholds import Target
from shiftproof.field import abstaining, measuring
from shiftproof.field.abstaining import References
from shiftproof.field.answers import UNLABELLED, Answers
from shiftproof.field.head.adapting import Labelled
from shiftproof.field.head.choosing import LEAST_EVIDENCE, Chooser, clearly_better
from shiftproof.field.head.linear import SHARPNESS, Linear
from shiftproof.field.head.lineup import Backbones, Lineup
from shiftproof.field.head.training import Training
from shiftproof.models.abstention import Assessment, Thresholds

MOST_FITTED = 1200
"""Field images in the head. Its time grows with their cube, so further labels only measure."""
FEWEST_FOR_THRESHOLDS = 20

_FOLDS = 10
_CURVE = (0, 5, 10, 20, 50, 100, 200, 500)
_LABELS_FOR_TEMPERATURE = 10


@dataclass(frozen=True, eq=False)
class TrainingSample:
    """Some training images. `together` (N, N) marks those that are copies of each other.

    Attributes:
        unseen: (N,) bool: those that no fine-tuned backbone has met. None without such backbones.
    """

    features: Tensor
    labels: Tensor
    together: Tensor
    unseen: Tensor | None = None

    @property
    def held_out(self) -> "TrainingSample":
        if (rows := self.unseen) is None:
            return self
        return TrainingSample(self.features[rows], self.labels[rows], self.together[rows][:, rows])


@dataclass(frozen=True, eq=False)
class Solution:
    """A model, short of its backbones.

    Attributes:
        said: Of each field image, as if it were new: none had its own label in its answer.
        home_correct: The same for training images with `home_labels`, before any adaptation.
        set_aside: How many labels went to the guarantee, and did not train.
        unmet: Why `max_error` is not promised.
    """

    backbones: Backbones
    adapted: bool
    reason: str
    head: Linear
    temperature: float
    thresholds: Thresholds
    references: References
    said: Assessment
    home_labels: Tensor
    home_correct: Tensor
    set_aside: int = 0
    unmet: str | None = None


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

    def solve(self, target: Target) -> Solution:
        if target.max_error is None:
            return self._usual(target.coverage)
        rows = self.answers.random
        if count := abstaining.labels_to_set_aside(len(rows), target.max_error):
            solution, drawn = replace(self, set_aside=count)._usual(None), self.answers.drawn
            # All that follow the last label that trains.
            held = drawn[(self.answers.codes[drawn] >= 0).flip(0).cumsum(0).flip(0) <= count]
            said, labels = solution.said, self.answers.codes[held]
            if thresholds := abstaining.guaranteed(
                solution.thresholds,
                said.log_probabilities[held],
                said.anomaly[held],
                labels,
                target.max_error,
            ):
                said = thresholds.assess(said.log_probabilities, said.anomaly)
                return replace(solution, thresholds=thresholds, said=said, set_aside=count)
        solution = self._usual(None)  # With no guarantee to keep them for, all the labels train.
        rows = self.answers.unless_refused(solution.said.anomalous)
        correct = solution.said.log_probabilities[rows].argmax(dim=1) == self.answers.codes[rows]
        unmet = abstaining.why_not_guaranteed(
            target.max_error, solution.said.confidence[rows], correct
        )
        return replace(solution, unmet=unmet)

    def learning_curve(self) -> list[dict[str, Any]]:
        """The cross-validated accuracy, had only the first so many labels trained."""
        truth = self._labelled.classes[: self._measuring]
        counts = [count for count in _CURVE if count < 0.75 * len(truth)]
        right = {count: self._out_of_fold(count).argmax(dim=1) == truth for count in counts}
        worth = measuring.CROSS_VALIDATED
        return [
            {"labels": count, **measuring.rate(own, worth=worth)} for count, own in right.items()
        ]

    def guesses_alone(self, adapted: bool) -> tuple[Tensor, Tensor]:
        """Some field images' rows (M,), and each backbone's own guess for them (backbones, M)."""
        alone = range(len(self.training.widths))
        guesses = [self._chooser.guesses((index,), self._labelled, adapted) for index in alone]
        return self._fitted, torch.stack(guesses)

    @property
    def has_field_evidence(self) -> bool:
        return len(self._labelled) >= LEAST_EVIDENCE

    def right_with(self, backbones: Backbones) -> Tensor:
        """Their answers on the best evidence: the field's labels, or else training images."""
        if self.has_field_evidence:
            guesses = self._chooser.guesses(backbones, self._labelled, adapted=True)
            return guesses[self._labelled.rows] == self._labelled.classes
        return self.right_at_home(backbones)

    def right_at_home(self, backbones: Backbones) -> Tensor:
        sample = self.sample.held_out
        return self._at_home(backbones, sample).argmax(dim=1) == sample.labels

    def with_proven_member(self) -> "Problem":
        """A fine-tuned backbone joins if held-out training images speak for it.

        They cannot tell what the frozen ones are worth in the field, so those stay.
        """
        lineup, sample = self.lineup, self.sample.held_out
        rivals = [(*lineup.frozen, index) for index in lineup.members]
        scores = {own: self._at_home(own, sample) for own in (lineup.frozen, *rivals)}
        proven = clearly_better(scores, lineup.frozen, sample.labels)
        return replace(self, lineup=replace(lineup, proven=proven))

    def _at_home(self, backbones: Backbones, sample: TrainingSample) -> Tensor:
        features = sample.features[:, self.training.columns(backbones)]
        return self.training.only(backbones).left_out(features, sample.labels, sample.together)

    def _usual(self, coverage: float | None) -> Solution:
        fitted = self._fitted
        if len(fitted):
            choice = self._chooser.choose(self._labelled)
            backbones, adapted, reason = choice.backbones, choice.adapted, choice.reason
            head = self._chooser.head(choice)
        else:
            backbones, adapted = self.lineup.usual, False
            reason = "all" if backbones == self.lineup.whole else "size"
            head = self.training.only(backbones).cautious
        is_frozen = set(backbones) <= set(self.lineup.frozen)
        home = self.sample if is_frozen else self.sample.held_out
        rows = slice(None) if is_frozen else self.sample.unseen
        columns = self.training.columns(backbones)
        field = self.field[:, columns]

        scores = head(field)
        if len(fitted):
            scores[fitted] = choice.fit.unseen
            scores[fitted[: self._measuring]] = self._out_of_fold(None)
        at_home = self._at_home(backbones, home)
        references = References.of(
            self.sample.features[:, columns], self.sample.together, field[fitted]
        )
        anomaly = references.distances(field).index_copy(0, fitted, references.field_distances)

        labels = torch.full((len(fitted),), UNLABELLED)
        labels[: self._measuring] = self._labelled.classes[: self._measuring]
        known = scores[fitted[: self._measuring]], labels[: self._measuring]
        if self._measuring < _LABELS_FOR_TEMPERATURE:
            known = at_home, home.labels
        temperature = fit_temperature(SHARPNESS * known[0][None], known[1])

        def calibrated(own: Tensor) -> Tensor:
            return (SHARPNESS * own / temperature).log_softmax(dim=1)

        seen = calibrated(scores[fitted]), anomaly[fitted], labels
        if len(fitted) < FEWEST_FOR_THRESHOLDS:
            seen = (
                torch.cat([calibrated(at_home), seen[0]]),
                torch.cat([references.training_distances[rows], seen[1]]),
                torch.cat([home.labels, labels]),
            )
        Target(coverage=coverage).check_supported(len(seen[1]))
        thresholds = abstaining.usual_thresholds(*seen, coverage)
        said = thresholds.assess(calibrated(scores), anomaly)
        return Solution(
            backbones,
            adapted,
            reason,
            head,
            temperature,
            thresholds,
            references,
            said,
            home.labels,
            at_home.argmax(dim=1) == home.labels,
        )

    def _out_of_fold(self, most: int | None) -> Tensor:
        """(n, K) for the random labels. Every choice is made again in each fold."""
        count = self._measuring
        scores, folds = torch.empty(count, len(self.training.counts)), torch.arange(count) % _FOLDS
        for fold in range(min(count, _FOLDS)):
            is_held = torch.zeros(len(self._labelled), dtype=torch.bool)
            is_held[:count] = folds == fold
            fit = self._chooser.choose(self._labelled[~is_held][:most]).fit
            scores[folds == fold] = fit.unseen[:count][folds == fold]
        return scores

    @cached_property
    def _fitted(self) -> Tensor:
        """The rows that the head sees: random labels, then informed ones, then the unlabelled."""
        answers = self.answers
        unlabelled = answers.distinct[answers.codes[answers.distinct] < 0]
        return torch.cat([answers.random[: self._measuring], answers.informed, unlabelled])[
            :MOST_FITTED
        ]

    @property
    def _measuring(self) -> int:
        """How many of `_fitted` have a random label."""
        return min(len(self.answers.random) - self.set_aside, MOST_FITTED)

    @cached_property
    def _labelled(self) -> Labelled:
        codes = self.answers.codes[self._fitted]
        return Labelled(torch.arange(len(codes)), codes)[codes >= 0]

    @cached_property
    def _chooser(self) -> Chooser:
        features = self.field[self._fitted]
        return Chooser(self.training, features, self.lineup, self.same_mix)
