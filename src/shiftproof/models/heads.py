"""A network's last hidden features, and small heads that learn on them."""

from contextlib import ExitStack

import torch
from torch import Tensor, nn

from shiftproof.core.errors import InputError
from shiftproof.data.geometry import Geometry
from shiftproof.models.modes import leaving_no_trace

_HIDDEN = 256  # Saved models rest on it.
_Layer = nn.Linear | nn.Conv2d  # Some classifiers are a 1 × 1 convolution.


def logits_and_features(network: nn.Module, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """One forward pass: the output, and what the last layer read, as (N, features)."""
    logits, _, features = _watch_classifier(network, inputs)
    return logits, features.reshape(logits.shape[0], -1)


@torch.no_grad()
def last_layer(network: nn.Module, inputs: Tensor) -> tuple[_Layer, bool]:
    """The last linear layer that `network` runs in eval mode, and whether it gives the output."""
    with leaving_no_trace(network):
        outputs, name, features = _watch_classifier(network, inputs)
    layer = network.get_submodule(name)
    assert isinstance(layer, _Layer)
    own = layer(features).flatten(1)
    return layer, own.shape == outputs.shape and torch.allclose(own, outputs)


def has_layers(network: nn.Module) -> bool:
    return any(isinstance(module, _Layer) for module in network.modules())


def has_linear_head(network: nn.Module, inputs: Tensor) -> bool:
    """Whether its output is that of one linear layer with a bias, which can be fitted alone."""
    if not has_layers(network):
        return False
    layer, is_output = last_layer(network, inputs)
    return is_output and layer.bias is not None


def last_layer_name(network: nn.Module, inputs: Tensor) -> str:
    with leaving_no_trace(network):
        return _watch_classifier(network, inputs)[1]


def as_backbone(network: nn.Module, geometry: Geometry) -> tuple[nn.Module, int]:
    """Freeze `network` and remove its classifier, in place. Also returns the feature count."""
    remove_classifier(network, geometry)
    with torch.no_grad():
        return network, network(geometry.blank(1))[0].numel()


def remove_classifier(network: nn.Module, geometry: Geometry) -> None:
    network.eval().requires_grad_(False)
    if callable(reset_classifier := getattr(network, "reset_classifier", None)):  # timm's
        reset_classifier(0)
    else:
        known = getattr(network, "classifier_name", None)  # It saves a pass.
        network.set_submodule(known or last_layer_name(network, geometry.blank(1)), nn.Identity())


def build_head(features: int, classes: int) -> nn.Module:
    # A hidden layer, because a linear head has the same input gradient for every image.
    return nn.Sequential(nn.Linear(features, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, classes))


def _watch_classifier(network: nn.Module, inputs: Tensor) -> tuple[Tensor, str, Tensor]:
    names = {layer: name for name, layer in network.named_modules() if isinstance(layer, _Layer)}
    calls: list[tuple[str, Tensor]] = []

    def remember(layer: _Layer, arguments: tuple[Tensor, ...]) -> None:
        calls[:] = [(names[layer], arguments[0])]

    with ExitStack() as hooks:
        for layer in names:
            hooks.enter_context(layer.register_forward_pre_hook(remember))
        outputs = network(inputs)
    if not calls:
        raise InputError(
            f"{type(network).__name__} has no linear layer, so its features cannot be found. "
            "Choose a network that ends in one."
        )
    return outputs, *calls[0]
