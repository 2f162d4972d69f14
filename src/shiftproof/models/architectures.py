"""Networks by name: ours for small images, timm's, Hugging Face's, or the user's own."""

import copy
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, Literal

import torch
from torch import nn

from shiftproof.core.errors import InputError
from shiftproof.data.geometry import Geometry
from shiftproof.models import cifar_resnets, timm_networks
from shiftproof.models.backbone import Backbone
from shiftproof.models.conventions import AsLogits, Convention
from shiftproof.models.heads import as_backbone, remove_classifier
from shiftproof.models.hugging_face import hub, networks
from shiftproof.models.joined import JoinedNetwork
from shiftproof.models.preprocessing import Preprocessing
from shiftproof.models.readouts import LOGITS, POOLED
from shiftproof.models.shortcuts import Shortcuts
from shiftproof.models.small_cnn import small_cnn

Builder = Callable[..., nn.Module]
"""Builds the user's own network. It is given the number of classes, if it takes an argument."""


def _small_vit(geometry: Geometry, classes: int) -> nn.Module:
    from timm.layers import PatchEmbed  # It takes seconds, and only some models need it.
    from timm.models.vision_transformer import VisionTransformer

    sides = (geometry.height, geometry.width)
    patch = max(1, round(math.sqrt(math.prod(sides)) / 8))
    return VisionTransformer(
        # An image that is no whole number of patches is padded.
        img_size=tuple(math.ceil(side / patch) * patch for side in sides),
        embed_layer=partial(PatchEmbed, strict_img_size=False),
        dynamic_img_pad=True,
        patch_size=patch,
        in_chans=geometry.channels,
        num_classes=classes,
        embed_dim=192,
        depth=6,
        num_heads=3,
        mlp_ratio=2,
    )


def _mlp(geometry: Geometry, classes: int) -> nn.Module:
    first, second = (
        [nn.Linear(inputs, 256, bias=False), nn.BatchNorm1d(256), nn.ReLU(inplace=True)]
        for inputs in (math.prod(geometry.shape), 256)
    )
    return nn.Sequential(nn.Flatten(), *first, *second, nn.Linear(256, classes))


def _any_size(build: Callable[[int, int], nn.Module]) -> Callable[[Geometry, int], nn.Module]:
    return lambda geometry, classes: build(geometry.channels, classes)


# Saved models name these, so a network here never changes. A better one gets a new name.
OURS: dict[str, Callable[[Geometry, int], nn.Module]] = {
    "quick-cnn": _any_size(partial(small_cnn, widths=(16, 32, 64, 128))),
    "wide-cnn": _any_size(partial(small_cnn, widths=(32, 96, 192, 384))),
    "small-cnn": _any_size(small_cnn),
    "slim-cnn": _any_size(partial(small_cnn, widths=(8, 24, 48, 96))),
    "tiny-cnn": _any_size(partial(small_cnn, widths=(16, 32, 64), stride=2)),
    "wide-stem-cnn": _any_size(partial(small_cnn, widths=(64, 32, 64, 128), stride=2)),
    "large-cnn": _any_size(partial(small_cnn, widths=(64, 64, 128, 320), stride=2)),
    "cifar-resnet18": _any_size(cifar_resnets.resnet18),
    "cifar-resnet34": _any_size(cifar_resnets.resnet34),
    "cifar-preact-resnet18": _any_size(cifar_resnets.preact_resnet18),
    "cifar-wrn-40-2": _any_size(cifar_resnets.wrn_40_2),
    "small-vit": _small_vit,
    "mlp": _mlp,
}


