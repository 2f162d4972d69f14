"""Experts that are made of the views, and weighed by how well each foretells the labels.

Each view gives two: its prior, and a Gaussian process that corrects it by the labels. The pooled
view also gives one that ignores the training images. Where the labels add nothing, the weight
stays with the priors, and so they do no harm.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof.field.head.linear import SHARPNESS, Fit, Head, Labelled, Linear
from shiftproof.field.head.views import Prior, View

IMAGINED_LABELS = 2  # of each class, wherever the labels' mix is counted
_LABEL_NOISE, _TEACHER_NOISE = 0.3, 0.3  # Variances, where a kernel has about 1.
_LABELS_TO_RECENTRE = 10
_USUAL, _USUAL_FROM_SCRATCH, _LEAST = 2.0, 0.5, 0.1
_PULL, _STEPS = 0.36, 12  # The precision of a weight's logarithm; Newton steps.


@dataclass(frozen=True, eq=False)
class _Expert:
    """`left_out` (n, K) are the labelled images' scores, each without its unit's labels."""

    view: int
    usual: float
    prior: Prior | None
    coefficients: Tensor
    left_out: Tensor


@dataclass(frozen=True, eq=False)
class Stack:
    """The pooled view comes first."""

    views: Sequence[View]

    def fit(self, labelled: Labelled) -> Fit:
        if not len(labelled):
            return self._unlabelled()
        experts = [x for index in range(len(self.views)) for x in self._experts(index, labelled)]
        weighed = list(zip(_weights(experts, labelled.classes), experts, strict=True))
        bias = _bias(torch.stack([w * x.left_out for w, x in weighed]).sum(0), labelled.classes)
        priors = [(w, x.view, x.prior) for w, x in weighed if x.prior]
        own = [[(w, x) for w, x in weighed if x.view == at] for at in range(len(self.views))]
        coefficients = [torch.stack([w * x.coefficients for w, x in each]).sum(0) for each in own]
        kernels = list(zip((view.kernel for view in self.views), coefficients, strict=True))
        parts = [w * prior.scores for w, _, prior in priors]
        parts += [kernel.covariance[:, labelled.rows] @ x for kernel, x in kernels]

        def linear() -> Linear:
            heads = [kernel.head(labelled.rows, x) for kernel, x in kernels]
            for weight, index, prior in priors:
                heads[index] += prior.head * weight
            whole = Linear.side_by_side(heads)
            return Linear(whole.weight, whole.bias + bias)

        return Fit(
            torch.stack(parts).sum(0) + bias, [sum(w for w, _ in each) for each in own], linear
        )

    def _unlabelled(self) -> Fit:
        whole = sum(view.weight for view in self.views)
        weighed = [(SHARPNESS * view.weight / whole, view.any_mix) for view in self.views]
        return Fit(
            torch.stack([w * prior.scores for w, prior in weighed]).sum(0),
            [w for w, _ in weighed],
            lambda: Linear.side_by_side([prior.head * w for w, prior in weighed]),
        )

    def _experts(self, index: int, labelled: Labelled) -> list[_Expert]:
        view, rows = self.views[index], labelled.rows
        prior = view.prior(min(1, len(labelled) / _LABELS_TO_RECENTRE))
        classes, usual = prior.scores.shape[1], _USUAL * max(view.weight, _LEAST)
        targets = F.one_hot(labelled.classes, classes).float()
        # A class must not rise because it happens to have more labels.
        commonness = (targets.sum(dim=0)[labelled.classes] + 1) / (len(labelled) / classes + 1)
        inverse = view.kernel.inverse(rows, _LABEL_NOISE * commonness)

        def corrected(usual: float, start: Prior | None) -> _Expert:
            coefficients = inverse @ (targets - (start.scores[rows] if start else 1 / classes))
            errors = _without_its_unit(inverse, labelled.units, coefficients)
            return _Expert(index, usual, start, coefficients, targets - errors)

        alone = _Expert(index, usual, prior, torch.zeros_like(targets), prior.scores[rows])
        from_scratch = [] if index else [corrected(_USUAL_FROM_SCRATCH, None)]
        return [alone, corrected(usual, prior), *from_scratch]


@dataclass(frozen=True, eq=False)
class Student:
    """A stack of fewer members, which also learns what its `teacher` says of the field's sample."""

    stack: Stack
    teacher: Head
    units: Tensor

    def fit(self, labelled: Labelled) -> Fit:
        own, rows = self.stack.fit(labelled), self.stack.views[0].kernel.sample
        gaps = (self.teacher.fit(labelled).logits - own.logits)[rows]
        gaps -= gaps.mean(dim=1, keepdim=True)
        coefficients, kernels = self._inverse @ gaps, [view.kernel for view in self.stack.views]
        logits = own.logits + self._covariance @ coefficients
        # A new image has no teacher to copy.
        errors = _without_its_unit(self._inverse, self.units[rows], coefficients)
        logits[rows] = own.logits[rows] + gaps - errors

        def linear() -> Linear:
            return own.linear() + Linear.side_by_side([x.head(rows, coefficients) for x in kernels])

        return Fit(logits, own.weights, linear)

    @cached_property
    def _covariance(self) -> Tensor:
        kernels = [view.kernel for view in self.stack.views]
        return torch.stack([x.covariance[:, x.sample] for x in kernels]).sum(dim=0)

    @cached_property
    def _inverse(self) -> Tensor:
        own = self._covariance[self.stack.views[0].kernel.sample]
        return (own + _TEACHER_NOISE * torch.eye(len(own))).inverse()


