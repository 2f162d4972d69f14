"""What training starts from: a network by name, a file of weights, or a saved model."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from torch import nn

from shiftproof.core.errors import InputError, warn
from shiftproof.data.geometry import Geometry
from shiftproof.models import saved, weight_files
from shiftproof.models.anchoring.network import AnchoredNetwork, Prediction
from shiftproof.models.architectures import OURS, Architecture, Builder
from shiftproof.models.heads import last_layer_name
from shiftproof.models.hugging_face.hub import PREFIX, holds_model
from shiftproof.models.preprocessing import Preprocessing
from shiftproof.models.shortcuts.eight_bit import dequantised
from shiftproof.models.weight_files import State

Model = str | os.PathLike[str] | Builder


@dataclass(frozen=True, eq=False)
class Stored:
    """Weights from disk, for each member. Only a saved model knows the rest."""

    path: Path
    states: tuple[State, ...]
    classes: tuple[str, ...] | None = None
    preprocessing: Preprocessing | None = None
    anchored: bool = False
    seen: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Start:
    """`name` is what `--model` takes to get this again."""

    name: str
    architecture: Architecture
    pretrained: bool
    builder: Builder | None = None
    stored: Stored | None = None

    @classmethod
    def of(cls, model: Model, pretrained: bool | None, build: Builder | None = None) -> "Start":
        """With `pretrained` None, a name that names weights means those weights."""
        if isinstance(model, str | os.PathLike) and (start := _from_disk(os.fspath(model), build)):
            if pretrained is False:
                raise InputError(f"{model} holds trained weights. Drop --no-pretrained.")
            return start
        if build is not None:
            raise InputError("`build` goes with a saved model of your own network. Drop it.")
        assert not isinstance(model, os.PathLike)
        architecture = Architecture.of(model)
        if pretrained is None:
            has_tag = architecture.source == "timm" and "." in str(model)
            pretrained = has_tag or architecture.source == "huggingface"
        if pretrained and architecture.source == "shiftproof":
            raise InputError(
                f"{architecture.name} has no pretrained weights. Drop --pretrained, or give a timm "
                "name such as resnet18.a1_in1k."
            )
        return cls(architecture.name, architecture, pretrained, model if callable(model) else None)

    @property
    def members(self) -> int:
        return len(self.stored.states) if self.stored else 1

    @property
    def reads_text(self) -> bool:
        """Whether a text tower fits these weights, as it no longer does after training."""
        return self.architecture.has_text_tower and self.pretrained and not self.stored

    def preprocessing(self) -> Preprocessing | None:
        """What the trained weights expect, where that is known."""
        if not self.pretrained:
            return None
        known = self.stored.preprocessing if self.stored else None
        if known or self.architecture.source == "shiftproof":
            return known
        return self.architecture.published_preprocessing()

    def network(self, geometry: Geometry, classes: int, member: int) -> nn.Module:
        """A new network. Its random weights come from PyTorch's global generator."""
        from_hub = self.pretrained and self.stored is None
        network = self.architecture.build(
            geometry, classes, pretrained=from_hub, builder=self.builder
        )
        if self.stored is None:
            return network
        state = self.stored.states[member % self.members]
        example = geometry.blank(1)
        if self.stored.anchored:
            if state["references"].shape[1:] != example.shape[1:]:
                raise InputError(f"{self.name}: an anchored model keeps its size. Drop --size.")
            network = AnchoredNetwork(network, state["references"].clone(), Prediction())
        head = last_layer_name(network, example)
        weight_files.load_under_head(network, state, head, self.stored.path)
        return network


def _from_disk(text: str, build: Builder | None) -> Start | None:
    if text.startswith(PREFIX) or text in OURS:
        return None
    path, name = Path(text).expanduser(), None
    if "=" in text and not path.exists():
        name, _, rest = text.partition("=")
        path = Path(rest).expanduser()
    folder = path.parent if path.name == saved.WEIGHTS and name is None else path
    if (folder / saved.DESCRIPTION).is_file():
        return _from_saved_model(text, folder, build)
    if holds_model(folder):
        return Start(text, Architecture.of(f"{PREFIX}{folder}"), pretrained=True)
    if path.is_file():
        state = weight_files.read_weights(path)
        architecture = Architecture.of(build or name or weight_files.recognise(path, state))
        if not (build or name):
            warn(
                f"{path} is taken for timm's {architecture.name}, with its size and normalisation. "
                f"If that is wrong, give --model NAME={path}."
            )
        return Start(text, architecture, True, build, Stored(path, (state,)))
    looks_like_a_path = os.sep in text.removeprefix("timm/") or path.suffix in weight_files.SUFFIXES
    if name is not None or looks_like_a_path:
        cause = "holds no saved model" if path.exists() else "does not exist"
        raise InputError(
            f"{path}: {cause}. --model takes a saved model's folder, a file of weights, a timm "
            f"name, or {PREFIX}NAME for a Hugging Face model."
        )
    return None


def _from_saved_model(name: str, folder: Path, build: Builder | None) -> Start:
    model = saved.load_as_trained(folder, build)
    if model.architecture.source == "onnx":
        raise InputError(f"{name}: came from an ONNX file, which cannot be trained.")
    stored = Stored(
        folder,
        tuple(dequantised(member).state_dict() for member in model.members),
        model.classes,
        model.preprocessing,
        anchored=isinstance(model.members[0], AnchoredNetwork),
        seen=model.seen,
    )
    if model.trunk is not None:  # Its heads are no part of the network.
        stored = replace(stored, states=(model.trunk.state_dict(),), classes=None, anchored=False)
    return Start(name, model.architecture.without_shortcuts(), True, build, stored)