@dataclass(frozen=True)
class Architecture:
    """Which network. A saved model keeps this, and builds its network again from it.

    Attributes:
        source: A `module` is, like `custom`, the user's code, but was trained elsewhere.
        config: A Hugging Face network's, so that building it needs no connection. For a
            `joined` one, each backbone's architecture, preprocessing and shortcuts. For a
            `module` or an `onnx` file, its `Convention`.
    """

    source: Literal["shiftproof", "timm", "huggingface", "joined", "custom", "module", "onnx"]
    name: str
    config: Mapping[str, Any] | None = field(default=None, compare=False)

    @classmethod
    def of(cls, model: str | Builder) -> "Architecture":
        if isinstance(model, str) and model.startswith(hub.PREFIX):
            return cls("huggingface", model, hub.read_config(model.removeprefix(hub.PREFIX)))
        if isinstance(model, str):
            if model in OURS:
                return cls("shiftproof", model)
            return cls("timm", timm_networks.checked_name(model, OURS))
        if isinstance(model, nn.Module) or not callable(model):
            raise InputError(
                "model must be a name or a function that builds an nn.Module, because each run "
                f"needs a fresh network; got a {type(model).__name__}. "
                "Try model=lambda classes: MyNetwork(classes)."
            )
        return cls("custom", getattr(model, "__name__", type(model).__name__))

    @classmethod
    def joining(
        cls, parts: Sequence[tuple["Architecture", Backbone, int]], normal: int | None = None
    ) -> "Architecture":
        """Each part comes with its number of features. The pooled ones come first."""
        listed = [
            {"architecture": asdict(own), "shortcuts": asdict(backbone.shortcuts)}
            | {"readout": backbone.readout, "width": width}
            | asdict(backbone.preprocessing)
            for own, backbone, width in parts
        ]
        name = " + ".join(dict.fromkeys(own.name for own, *_ in parts))
        return cls("joined", name, {"backbones": listed, "normal": normal})

    @property
    def normal(self) -> int | None:
        """The class that has no defect, if a joined network knows one."""
        return (self.config or {}).get("normal") if self.source == "joined" else None

    @property
    def pooled_features(self) -> int | None:
        """How many of the features, from the first, describe the image as a whole. None is all."""
        parts = (self.config or {})["backbones"] if self.source == "joined" else ()
        return sum(x["width"] for x in parts if x.get("readout") == POOLED) or None

    @property
    def parts(self) -> list["Architecture"]:
        """A joined network's backbones."""
        return [Architecture(**part["architecture"]) for part in (self.config or {})["backbones"]]

    def without_shortcuts(self) -> "Architecture":
        if self.source != "joined":
            return self
        listed = [{**part, "shortcuts": {}} for part in (self.config or {})["backbones"]]
        return Architecture(self.source, self.name, {**(self.config or {}), "backbones": listed})

    @property
    def hub_name(self) -> str:
        return self.name.removeprefix(hub.PREFIX)

    @property
    def convention(self) -> Convention:
        return Convention(**self.config or {})

    @property
    def has_text_tower(self) -> bool:
        return self.source == "huggingface" and networks.has_text_tower(self.config or {})

    @property
    def memory_format(self) -> torch.memory_format:
        # Users' networks often call `.view`, which fails on channels-last tensors.
        is_known = self.source in ("shiftproof", "timm", "huggingface", "joined")
        return torch.channels_last if is_known else torch.contiguous_format

    @property
    def has_fixed_size(self) -> bool:
        """Whether the network is built for one image size, as most transformers are."""
        return self.source == "huggingface" or bool(self._timm_listing().get("fixed_input_size"))

    def published_preprocessing(self) -> Preprocessing:
        """What is listed for this network's weights; for a user's own, ImageNet's usual."""
        if self.source == "huggingface":
            return hub.read_preprocessing(self.hub_name)
        return timm_networks.timm_preprocessing(self._timm_listing())

    def build(
        self,
        geometry: Geometry,
        classes: int,
        *,
        pretrained: bool = False,
        builder: Builder | None = None,
    ) -> nn.Module:
        """A new network. Its random weights come from PyTorch's global generator."""
        if self.source == "timm":
            return timm_networks.build(self.name, geometry, classes, pretrained=pretrained)
        if self.source == "shiftproof":
            return OURS[self.name](geometry, classes)
        if self.source == "joined":
            return _build_joined((self.config or {})["backbones"], geometry, classes)
        if self.source == "huggingface" and self.config is not None:
            return networks.build(self.hub_name, self.config, classes, pretrained=pretrained)
        assert builder is not None
        network = _build_custom(builder, classes)
        return AsLogits(network, self.convention) if self.source == "module" else network

    def _timm_listing(self) -> dict[str, Any]:
        """For a network that is not timm's, its defaults."""
        return timm_networks.listing(self.name if self.source == "timm" else "")


def _build_joined(parts: Sequence[Mapping[str, Any]], canvas: Geometry, classes: int) -> nn.Module:
    backbones, features = [], 0
    for part in parts:
        architecture, own = Architecture(**part["architecture"]), Geometry(**part["geometry"])
        if architecture.source not in ("shiftproof", "timm", "huggingface", "joined"):
            raise ValueError(f"a backbone cannot be of the kind {architecture.source!r}")
        readout, width = part.get("readout", POOLED), part.get("width", 0)
        network = architecture.build(own, part["width"] if readout == LOGITS else classes)
        if not width:  # Up to release 0.2.0, it was not stored.
            width = as_backbone(network, own)[1]
        elif readout != LOGITS:
            remove_classifier(network, own)
        preprocessing = Preprocessing(own, tuple(part["mean"]), tuple(part["std"]))
        shortcuts = Shortcuts(**part.get("shortcuts", {}))
        backbones.append(Backbone(network, preprocessing, canvas, shortcuts, readout))
        features += width
    return JoinedNetwork(backbones, features, classes).requires_grad_().train()


def _build_custom(builder: Builder, classes: int) -> nn.Module:
    parameters = inspect.signature(builder).parameters.values()
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if named := next((p.name for p in parameters if p.name.endswith("classes")), None):
        network = builder(**{named: classes})
    elif any(p.default is p.empty for p in positional):
        network = builder(classes)
    elif any(p.kind is p.VAR_KEYWORD for p in parameters):  # As torchvision's functions are.
        network = builder(num_classes=classes)
    else:
        network = builder()
    if not isinstance(network, nn.Module):
        raise InputError(
            f"The function that builds the model returned a {type(network).__name__}. "
            "It must return an nn.Module."
        )
    # A copy, because the function may hand out one backbone again and again.
    return copy.deepcopy(network)
