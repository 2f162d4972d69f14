"""The reference set and the thresholds, from field images as the model would see new ones."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from shiftproof.evaluation.class_counts import rare_classes
from shiftproof.evaluation.references import distances_to_others
from shiftproof.evaluation.thresholds import Target, fit_thresholds
from shiftproof.field.labelling.answers import FEWEST_RANDOM, JUNK, Answers
from shiftproof.field.solving.problem import Problem
from shiftproof.models.abstention import Thresholds

LEAST_CONFIDENCE = 0.5
_FEWEST_FOR_THRESHOLDS = 20
_ISOLATED = 0.025  # The share of the field that is taken for junk, and is no reference.


@dataclass(frozen=True, eq=False)
class References:
    """The `features` of the training sample, and then of the `field` rows.

    Attributes:
        at_home, in_field: Each image's distance to the nearest reference of another unit.
    """

    features: Tensor
    field: Tensor
    at_home: Tensor
    in_field: Tensor

    @classmethod
    def of(cls, problem: Problem, answers: Answers) -> "References":
        count, (every, units) = len(problem.knowledge.labels), problem.every_image
        field = problem.sample[answers.codes[problem.sample] != JUNK]
        rows = torch.cat([torch.arange(count), count + field])
        alone = distances_to_others(
            every[rows[count:]], units[rows[count:]], every[rows], units[rows]
        )
        field = field[
            alone.argsort(stable=True)[: len(field) - int(_ISOLATED * len(field))].sort()[0]
        ]
        rows = torch.cat([torch.arange(count), count + field])
        distances = distances_to_others(every, units, every[rows], units[rows])
        return cls(every[rows], field, distances[:count], distances[count:])


def thresholds_of(
    problem: Problem,
    answers: Answers,
    references: References,
    in_field: Tensor,
    at_home: Tensor,
    coverage: float | None,
) -> Thresholds:
    """`in_field` (M, K) and `at_home` (N, K) are log-probabilities without each unit's labels."""
    known, rows = problem.knowledge, answers.order if len(answers.order) else problem.sample
    rows = rows[answers.codes[rows] != JUNK]
    said, anomaly = in_field[rows], references.in_field[rows]
    units, random = len(answers.units[rows].unique()), answers.random.independent
    labelled = in_field[random], answers.blind[random]
    if len(rows) < _FEWEST_FOR_THRESHOLDS:
        home = known.held_out
        said, anomaly = (
            torch.cat([said, at_home[home]]),
            torch.cat([anomaly, references.at_home[home]]),
        )
        units += len(known.units[home].unique())
        if not len(rows):
            labelled = at_home[home], known.labels[home]
    Target(coverage=coverage).check_supported(len(said))
    found = fit_thresholds(said, anomaly, None, Target(coverage=coverage), "knn")[0]
    if coverage is None and found.confidence < LEAST_CONFIDENCE:
        found = replace(found, confidence=LEAST_CONFIDENCE)
        answered = int((~found.assess(said, anomaly).abstain).sum())
        found = replace(found, promises={"coverage": answered / (len(said) + 1)})
    found = replace(found, images=units)
    if len(labelled[1]) < FEWEST_RANDOM:
        return found
    is_imbalanced = bool(rare_classes(known.training.counts[known.training.counts > 0].tolist()))
    target, blank = Target(by_class=is_imbalanced or None), torch.zeros(len(labelled[1]))
    sets = fit_thresholds(labelled[0], blank, labelled[1], target, "knn")[0]
    return replace(
        found,
        candidate=sets.candidate,
        class_candidates=sets.class_candidates,
        by_class=sets.by_class,
        promises={**found.promises, "set_coverage": sets.promises["set_coverage"]},
    )
