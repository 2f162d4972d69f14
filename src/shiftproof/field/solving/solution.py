"""A problem's head and thresholds, and what they would say of new field images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from shiftproof.evaluation.evidence import Evidence
from shiftproof.evaluation.temperature import fit_temperature
from shiftproof.evaluation.thresholds import guaranteed
from shiftproof.field.head.linear import SHARPNESS, Linear
from shiftproof.field.labelling.answers import FEWEST_RANDOM, Answers
from shiftproof.field.solving import grounds, guarantee
from shiftproof.field.solving.abstaining import LEAST_CONFIDENCE, References, thresholds_of
from shiftproof.field.solving.decision import Aims, biases
from shiftproof.field.solving.problem import Problem
from shiftproof.field.solving.validation import class_mix, labelled_of, out_of_fold
from shiftproof.models.abstention import Assessment, Thresholds


@dataclass(frozen=True, eq=False)
class Solution:
    """A model, short of its networks. `head` gives its calibrated logits.

    Attributes:
        said: Of each field image, as if it were new: no label of its unit had a part in it.
        plain: (M, K) those logits before the biases of `--cost` and `--recall`.
        at_home: (N, K) the same for the training sample, before any field label.
        ground: What shows that it works in the field, if anything does.
        shares: Each view's part of the weight.
        trained_on: How many labels.
        set_aside: How many labels went to the guarantee, and did not train.
        unmet: Why `max_error` is not promised.
    """

    head: Linear
    thresholds: Thresholds
    references: References
    said: Assessment
    plain: Tensor
    at_home: Tensor
    ground: str | None
    shares: Sequence[float]
    trained_on: int
    set_aside: int = 0
    unmet: str | None = None


def solve(problem: Problem, answers: Answers, aims: Aims) -> Solution:
    if (max_error := aims.target.max_error) is None:
        return _usual(problem, answers, aims)
    if solution := proven(problem, answers, aims):
        return solution
    solution = _usual(problem, answers, aims)  # With no guarantee to keep them for, all train.
    rows = answers.drawn.among(~solution.said.anomalous).independent
    correct = solution.said.log_probabilities[rows].argmax(dim=1) == answers.blind[rows]
    labels, confidence = len(answers.firsts), solution.said.confidence[rows]
    return replace(
        solution, unmet=guarantee.why_not_guaranteed(max_error, labels, confidence, correct)
    )


def proven(problem: Problem, answers: Answers, aims: Aims) -> Solution | None:
    """With the bound on its error, if the labels of the last checkpoint show it."""
    assert aims.target.max_error is not None
    if (checkpoint := guarantee.reached(answers, aims.target.max_error)) is None:
        return None
    training, held = checkpoint.split(answers)
    solution = _usual(problem, training, aims)
    said, usual = solution.said, replace(solution.thresholds, unverified=False)
    kept = held[~said.anomalous[held] & (said.confidence[held] >= LEAST_CONFIDENCE)]
    # No class has a negative code, so an answer to junk or to a gap counts as wrong.
    answered = said.log_probabilities[kept], answers.blind[kept]
    if (found := guaranteed(usual, *answered, aims.target, checkpoint.delta)) is None:
        return None
    found = replace(found, confidence=max(found.confidence, LEAST_CONFIDENCE), images=len(held))
    said = found.assess(said.log_probabilities, said.anomaly)
    return replace(
        solution, thresholds=found, said=said, ground=grounds.LABELS, set_aside=len(held)
    )


def _usual(problem: Problem, answers: Answers, aims: Aims) -> Solution:
    known, labelled, rows = problem.knowledge, labelled_of(answers), answers.random.rows
    fit = problem.head.fit(labelled)
    unseen, at_home = out_of_fold(problem.head, answers, fit.logits), problem.at_home

    # A cost is only right for probabilities that follow the mix. Otherwise a common class would
    # take most of the doubtful images from a rare one.
    counts, follows = known.training.counts, bool(aims.costs or aims.recalls)
    usual = problem.training_mix if counts.all() else torch.full((len(counts),), 1 / len(counts))
    mix, own_mix = (follows * own for own in class_mix(answers, usual))

    home = at_home[known.held_out], known.labels[known.held_out]
    home_sharpness = 1 / fit_temperature(home[0][None], home[1])
    sharpness = home_sharpness * SHARPNESS / sum(fit.weights)
    if len(rows) >= FEWEST_RANDOM:
        sharpness = 1 / fit_temperature((unseen + own_mix)[rows][None], answers.blind[rows])
        mix, own_mix = sharpness * mix, sharpness * own_mix
    plain, at_home = sharpness * unseen + own_mix, home_sharpness * at_home + mix
    if len(problem.sample):
        bias = biases(aims, plain, answers.blind, answers.random)
    else:
        bias = biases(aims, at_home, known.labels, Evidence.of(known.units, seen=~known.held_out))

    references, ground = References.of(problem, answers), grounds.ground_of(problem, answers)
    in_field, coverage = (plain + bias).log_softmax(dim=1), aims.target.coverage
    at_home = (at_home + bias).log_softmax(dim=1)
    thresholds = thresholds_of(problem, answers, references, in_field, at_home, coverage)
    if ground is None and coverage is None:
        thresholds = replace(thresholds, unverified=True, promises={"coverage": 0.0})
    head = fit.linear() * sharpness
    return Solution(
        replace(head, bias=head.bias + mix + bias),
        thresholds,
        references,
        said=thresholds.assess(in_field, references.in_field),
        plain=plain,
        at_home=at_home,
        ground=ground,
        shares=[weight / sum(fit.weights) for weight in fit.weights],
        trained_on=len(labelled),
    )
