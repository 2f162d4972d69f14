"""Where in an image a model's score comes from, read off the pass that computes the score."""

from collections.abc import Callable
from contextlib import ExitStack

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shiftproof.models.abstention import Assessment
from shiftproof.models.backbone import Backbone
from shiftproof.models.cells import Cells
from shiftproof.models.classifier import Classifier
from shiftproof.models.joined import JoinedNetwork
from shiftproof.models.readouts import LAYOUT, POOLED, Patches

SIDE = 64

_Locate = Callable[[Tensor], Tensor]
"""From weights (N, D) on a module's outputs to a map (N, SIDE, SIDE), up to a constant."""


def assess_with_heatmaps(
    model: Classifier, images: Tensor, classes: Tensor | None = None
) -> tuple[Assessment, Tensor]:
    """`model.assess(images)`, and maps (N, SIDE, SIDE) over the images.

    A map shows the evidence for the image's entry in `classes`, or else for the predicted class.
    If the model knows a normal class, it always shows the evidence against that. Its mean is by how
    much that class's logit exceeds the mean of the others.
    """
    with ExitStack() as hooks:
        if model.trunk is None:
            locators = [_locator(member, hooks) for member in model.members]
        else:
            locators = [_under_heads(model, hooks.enter_context(Cells(model.trunk)))]
        said = model.assess(images)
    scores, count = said.log_probabilities, len(model.classes)
    shown, sign = scores.argmax(dim=1) if classes is None else classes, 1
    if (normal := model.architecture.normal) is not None:
        shown, sign = torch.full_like(shown, normal), -1
    is_shown = shown[:, None] == torch.arange(count, device=scores.device)
    weights = sign * (count * is_shown.float() - 1) / (count - 1)
    maps = torch.stack([locate(weights) for locate in locators]).mean(dim=0) / model.temperature
    return said, _centred(maps) + (weights * scores).sum(dim=1)[:, None, None]


def _locator(network: nn.Module, hooks: ExitStack) -> _Locate:
    if isinstance(network, JoinedNetwork):
        return _of_joined(network, hooks)
    cells = hooks.enter_context(Cells(network))
    return lambda weights: _enlarged(_weighed(cells.outputs(weights.shape[1]), weights))


def _under_heads(model: Classifier, cells: Cells) -> _Locate:
    def locate(weights: Tensor) -> Tensor:
        features = cells.outputs()
        logits = torch.stack([head(features) for head in model.members]).mean(dim=0)
        return _enlarged(_weighed(logits, weights))

    return locate


def _of_joined(network: JoinedNetwork, hooks: ExitStack) -> _Locate:
    widths: dict[nn.Module, int] = {}

    def note_width(backbone: nn.Module, _: object, features: Tensor) -> None:
        widths[backbone] = features.shape[1]

    locators = []
    for backbone in network.backbones:
        assert isinstance(backbone, Backbone)
        hooks.enter_context(backbone.register_forward_hook(note_width))
        locators.append(_of_backbone(backbone, hooks))

    def locate(weights: Tensor) -> Tensor:
        if isinstance(network.head, nn.Linear):
            weights = weights @ network.head.weight
        parts = weights.split(list(widths.values()), dim=1)
        return torch.stack([one(own) for one, own in zip(locators, parts, strict=True)]).sum(dim=0)

    return locate


def _of_backbone(backbone: Backbone, hooks: ExitStack) -> _Locate:
    network, crop_fraction = backbone.network, backbone.preprocessing.geometry.crop_fraction
    if isinstance(network, JoinedNetwork):  # An earlier model, which now serves as a backbone.
        return _of_joined(network, hooks)
    cells = hooks.enter_context(Cells(network))

    def locate(weights: Tensor) -> Tensor:
        if isinstance(network, Patches):
            found = _weighed(network.contributions(cells.outputs()), weights)
        elif backbone.readout == LAYOUT:
            layout = cells.outputs().permute(0, 3, 1, 2)
            parts = backbone.features_of(layout) * weights
            found = parts.unflatten(1, layout.shape[1:]).sum(dim=1) * layout.shape[2:].numel()
        else:
            outputs = cells.outputs(weights.shape[1])
            is_unit = backbone.readout == POOLED
            found = _weighed(F.normalize(outputs, dim=3) if is_unit else outputs, weights)
        return _enlarged(found, crop_fraction)

    return locate


def _weighed(outputs: Tensor, weights: Tensor) -> Tensor:
    return (outputs * weights[:, None, None]).sum(dim=3)


def _enlarged(maps: Tensor, crop_fraction: float = 1.0) -> Tensor:
    """The margin that a network crops off holds no evidence either way."""
    margin = round(SIDE * (1 - crop_fraction) / 2)
    inner = F.interpolate(_centred(maps)[:, None], SIDE - 2 * margin, mode="bilinear")
    return F.pad(inner[:, 0], [margin] * 4)


def _centred(maps: Tensor) -> Tensor:
    return maps - maps.mean(dim=(1, 2), keepdim=True)
