"""Scores for the random labels, each from a head that was fitted without it."""

import torch
from torch import Tensor

from shiftproof.field.solving.problem import Problem

_FOLDS = 10
_CURVE = (0, 5, 10, 20, 50, 100, 200, 500)


def out_of_fold(problem: Problem, most: int | None = None) -> Tensor:
    """(n, K), had at `most` so many labels trained. Every choice is made again in each fold."""
    labelled, count = problem.labelled, len(problem.measuring)
    scores, folds = torch.empty(count, len(problem.training.counts)), torch.arange(count) % _FOLDS
    for fold in range(min(count, _FOLDS)):
        rows = labelled.rows[:count][folds == fold]
        fit = problem.head.choose(labelled[~torch.isin(labelled.rows, rows)][:most]).fit
        scores[folds == fold] = fit.unseen[rows]
    return scores


def learning_curve(problem: Problem) -> dict[int, Tensor]:
    """Which random labels the head gets right, had only the first so many labels trained."""
    truth = problem.answers.codes[problem.measuring]
    counts = [count for count in _CURVE if count < 0.75 * len(truth)]
    return {count: out_of_fold(problem, count).argmax(dim=1) == truth for count in counts}
