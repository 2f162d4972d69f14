"""Pretrained networks as backbones on one canvas, each with its cached features and text head."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import torch
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.core.seeds import global_seed
from shiftproof.data import storage
from shiftproof.data.geometry import Geometry
from shiftproof.data.pixels import Pixels
from shiftproof.features.cache import FeatureCache
from shiftproof.features.extractor import Extractor
from shiftproof.models.architectures import Architecture
from shiftproof.models.backbone import Backbone
from shiftproof.models.heads import remove_classifier
from shiftproof.models.hugging_face import zero_shot
from shiftproof.models.preprocessing import Preprocessing
from shiftproof.models.readouts import POOLED
from shiftproof.models.shortcuts import EXACT, Shortcuts
from shiftproof.models.shortcuts.eight_bit import multiplies_integers
from shiftproof.models.start import Start

SMALL = 64  # px. Images up to this size keep it, and are enlarged inside the network.
_CANVAS = 256  # px. It is the same for most sets of backbones, so they share cached features.


def canvas_for(shape: Sequence[int], wanted: Sequence[Preprocessing]) -> Geometry:
    """What a joined model takes: the whole picture, squashed, and large enough for each backbone.

    Args:
        shape: (channels, height, width) of a typical image.
    """
    if max(shape[1:]) <= SMALL:
        return Geometry(3, shape[1], shape[2], interpolation="bicubic", squash=True)
    side = max(_CANVAS, *(max(own.geometry.shape[1:]) for own in wanted))
    return Geometry(3, side, side, interpolation="bicubic", squash=True)


@dataclass(frozen=True, eq=False)
class Frozen:
    """One backbone, loaded. `name` is what `--model` takes.

    Attributes:
        has_trained: Its weights come from the user, and may have met the training images.
        load_again: For another process, to which it can be sent. None if only this one has it.
    """

    name: str
    architecture: Architecture
    backbone: Backbone
    extractor: Extractor
    reads_text: bool = False
    has_trained: bool = False
    load_again: Callable[[torch.device], "Frozen"] | None = None

    @classmethod
    def of(
        cls,
        name: str,
        architecture: Architecture,
        backbone: Backbone,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> "Frozen":
        backbone.eval().requires_grad_(False).to(device)
        if device.type != "mps":
            for layer in (m for m in backbone.modules() if isinstance(m, torch.nn.Conv2d)):
                layer.weight.data = layer.weight.to(memory_format=architecture.memory_format)
        return cls(
            name, architecture, backbone, extractor_of(backbone, architecture, device, dtype)
        )

    @classmethod
    def load(
        cls,
        start: Start,
        preprocessing: Preprocessing,
        canvas: Geometry,
        device: torch.device,
        dtype: torch.dtype,
        shortcuts: Shortcuts = EXACT,
        readout: str = POOLED,
    ) -> "Frozen":
        if start.stored and start.stored.anchored:
            raise InputError(f"{start.name} is anchored, so it is no backbone. Choose another.")
        own = replace(preprocessing.geometry, crop_fraction=1.0)  # A defect may lie at the edge.
        preprocessing = replace(preprocessing, geometry=own)
        with global_seed(0):
            remove_classifier(network := start.network(own, 2, 0), own)
        backbone = Backbone(network, preprocessing, canvas, shortcuts, readout)
        return replace(
            cls.of(start.name, start.architecture, backbone, device, dtype),
            reads_text=start.reads_text,
            has_trained=bool(start.stored),
            load_again=partial(
                _load_by_name, start.name, preprocessing, canvas, dtype, shortcuts, readout
            ),
        )

    @cached_property
    def width(self) -> int:
        """How many features it gives."""
        blank = Pixels.of(self.backbone.canvas.blank(1).byte())
        return int(self.extractor.features(blank).values.shape[1])

    @property
    def short_name(self) -> str:
        return self.architecture.name if self.has_trained else self.name

    @property
    def megabytes(self) -> float:
        return sum(tensor.nbytes for tensor in self.backbone.state_dict().values()) / 1e6

    def text_head(self, sentences: zero_shot.Sentences) -> Tensor:
        """`zero_shot.text_head`. The text tower is loaded only for sentences that are new."""
        name = self.architecture.hub_name
        files = sorted(Path(name).iterdir()) if Path(name).is_dir() else ()
        versions = list(map(storage.version_of, files))
        cache = FeatureCache(repr(("text", self.extractor.weights_digest, versions)))
        digests = [hashlib.sha256(repr(own).encode()).digest() for own in sentences]

        def compute(rows: list[int]) -> Tensor:
            return zero_shot.text_head(name, tuple(sentences[row] for row in rows))

        cache.fill(digests, compute, len(digests))
        return cache.read(digests)[:]


def _load_by_name(
    name: str,
    preprocessing: Preprocessing,
    canvas: Geometry,
    dtype: torch.dtype,
    shortcuts: Shortcuts,
    readout: str,
    device: torch.device,
) -> Frozen:
    start = Start.of(name, pretrained=True)
    return Frozen.load(start, preprocessing, canvas, device, dtype, shortcuts, readout)


def extractor_of(
    backbone: Backbone, architecture: Architecture, device: torch.device, dtype: torch.dtype
) -> Extractor:
    own, known = backbone.preprocessing.geometry, setting(architecture)
    if backbone.shortcuts != EXACT:
        known = repr((known, backbone.shortcuts)) + " in floats" * (not multiplies_integers(device))
    return Extractor(backbone, device, dtype, own.height * own.width, known)


def setting(architecture: Architecture) -> str:
    """What tells apart two networks that have the same layers and weights."""
    if architecture.config is None:
        return architecture.name
    bookkeeping = ("_name_or_path", "transformers_version")
    kept = {key: value for key, value in architecture.config.items() if key not in bookkeeping}
    return json.dumps(kept, sort_keys=True)
