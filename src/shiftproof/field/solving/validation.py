"""Logits for the field images, each from a head that was fitted without its unit's labels."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof.field.head.linear import Head, Labelled
from shiftproof.field.head.stack import IMAGINED_LABELS
from shiftproof.field.labelling.answers import Answers
from shiftproof.field.solving.problem import Problem

WORTH = 0.5
"""A label's worth in an interval where it also trains.

The folds share labels, so their errors go together. For a stable learner that at most doubles the
variance of their mean.
"""
_FOLDS, _FEW_FOLDS, _MANY_LABELS = 10, 3, 500
_CURVE = (0, 5, 10, 20, 50, 100, 200, 500)


def labelled_of(answers: Answers) -> Labelled:
    """The random labels come first, in the order of the draw."""
    rows = torch.cat([answers.random.rows, (answers.codes >= 0).nonzero().flatten()])
    rows = rows[np.sort(np.unique(rows.numpy(), return_index=True)[1])]
    rows = rows[answers.codes[rows] >= 0]
    return Labelled(rows, answers.codes[rows], answers.units[rows])


def out_of_fold(head: Head, answers: Answers, logits: Tensor, most: int | None = None) -> Tensor:
    """`logits` (M, K), with new ones for each labelled unit. At most `most` labels train."""
    labelled, logits = labelled_of(answers), logits.clone()
    units = labelled.units[np.sort(np.unique(labelled.units.numpy(), return_index=True)[1])]
    folds = _FOLDS if min(len(labelled), most or len(labelled)) <= _MANY_LABELS else _FEW_FOLDS
    for fold in range(min(len(units), folds)):
        is_held = torch.isin(answers.units, units[fold::folds])
        logits[is_held] = head.fit(labelled[~is_held[labelled.rows]][:most]).logits[is_held]
    return logits


def class_mix(answers: Answers, usual: Tensor) -> tuple[Tensor, Tensor]:
    """The logarithm of the field's mix (K,), and of each image's (M, K) without its unit."""
    rows, classes = answers.random.rows, len(usual)
    labels = F.one_hot(answers.blind[rows], classes).float()
    units = answers.units.unique(return_inverse=True)[1]
    own = torch.zeros(len(units), classes).index_add(0, units[rows], labels)[units]
    counts = labels.sum(dim=0) + IMAGINED_LABELS * classes * usual
    return counts.log(), (counts - own).clamp_min(1e-6).log()


def learning_curve(problem: Problem, answers: Answers) -> dict[int, Tensor]:
    """Which images (M,) the head gets right, had only so many labels trained.

    A member that has trained on all the labels would flatter the start, and is left out.
    """
    special = problem.knowledge.special(problem.members)
    members = tuple(x for x in problem.members if not (x in special and special[x].knows_the_field))
    views = [view for x, view in zip(special, problem.stack.views[1:], strict=True) if x in members]
    head = replace(problem.stack, views=[problem.stack.views[0], *views])
    blank, total = problem.stack.views[0].any_mix.scores, int((answers.codes >= 0).sum())
    return {
        count: out_of_fold(head, answers, blank, count).argmax(dim=1) == answers.blind
        for count in _CURVE
        if count < 0.75 * total and len(answers.random)
    }
