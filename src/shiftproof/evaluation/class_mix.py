"""Whether adapting took an unusual mix of classes for a change in the images.

Batch norm then removes the very features of the commonest class. But a shift can also make a
model give one answer to all, and that is what adapting cures.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.data.pixels import Images
from shiftproof.evaluation.logits import in_batches
from shiftproof.metrics.anomaly import auroc
from shiftproof.models.classifier import Classifier

_SKEWED, _STILL_SKEWED = 0.2, 0.02  # Shares of the images, beyond what luck explains.
_UNFAMILIAR = 0.62  # The AUROC against the calibration images.
_NEARER = 0.4  # The same against themselves before adapting. One class alone gets stranger.


@dataclass(frozen=True)
class Answers:
    """The share of some images that a model gives to each class, and their anomaly scores."""

    mix: Tensor
    anomaly: Tensor

    @classmethod
    def of(cls, model: Classifier, images: Images) -> "Answers":
        said = in_batches(model, images, lambda batch: model.assess(batch)._asdict())
        return cls(_shares(said["log_probabilities"].argmax(dim=1), model), said["anomaly"])


def check_mix(model: Classifier, before: Answers, after: Answers) -> None:
    """`model` is adapted, but still has its old reference set and thresholds."""
    usual, familiar = _usual_mix(model), model.thresholds.familiar
    luck = 2 * (usual.clamp_min(1 / len(usual)) * (1 - usual) / len(before.anomaly)).sqrt()
    excess, left = ((each.mix - usual - luck).clamp_min(0) for each in (before, after))
    is_familiar = bool(familiar) and auroc(torch.tensor(familiar), after.anomaly) <= _UNFAMILIAR
    is_nearer = auroc(before.anomaly, after.anomaly) < _NEARER
    if excess.sum() <= _SKEWED or is_nearer or (left.sum() <= _STILL_SKEWED and is_familiar):
        return
    top = int(excess.argmax())
    raise InputError(
        f"These images seem not to have the usual mix of classes: the model took "
        f"{before.mix[top]:.0%} of them for {model.classes[top]!r}, against {usual[top]:.0%} of "
        f"its own, and adapted it takes {after.mix[top]:.0%}. On so uneven a mix, adapting "
        "lowers the accuracy. Keep the old model, or give images in the usual mix. If they are, "
        "and `shiftproof evaluate --adapt` shows a gain on a few labels, add --any-mix."
    )


def _usual_mix(model: Classifier) -> Tensor:
    """That of the reference set, each image of which counts for its nearest class."""
    classes, bank = len(model.classes), model.bank
    if bank is None or len(bank.means) != classes:
        return torch.full((classes,), 1 / classes)
    return _shares(bank.nearest_class(bank.features).cpu(), model)


def _shares(guesses: Tensor, model: Classifier) -> Tensor:
    return guesses.bincount(minlength=len(model.classes)) / len(guesses)
