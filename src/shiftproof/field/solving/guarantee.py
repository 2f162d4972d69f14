"""The labels that prove a bound on the error, for a user who looks again after every few.

The bound is tested only at checkpoints, which are fixed numbers of random labels. Between two, the
model and the test stay the same. Their chances of a false pass add up to `DELTA` over all of them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, takewhile

import torch
from scipy.special import bdtr
from torch import Tensor

from shiftproof.core.text import counted
from shiftproof.evaluation.thresholds import DELTA
from shiftproof.field.labelling.answers import Answers
from shiftproof.metrics.selective import images_to_prove

_GROWTH, _MOST_LABELS = 1.5, 6000


@dataclass(frozen=True)
class Checkpoint:
    """Of the first `labels`, the last `held` are tested. A false pass has the chance `delta`."""

    labels: int
    held: int
    delta: float

    def split(self, answers: Answers) -> tuple[Answers, Tensor]:
        """The answers that may train, and the rows that are tested, answered or not."""
        first, held = answers.firsts[: self.labels].split([self.labels - self.held, self.held])
        # A label that came later may have been chosen for what the tested ones showed.
        given = answers.turns[held][answers.codes[held] >= 0]
        kept = answers.turns < (given.min() if len(given) else 0)
        kept = kept.index_fill(0, first, True) & ~torch.isin(answers.units, answers.units[held])
        return answers.only(kept, len(first)), held


def checkpoints(max_error: float) -> Iterator[Checkpoint]:
    for index in count():
        delta = DELTA / ((index + 1) * (index + 2))
        # With room for a few images that are refused.
        first, least = (math.ceil(1.1 * images_to_prove(max_error, x)) for x in (DELTA / 2, delta))
        labels = math.ceil(first * _GROWTH**index)
        yield Checkpoint(labels, max(min(least, labels), 2 * labels // 3), delta)


def reached(answers: Answers, max_error: float) -> Checkpoint | None:
    labels = len(answers.firsts)
    return [None, *takewhile(lambda x: x.labels <= labels, checkpoints(max_error))][-1]


def why_not_guaranteed(max_error: float, labels: int, confidence: Tensor, correct: Tensor) -> str:
    """With the number of further labels that would do, if the model errs as it has so far."""
    opening, first = f"--max-error {max_error:g} is not guaranteed", next(checkpoints(max_error))
    if not len(correct):
        return f"{opening}: it takes at least {first.labels:,} random field labels"
    wrong = (~correct[confidence.argsort(descending=True)]).double()
    errors = {x: float(wrong[: math.ceil(x * len(wrong))].mean()) for x in (1.0, 0.9, 0.75, 0.5)}
    for each in takewhile(lambda x: x.labels <= _MOST_LABELS, checkpoints(max_error)):
        for share, error in errors.items() if each.labels > labels else ():
            answers = math.ceil(share * each.held)
            mistakes = math.ceil(error * answers)
            if bdtr(mistakes, answers, max_error) <= each.delta / (3 if mistakes else 1):
                return (
                    f"{opening}: {counted(labels, 'random field label')} of separate units cannot "
                    f"show it. It would take about {each.labels - labels:,} more labels"
                )
    return (
        f"{opening}: even among the surer half of the answers {errors[0.5]:.0%} are wrong, so no "
        "number of labels would prove it. Ask for less, or improve the model with more labels"
    )
