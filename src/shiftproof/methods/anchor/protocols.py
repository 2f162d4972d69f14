"""Other ways to predict with a saved anchored model. They need no new training."""

import os
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.models.anchoring.network import AnchoredNetwork, Prediction
from shiftproof.models.architectures import Builder
from shiftproof.models.classifier import Classifier
from shiftproof.models.saved import load_as_trained


def load(
    path: str | os.PathLike[str],
    build: Builder | None = None,
    *,
    predict: Literal["one", "mean", "nearest"] = "mean",
    passes: int = 8,
    rescale: bool = False,
) -> Classifier:
    """Like `shiftproof.load`, with another protocol. The saved temperature stays as it is."""
    prediction = Prediction(predict=predict, passes=passes, rescale=rescale)
    model = load_as_trained(Path(path), build)
    for member in model.members:
        if not isinstance(member, AnchoredNetwork):
            raise InputError(f"{path}: was not trained with `anchor`. Use shiftproof.load.")
        if predict == "mean" and passes > len(member.references):
            raise InputError(
                f"{path}: holds {len(member.references)} references, too few for {passes} "
                f"passes. Ask for fewer, or train with anchor:passes={passes}."
            )
        member.prediction = prediction
    return model


def uncertainty(model: Classifier, images: Tensor) -> Tensor:
    """(N,): how much each image's prediction depends on the reference. Higher is less sure.

    Args:
        model: From this module's `load`.
        images: (N, C, H, W) floats in [0, 1].
    """
    members = [member for member in model.members if isinstance(member, AnchoredNetwork)]
    if not members:
        raise InputError(
            "This model has no references to vary. Open an anchored model with "
            "shiftproof.methods.anchor.load."
        )
    inputs = model.network_inputs(images)
    return torch.stack([member.uncertainty(inputs) for member in members]).mean(dim=0)
