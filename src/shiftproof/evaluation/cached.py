"""A model's answers by way of the feature cache, so that no image is read twice."""

from functools import partial

import torch
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.data.pixels import Pixels
from shiftproof.evaluation.frozen import FrozenBackbone
from shiftproof.evaluation.prediction import Assess
from shiftproof.features.backbones import extractor_of
from shiftproof.features.extractor import Extractor
from shiftproof.models.abstention import Assessment
from shiftproof.models.architectures import Architecture
from shiftproof.models.backbone import Backbone
from shiftproof.models.classifier import Classifier
from shiftproof.models.joined import JoinedNetwork


def through_the_cache(model: Classifier, fastest: torch.dtype) -> Assess:
    """As `model.assess` on uint8 images. `fastest` is the type that `auto` may have cached."""
    network, *others = model.members
    if isinstance(network, JoinedNetwork) and not others:
        parts = zip(network.backbones, model.architecture.parts, strict=True)
        extractors = [_extractor(*part, model.device, fastest) for part in parts]  # type: ignore[arg-type]
        return partial(_joined, model, network, extractors)
    if (frozen := FrozenBackbone.of(model)) is None:
        raise InputError(
            "This model's features cannot be cached: that takes one network with a linear head, "
            "or heads on one backbone, and neither an ONNX file nor your own code. Drop --cache."
        )

    def assess(images: Tensor) -> Assessment:
        return model.assessment_of(frozen.outputs(model, Pixels.of(images.cpu())))

    return assess


def _extractor(
    backbone: Backbone, architecture: Architecture, device: torch.device, fastest: torch.dtype
) -> Extractor:
    exact, fast = (
        extractor_of(backbone, architecture, device, x) for x in (torch.float32, fastest)
    )
    return fast if fast.cache.path.exists() else exact


def _joined(
    model: Classifier, network: JoinedNetwork, extractors: list[Extractor], images: Tensor
) -> Assessment:
    pixels = Pixels.of(images.cpu().expand(-1, *model.input_shape))
    features = torch.cat([each.features(pixels)[:] for each in extractors], dim=1)
    return model.assessment_of(model.outputs_of([network.head], features.to(model.device)))
