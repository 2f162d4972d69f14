"""What `auto` has made and found at one moment. Nothing here writes a file."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch

from shiftproof.data.fingerprints import fingerprints, fingerprints_with_units
from shiftproof.evaluation import suspects
from shiftproof.evaluation.evidence import Evidence
from shiftproof.evaluation.temperature import fit_temperature
from shiftproof.field.images.inputs import Inputs
from shiftproof.field.images.sample import FieldImages
from shiftproof.field.labelling.answers import UNLABELLED, Answers
from shiftproof.field.members.team import Posed, Team
from shiftproof.field.results import rates
from shiftproof.field.results.catching import decision_figures
from shiftproof.field.solving import shipping
from shiftproof.field.solving.decision import Aims
from shiftproof.field.solving.solution import Solution
from shiftproof.models.abstention import Assessment
from shiftproof.models.classifier import Classifier

NO_FIELD = {"images": 0, "labels": 0, "accuracy": None, "low": None, "high": None}


class Suspect(NamedTuple):
    """`row` is among the field images that were read, or else among the training images."""

    in_field: bool
    row: int
    label: str
    suggested: str


@dataclass(frozen=True, eq=False)
class Outcome:
    """A finished solution, and what it was made from."""

    inputs: Inputs
    team: Team
    posed: Posed
    field: FieldImages | None
    answers: Answers
    aims: Aims
    solution: Solution

    @property
    def classes(self) -> tuple[str, ...]:
        return self.posed.knowing.classes

    @property
    def at_home(self) -> Evidence:
        """The training sample's rows that may measure. A user's own network may know them all."""
        known = self.posed.problem.knowledge
        is_known = any(each.has_trained for each in self.posed.used)
        return Evidence.of(known.units, seen=~known.held_out | is_known)

    def figures(self, said: Assessment | None = None) -> dict[str, Any]:
        """Of this model, or of another that `said` this of the field."""
        solution, answers = self.solution, self.answers
        if self.field is None:
            labels = self.posed.problem.knowledge.labels
            decision = decision_figures(
                self.aims, self.classes, solution.at_home, labels, self.at_home
            )
            return NO_FIELD | {"ground": solution.ground, "decision": decision}
        said = solution.said if said is None else said
        judged = said.log_probabilities, answers.blind, answers.random
        return rates.field_figures(self.field, said, self.classes) | {
            "ground": solution.ground,
            "earlier_labels": int((answers.codes[len(self.field.rows) :] >= 0).sum()),
            "decision": decision_figures(self.aims, self.classes, *judged),
        }

    def suspects(self) -> list[Suspect]:
        """The labels for which another class is likelier, in training and in the field."""
        knowing, current = self.posed.knowing, len(self.field.rows) if self.field else 0
        known, rows = knowing.knowledge, (self.answers.codes[:current] >= 0).nonzero().flatten()
        opinions = knowing.opinions(
            1 / fit_temperature(known.at_home(known.everyone)[None], known.labels)
        )
        logits, count = torch.cat([opinions, self.solution.plain[rows]]), len(opinions)
        labels = torch.cat([knowing.train.known_labels, self.answers.codes[rows]])
        places = [(False, row) for row in range(count)] + [(True, row) for row in rows.tolist()]
        return [
            Suspect(
                places[at][0],
                places[at][1],
                self.classes[int(labels[at])],
                self.classes[int(logits[at].argmax())],
            )
            for at in suspects.suspects(logits.softmax(dim=1), labels).tolist()
        ]

    def model(self) -> Classifier:
        return self._model

    @cached_property
    def _model(self) -> Classifier:
        model = shipping.joined_model(
            self.posed.used, self.solution, self.classes, self.inputs.normal
        )
        model.seen = fingerprints_with_units(self.team.train)
        if self.field:
            images, is_labelled = self.field.images, self.answers.codes != UNLABELLED
            model.seen |= fingerprints_with_units(images.subset(is_labelled))
            model.calibrated_on = fingerprints(images.subset(~is_labelled).images)
        return model
