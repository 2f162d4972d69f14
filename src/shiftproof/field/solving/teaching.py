"""The field images whose labels would teach the most."""

import torch
from torch import Tensor

from shiftproof.field.labelling.answers import UNLABELLED, Answers
from shiftproof.field.solving.problem import Problem

_MOST, _NOISE, _MOST_KNOWN = 100, 0.3, 500


def worth_teaching(problem: Problem, answers: Answers, logits: Tensor) -> list[int]:
    """The best first: close calls, unlike the labelled images and each other, of rare classes."""
    still_open = answers.order[answers.codes[answers.order] == UNLABELLED]
    # The random rows that come next are labelled anyway.
    count = min(_MOST, len(still_open) // 2)
    pool = still_open[min(len(still_open) // 4, count) :]
    if not count:
        return []
    known = (answers.codes >= 0).nonzero().flatten()
    counts = answers.codes[known].bincount(minlength=logits.shape[1]).float()
    rows = torch.cat([known := known[-_MOST_KNOWN:], pool])
    views = problem.stack.views[:2]
    covariance = torch.stack([x.kernel.covariance[rows[:, None], rows] for x in views]).sum(dim=0)
    first, before = len(known), covariance.diagonal()[len(known) :].clone()
    across = covariance[:first, first:]
    explained = torch.linalg.solve(covariance[:first, :first] + _NOISE * torch.eye(first), across)
    covariance = covariance[first:, first:] - across.T @ explained

    probabilities = logits[pool].softmax(dim=1)
    best, second = probabilities.topk(2).values.T
    doubt, chosen = 1 - (best - second) + 1e-6, []
    for _ in range(count):
        worth = doubt * covariance.diagonal() / before * (probabilities @ (counts + 1).rsqrt())
        chosen.append(pick := int(worth.masked_fill(doubt == 0, -1).argmax()))
        doubt[pick], counts = 0, counts + probabilities[pick]
        covariance.addr_(
            covariance[pick].clone(), -covariance[pick] / (covariance[pick, pick] + _NOISE)
        )
    return pool[chosen].tolist()
