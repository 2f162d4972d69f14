"""A solution and its backbones as an ordinary model."""

import hashlib
from collections.abc import Sequence

from torch import nn

from shiftproof.core.seeds import global_seed
from shiftproof.features.backbones import Frozen
from shiftproof.field.head.linear import SHARPNESS
from shiftproof.field.solving.solution import Solution
from shiftproof.models.architectures import Architecture
from shiftproof.models.bank import FeatureBank
from shiftproof.models.classifier import Classifier
from shiftproof.models.joined import JoinedNetwork
from shiftproof.models.preprocessing import Preprocessing

_FOR_COVARIANCE = 128  # The bank's Mahalanobis score is there only for those who ask for it.
_DESCRIPTION_MEGABYTES = 0.1
_FOR_THE_GRAPH = 1.03  # An export also holds the network's operations, and its resizing.


def added_megabytes(backbone: Frozen, width: int, references: int, classes: int) -> float:
    """What a backbone adds to the model's files: its weights, and its part of head and bank."""
    rows = references + 2 * _FOR_COVARIANCE + classes + 1
    return _FOR_THE_GRAPH * backbone.megabytes + 4 * width * rows / 1e6 + _DESCRIPTION_MEGABYTES


def joined_model(
    backbones: Sequence[Frozen], solution: Solution, classes: tuple[str, ...], seen: frozenset[str]
) -> Classifier:
    used, head = [backbones[index] for index in solution.backbones], solution.head
    with global_seed(0):  # Building draws weights, which must not move the caller's own draws.
        network = JoinedNetwork([each.backbone for each in used], *head.weight.shape)
    network.head.load_state_dict(
        {"weight": SHARPNESS * head.weight.T, "bias": SHARPNESS * head.bias}
    )
    model = Classifier(
        nn.ModuleList([network]),
        Architecture.joining([(x.architecture, x.backbone, 0) for x in used]),
        Preprocessing.unnormalised(used[0].backbone.canvas),
        classes,
        solution.temperature,
    )
    model.thresholds, model.seen = solution.thresholds, seen
    references = solution.references
    guesses = head(references * len(used) ** 0.5).argmax(dim=1)
    model.bank = FeatureBank.fit(references, guesses, _FOR_COVARIANCE)
    return model.eval()


def identity(backbones: Sequence[Frozen], solution: Solution, model: Classifier) -> str:
    """Equal for equal models, without hashing the backbones' weights once more."""
    weights = [backbones[index].extractor.weights_digest for index in solution.backbones]
    digest = hashlib.sha256(
        repr((weights, model.classes, model.temperature, model.thresholds)).encode()
    )
    for tensor in (solution.head.weight, solution.head.bias, solution.references):
        digest.update(tensor.contiguous().numpy().data)
    return digest.hexdigest()
