"""What shows that a model works in its field. With none of it, the model abstains."""

import torch
from torch import Tensor

from shiftproof.field.labelling.answers import FEWEST_RANDOM, Answers
from shiftproof.field.solving.problem import Problem
from shiftproof.metrics import auroc

LABELS, NAMES, ALIKE, NO_FIELD = "labels", "class names", "no shift", "no field"
_APT_NAMES = 0.75  # of the text head's full weight
_MOST_TOLD_APART = 0.7  # An AUROC; 0.5 is a coin.
_MOST_COMPARED, _FEWEST_COMPARED = 300, 10


def ground_of(problem: Problem, answers: Answers) -> str | None:
    known = problem.knowledge
    if not len(problem.sample):
        return NO_FIELD
    if len(answers.random) >= FEWEST_RANDOM:
        return LABELS
    if not (known.training.counts > 0).all():
        return None
    # The text head owes nothing to the training conditions, so it should work in the field too.
    if any((known.training.trust[x] or 0) >= _APT_NAMES for x in known.pooled(problem.members)):
        return NAMES
    return ALIKE if _are_alike(problem, problem.sample) else None


def _are_alike(problem: Problem, rows: Tensor) -> bool:
    """Whether a ridge regression clearly fails to tell the field from the training images."""
    count, (features, units) = len(problem.knowledge.labels), problem.every_image
    step = -(-count // _MOST_COMPARED)
    sides = torch.arange(count)[::step], count + rows[:_MOST_COMPARED]
    if (fewest := min(len(units[own].unique()) for own in sides)) < _FEWEST_COMPARED:
        return False
    chosen = torch.cat(sides)
    points, is_field = features[chosen] - features[chosen].mean(dim=0), chosen >= count
    kernel = (points @ points.T).double()
    # The large constant is an intercept.
    kernel = kernel / kernel.diagonal().mean().clamp_min(1e-10) + 100 + torch.eye(len(kernel))
    inverse, together = kernel.inverse(), units[chosen] == units[chosen][:, None]
    errors = torch.linalg.solve(inverse * together, inverse @ is_field.double())
    scores = is_field.double() - errors
    error = (1 / (6 * fewest)) ** 0.5  # That of an AUROC at chance, at most.
    return auroc(scores[~is_field], scores[is_field]) + 2 * error < _MOST_TOLD_APART
