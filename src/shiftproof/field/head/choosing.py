"""Which backbones, and whether to adapt: all that the field's labels decide."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import torch.nn.functional as F
from torch import Tensor

from shiftproof.field.head.adapting import Field, Fit, Labelled
from shiftproof.field.head.linear import Linear
from shiftproof.field.head.lineup import Backbones, Lineup
from shiftproof.field.head.training import Training

LEAST_EVIDENCE, _MOST_EVIDENCE = 10, 200  # labels
_CLEARLY = 2.5  # standard errors; several rivals each get a chance.
MORE_RIGHT = 3  # labels
_ALIKE = 0.99  # Two models that agree on this share of the images differ by a point at most.


@dataclass(frozen=True, eq=False)
class Choice:
    """`reason` says why these backbones: `all`, `size`, `better` or `as good`."""

    backbones: Backbones
    adapted: bool
    reason: str
    fit: Fit


@dataclass(frozen=True, eq=False)
class Chooser:
    """`features` (M, D) are the field's."""

    training: Training
    features: Tensor
    lineup: Lineup
    same_mix: bool

    def choose(self, labelled: Labelled) -> Choice:
        """The largest model that is allowed, unless the labels speak for another."""
        allowed, whole, chosen = self.lineup.allowed, self.lineup.whole, self.lineup.usual
        adapted, reason = self.same_mix, "all" if chosen == whole else "size"
        if len(evidence := labelled[:_MOST_EVIDENCE]) >= LEAST_EVIDENCE:
            adapted = not _recentring_hurts(self._fields[whole], evidence)
            fits = {own: self._fields[own].fit(evidence, recentred=adapted) for own in allowed}
            if rival := _rival(fits, chosen, evidence):
                chosen, reason = rival

        def fitted(field: Field) -> Fit:
            return (field.self_trained if adapted else field.fit)(labelled, recentred=adapted)

        field = self._fields[chosen]
        if chosen == whole or reason == "better":
            return Choice(chosen, adapted, reason, fitted(field))
        taught = field.self_trained(
            labelled, recentred=adapted, teacher=fitted(self._fields[whole])
        )
        return Choice(chosen, adapted, reason, taught)

    def head(self, choice: Choice) -> Linear:
        return self._fields[choice.backbones].head(choice.fit)

    def guesses(self, backbones: Backbones, labelled: Labelled, adapted: bool) -> Tensor:
        """What these backbones take the field images for, each without its own label."""
        return self._fields[backbones].fit(labelled, recentred=adapted).unseen.argmax(dim=1)

    @cached_property
    def _fields(self) -> dict[Backbones, Field]:
        training = self.training
        return {
            own: Field(training.only(own), self.features[:, training.columns(own)], self.same_mix)
            for own in self.lineup.sets
        }


def _recentring_hurts(field: Field, evidence: Labelled) -> bool:
    """The labels tell the class mix, which is what adapting would otherwise have to assume."""
    recentred, plain = (
        _losses(field.fit(evidence, recentred=x).unseen[evidence.rows], evidence.classes)
        for x in (True, False)
    )
    return _is_clearly_lower(plain, recentred)


def _rival(
    fits: dict[Backbones, Fit], usual: Backbones, evidence: Labelled
) -> tuple[Backbones, str] | None:
    scores = {own: fit.unseen[evidence.rows] for own, fit in fits.items()}
    if best := clearly_better(scores, usual, evidence.classes):
        return best, "better"
    guesses = {own: fit.unseen.argmax(dim=1) for own, fit in fits.items()}
    right = {own: _right(found, evidence.classes) for own, found in scores.items()}
    smallest = next(
        own
        for own in fits
        if right[own] >= right[usual] and (guesses[own] == guesses[usual]).double().mean() >= _ALIKE
    )
    return None if smallest == usual else (smallest, "as good")


def clearly_better(
    scores: Mapping[Backbones, Tensor], usual: Backbones, classes: Tensor
) -> Backbones | None:
    """The best set, if it clearly beats the `usual`. No image's label is in its `scores` (n, K)."""
    losses = {own: _losses(found, classes) for own, found in scores.items()}
    best = min(losses, key=lambda own: float(losses[own].mean()))
    # A lower loss alone may only mean larger margins on the images that both get right.
    is_more_right = _right(scores[best], classes) >= _right(scores[usual], classes) + MORE_RIGHT
    return best if is_more_right and _is_clearly_lower(losses[best], losses[usual]) else None


def _right(scores: Tensor, classes: Tensor) -> int:
    return int((scores.argmax(dim=1) == classes).sum())


def _losses(scores: Tensor, classes: Tensor) -> Tensor:
    """(n,) each label's squared error. Overshooting costs nothing."""
    return (scores.clamp(0, 1) - F.one_hot(classes, scores.shape[1])).square().sum(dim=1)


def _is_clearly_lower(losses: Tensor, others: Tensor) -> bool:
    gains = others - losses
    return bool(gains.mean() > _CLEARLY * gains.std() / len(gains) ** 0.5)
