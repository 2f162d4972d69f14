"""A solution and its members as an ordinary model."""

import hashlib
from collections.abc import Sequence
from itertools import combinations

import torch
from torch import nn

from shiftproof.core.errors import InputError
from shiftproof.core.seeds import global_seed
from shiftproof.features.backbones import Frozen
from shiftproof.field.solving.problem import Members
from shiftproof.field.solving.solution import Solution
from shiftproof.models.architectures import Architecture
from shiftproof.models.bank import FeatureBank
from shiftproof.models.classifier import Classifier
from shiftproof.models.joined import JoinedNetwork
from shiftproof.models.preprocessing import Preprocessing
from shiftproof.models.readouts import POOLED

_FOR_COVARIANCE = 128  # The bank's Mahalanobis score is there only for those who ask for it.
_DESCRIPTION_MEGABYTES, _MEGABYTES_AN_IMAGE = 0.02, 1e-4
_FOR_THE_GRAPH = 1.03  # An export also holds the network's operations, and its resizing.
_FEW_BACKBONES = 3


def added_megabytes(member: Frozen, references: int, classes: int) -> float:
    """What a member adds to the model's files: its weights, and its part of head and bank."""
    rows = classes + (references + 2 * _FOR_COVARIANCE + 1) * (member.backbone.readout == POOLED)
    return (
        _FOR_THE_GRAPH * member.megabytes + 4 * member.width * rows / 1e6 + _DESCRIPTION_MEGABYTES
    )


def within(megabytes: Sequence[float], pooled: int, images: int, limit: float | None) -> Members:
    """The largest set of the first `pooled` members that fits, and the others that still do."""
    described = _MEGABYTES_AN_IMAGE * images
    room = (limit or torch.inf) - described
    lengths = range(1, pooled + 1) if pooled <= _FEW_BACKBONES else (1, pooled - 1, pooled)
    sizes = {
        own: sum(megabytes[index] for index in own)
        for length in lengths
        for own in combinations(range(pooled), length)
    }
    if min(sizes.values()) > room:
        raise InputError(
            f"--max-megabytes {limit:g} is too little: the smallest model here takes "
            f"{min(sizes.values()) + described:,.1f} MB. Allow more, or give a smaller --model."
        )
    chosen = max((own for own, size in sizes.items() if size <= room), key=sizes.__getitem__)
    for index in range(pooled, len(megabytes)):
        chosen += (index,) * (sum(megabytes[x] for x in (*chosen, index)) <= room)
    return chosen


def joined_model(
    members: Sequence[Frozen], solution: Solution, classes: tuple[str, ...], normal: int | None
) -> Classifier:
    head, references = solution.head, solution.references.features
    with global_seed(0):  # Building draws weights, which must not move the caller's own draws.
        network = JoinedNetwork([each.backbone for each in members], *head.weight.shape)
    network.head.load_state_dict({"weight": head.weight.T, "bias": head.bias})
    model = Classifier(
        nn.ModuleList([network]),
        Architecture.joining([(x.architecture, x.backbone, x.width) for x in members], normal),
        Preprocessing.unnormalised(members[0].backbone.canvas),
        classes,
    )
    said = solution.said.log_probabilities[solution.references.field]
    guesses = torch.cat([solution.at_home, said]).argmax(dim=1)
    model.thresholds, model.bank = (
        solution.thresholds,
        FeatureBank.fit(references, guesses, _FOR_COVARIANCE),
    )
    return model.to(members[0].extractor.device).eval()


def identity(members: Sequence[Frozen], solution: Solution, model: Classifier) -> str:
    """Equal for equal models, without hashing the networks' weights once more."""
    weights = [each.extractor.weights_digest for each in members]
    digest = hashlib.sha256(repr((weights, model.classes, model.thresholds)).encode())
    for tensor in (solution.head.weight, solution.head.bias, solution.references.features):
        digest.update(tensor.contiguous().numpy().data)
    return digest.hexdigest()