def _without_its_unit(inverse: Tensor, units: Tensor, coefficients: Tensor) -> Tensor:
    """Each observation's error in a Gaussian process that lacks all those of its unit."""
    if len(units.unique()) == len(units):
        return coefficients / inverse.diagonal()[:, None]
    return torch.linalg.solve(inverse * (units == units[:, None]), coefficients)


def _weights(experts: Sequence[_Expert], labels: Tensor) -> list[float]:
    """The likeliest for the left-out labels, under a log-normal prior around the usual ones."""
    scores = torch.stack([each.left_out for each in experts])
    truth = F.one_hot(labels, scores.shape[2])
    mix = (truth.sum(dim=0) - truth + IMAGINED_LABELS).log()
    usual = torch.tensor([each.usual for each in experts]).log()
    logarithms = usual.clone()
    for _ in range(_STEPS):
        parts = logarithms.exp()[:, None, None] * scores
        probabilities = (parts.sum(dim=0) + mix).softmax(dim=1)
        centred = parts - (parts * probabilities).sum(dim=2, keepdim=True)
        curvature = (centred * probabilities).flatten(1) @ centred.flatten(1).T
        slope = (centred * (probabilities - truth)).sum(dim=(1, 2)) + _PULL * (logarithms - usual)
        step = torch.linalg.solve(curvature + _PULL * torch.eye(len(usual)), slope)
        logarithms -= step.clamp(-1, 1) / 2
    return logarithms.exp().tolist()


def _bias(left_out: Tensor, labels: Tensor) -> Tensor:
    """(K,), after which no class with two labels or more wins for being common among them.

    It is the likeliest under a standard normal prior, with each class weighing the same.
    """
    counts, bias = labels.bincount(minlength=left_out.shape[1]), torch.zeros(left_out.shape[1])
    if (is_known := counts > 1).sum() < 2:
        return bias
    rows = is_known[labels]
    logits, truth = left_out[rows][:, is_known], F.one_hot(labels[rows], len(counts))[:, is_known]
    weights = 1 / counts[labels[rows], None]
    weights, own = weights * weights.sum() / weights.square().sum(), bias[is_known]
    for _ in range(_STEPS):
        probabilities = (logits + own).softmax(dim=1)
        slope = (weights * (probabilities - truth)).sum(dim=0) + own
        own -= slope / ((weights * probabilities * (1 - probabilities)).sum(dim=0) + 1) / 2
    return bias.masked_scatter(is_known, own - own.mean())
