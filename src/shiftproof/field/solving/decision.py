"""What to catch: the biases that make a costly class win more often."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from shiftproof.evaluation.evidence import Evidence
from shiftproof.evaluation.thresholds import Target
from shiftproof.metrics.selective import allowed_beyond

_ROUNDS = 3  # Raising one class lowers another's recall.
_BEYOND = 1e-4


@dataclass(frozen=True)
class Aims:
    """By class: what missing it `costs`, where other errors cost 1, and its least recall."""

    target: Target = field(default_factory=Target)
    costs: Mapping[int, float] = field(default_factory=dict)
    recalls: Mapping[int, float] = field(default_factory=dict)

    @classmethod
    def by_name(
        cls,
        classes: Sequence[str],
        cost: Mapping[str, float],
        recall: Mapping[str, float],
        target: Target,
    ) -> "Aims":
        """A class that has no image or label yet is not among the `classes`."""
        costs, recalls = (
            {classes.index(x): own[x] for x in own if x in classes} for own in (cost, recall)
        )
        return cls(target, costs, recalls)

    def cost_of_each(self, classes: int) -> Tensor:
        return torch.tensor([float(self.costs.get(index, 1)) for index in range(classes)])


def biases(aims: Aims, logits: Tensor, labels: Tensor, evidence: Evidence) -> Tensor:
    """(K,), for calibrated `logits` (M, K) that have not seen the `labels` (M,).

    The answer with the least expected cost has the highest probability times its cost.
    """
    bias = aims.cost_of_each(logits.shape[1]).log()
    for index, recall in [*aims.recalls.items()] * _ROUNDS:
        scores = logits + bias
        leads = scores[:, index] - scores.index_fill(1, torch.tensor(index), -torch.inf).amax(dim=1)
        own = leads[evidence.among(labels == index).independent]
        if missed := allowed_beyond(len(own), 1 - recall):
            least = own.kthvalue(missed).values + _BEYOND  # A conformal threshold.
        else:
            expected = _expected_least(leads, logits.softmax(dim=1)[:, index], recall)
            least = torch.cat([leads[labels == index] - _BEYOND, expected]).min()
        bias[index] -= least.clamp_max(0)
    return bias


def is_shown(recall: float, images: int) -> bool:
    """Whether so many independent labels of a class make its recall hold on average."""
    return allowed_beyond(images, 1 - recall) > 0


def _expected_least(leads: Tensor, probabilities: Tensor, recall: float) -> Tensor:
    """With too few labels: the lead down to which the model itself expects to find that share."""
    ordered, order = leads.sort(descending=True)
    found = probabilities[order].cumsum(dim=0)
    return ordered[found >= recall * found[-1]][:1]
