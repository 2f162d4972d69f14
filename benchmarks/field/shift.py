"""One shift's features, on which `auto`'s own steps run for any part of its field."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from shiftproof.core.progress import Progress
from shiftproof.data.image_set import ImageSet
from shiftproof.data.near_copies import near_copy_groups
from shiftproof.data.sources import open_data, open_evaluation_set
from shiftproof.evaluation.thresholds import Target
from shiftproof.features.backbones import Frozen
from shiftproof.field.head.linear import SHARPNESS
from shiftproof.field.images.inputs import Inputs
from shiftproof.field.labelling.answers import UNLABELLED, Answers
from shiftproof.field.members.extraction import extract, pose
from shiftproof.field.options import AutoOptions
from shiftproof.field.solving.problem import Problem
from shiftproof.field.solving.solution import Solution, solve
from shiftproof.models.abstention import Assessment


@dataclass(frozen=True, eq=False)
class Shift:
    """`problem` has no field yet. `features`, `labels` and `groups` are the whole field's."""

    problem: Problem
    field: ImageSet
    features: Tensor
    labels: Tensor
    groups: Tensor

    @classmethod
    def read(cls, folder: Path, backbones: list[Frozen], progress: Progress) -> "Shift":
        inputs = Inputs(open_data(folder / "train")["train"], None, AutoOptions(), progress)
        canvas = backbones[0].backbone.canvas
        problem = pose(inputs, backbones, inputs.read_training(canvas, None), None)
        field = open_evaluation_set(folder / "field").read(canvas, inputs.classes)
        parts = extract(backbones, {"field": field.images}, progress)["field"]
        features = torch.cat([part[:] for part in parts], dim=1)
        return cls(problem, field, features, field.known_labels, near_copy_groups(field.images))

    def given(self, rows: Tensor, labels: int = 0, *, same_mix: bool = False) -> Problem:
        """These `rows` are the field folder, in the order of its list, whose first are answered."""
        groups = self.groups[rows]
        is_first = ~(groups == groups[:, None]).tril(-1).any(dim=1)
        rows, places = rows[is_first], torch.arange(int(is_first.sum()))
        answers = Answers.of(
            self.labels[rows].masked_fill(places >= labels, UNLABELLED), places, places
        )
        return replace(self.problem, field=self.features[rows], answers=answers, same_mix=same_mix)

    def said(self, solution: Solution, features: Tensor) -> Assessment:
        """What the saved model says. `check` holds this against `predict`."""
        features = features[:, self.problem.training.columns(solution.backbones)]
        logits = SHARPNESS * solution.head(features) / solution.temperature
        anomaly = 1 - (torch.nn.functional.normalize(features) @ solution.references.T).amax(dim=1)
        return solution.thresholds.assess(logits.log_softmax(dim=1), anomaly)

    def correct(self, solution: Solution, rows: Tensor) -> tuple[Tensor, Assessment]:
        said = self.said(solution, self.features[rows])
        return said.log_probabilities.argmax(dim=1) == self.labels[rows], said

    def accuracy(self, problem: Problem, rows: Tensor) -> float:
        return self.correct(solve(problem, Target()), rows)[0].double().mean().item()
