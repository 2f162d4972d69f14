"""A problem's head and thresholds, and what they would say of new field images."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof.evaluation.references import distances_to_others
from shiftproof.evaluation.temperature import fit_temperature
from shiftproof.evaluation.thresholds import Target, fit_thresholds, guaranteed
from shiftproof.field.head.linear import SHARPNESS, Linear
from shiftproof.field.head.lineup import Backbones
from shiftproof.field.labelling.answers import UNLABELLED
from shiftproof.field.solving import guarantee
from shiftproof.field.solving.problem import Problem
from shiftproof.field.solving.validation import out_of_fold
from shiftproof.models.abstention import Assessment, Thresholds

_FEWEST_FOR_THRESHOLDS = 20
_LABELS_FOR_TEMPERATURE = _LABELS_FOR_SETS = 10
_ISOLATED = 0.025  # The share of the field that is taken for junk, and is no reference.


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
    references: Tensor
    said: Assessment
    home_labels: Tensor
    home_correct: Tensor
    set_aside: int = 0
    unmet: str | None = None


def solve(problem: Problem, target: Target) -> Solution:
    if target.max_error is None:
        return _usual(problem, target.coverage)
    answers = problem.answers
    if count := guarantee.labels_to_set_aside(len(answers.random), target.max_error):
        solution, drawn = _usual(replace(problem, set_aside=count), None), answers.drawn
        # All that follow the last label that trains.
        held = drawn[(answers.codes[drawn] >= 0).flip(0).cumsum(0).flip(0) <= count]
        said = solution.said
        kept = held[~said.anomalous[held]]
        answered = said.log_probabilities[kept], answers.codes[kept]
        if thresholds := guaranteed(solution.thresholds, *answered, target):
            thresholds = replace(thresholds, images=len(held))
            said = thresholds.assess(said.log_probabilities, said.anomaly)
            return replace(solution, thresholds=thresholds, said=said, set_aside=count)
    solution = _usual(problem, None)  # With no guarantee to keep them for, all the labels train.
    rows = answers.unless_refused(solution.said.anomalous)
    correct = solution.said.log_probabilities[rows].argmax(dim=1) == answers.codes[rows]
    unmet = guarantee.why_not_guaranteed(target.max_error, solution.said.confidence[rows], correct)
    return replace(solution, unmet=unmet)


def _usual(problem: Problem, coverage: float | None) -> Solution:
    fitted, measuring, lineup = problem.fitted, problem.measuring, problem.lineup
    if len(fitted):
        choice = problem.head.choose(problem.labelled)
        backbones, adapted, reason = choice.backbones, choice.adapted, choice.reason
        head = problem.head.head(choice)
    else:
        backbones, adapted = lineup.usual, False
        reason = "all" if backbones == lineup.whole else "size"
        head = problem.training.only(backbones).cautious
    sample, columns = problem.sample, problem.training.columns(backbones)
    is_frozen = set(backbones) <= set(lineup.frozen)
    home, rows = (sample, slice(None)) if is_frozen else (sample.held_out, sample.unseen)
    field, at_home = problem.field[:, columns], problem.at_home(backbones, home)
    scores = head(field)
    if len(fitted):
        scores[fitted] = choice.fit.unseen
        scores[measuring] = out_of_fold(problem)

    references, from_home, anomaly = _references(
        sample.features[:, columns], sample.units, field, fitted
    )
    labels = torch.full((len(field),), UNLABELLED)
    labels[measuring] = problem.answers.codes[measuring]
    known = scores[measuring], labels[measuring]
    if len(measuring) < _LABELS_FOR_TEMPERATURE:
        known = at_home, home.labels
    temperature = fit_temperature(SHARPNESS * known[0][None], known[1])

    def calibrated(own: Tensor) -> Tensor:
        return (SHARPNESS * own / temperature).log_softmax(dim=1)

    seen = calibrated(scores[fitted]), anomaly[fitted], labels[fitted]
    if len(fitted) < _FEWEST_FOR_THRESHOLDS:
        seen = (
            torch.cat([calibrated(at_home), seen[0]]),
            torch.cat([from_home[rows], seen[1]]),
            torch.cat([home.labels, seen[2]]),
        )
    Target(coverage=coverage).check_supported(len(seen[1]))
    thresholds = _thresholds(*seen, coverage)
    return Solution(
        *(backbones, adapted, reason, head, temperature, thresholds, references),
        said=thresholds.assess(calibrated(scores), anomaly),
        home_labels=home.labels,
        home_correct=at_home.argmax(dim=1) == home.labels,
    )


def _references(
    training: Tensor, units: Tensor, field: Tensor, fitted: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The reference set, and the distances of the training images and of the field from it."""
    count, every = len(training), F.normalize(torch.cat([training, field]))
    units = torch.cat([units, units.max() + 1 + torch.arange(len(field))])
    rows = torch.cat([torch.arange(count), count + fitted])
    alone = distances_to_others(every[rows], units[rows], every[rows], units[rows])[count:]
    isolated = count + fitted[alone.argsort(descending=True)[: int(_ISOLATED * len(fitted))]]
    rows = rows[~torch.isin(rows, isolated)]
    distances = distances_to_others(every, units, every[rows], units[rows])
    return every[rows], distances[:count], distances[count:]


def _thresholds(
    log_probabilities: Tensor, anomaly: Tensor, labels: Tensor, coverage: float | None
) -> Thresholds:
    """From images as the model would see new ones. `labels` is negative where there is none."""
    thresholds = fit_thresholds(log_probabilities, anomaly, None, Target(coverage=coverage), "knn")[
        0
    ]
    if (known := labels >= 0).sum() < _LABELS_FOR_SETS:
        return thresholds
    sets = fit_thresholds(log_probabilities[known], anomaly[known], labels[known], Target(), "knn")[
        0
    ]
    promises = {**thresholds.promises, "set_coverage": sets.promises["set_coverage"]}
    return replace(thresholds, candidate=sets.candidate, promises=promises)
