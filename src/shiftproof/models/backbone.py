"""A frozen network that reads a shared canvas through its own crop, size and normalisation."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shiftproof.data.geometry import Geometry
from shiftproof.models.preprocessing import Normalise, Preprocessing, in_grey
from shiftproof.models.readouts import LAYOUT, POOLED, READOUTS
from shiftproof.models.shortcuts import EXACT, Shortcuts


class Backbone(nn.Module):
    """Float images (N, C, H, W) in [0, 1] on the canvas, to features (N, D).

    Pooled features and a layout have unit length.
    """

    rows: Tensor
    columns: Tensor

    def __init__(
        self,
        network: nn.Module,
        preprocessing: Preprocessing,
        canvas: Geometry,
        shortcuts: Shortcuts = EXACT,
        readout: str = POOLED,
    ) -> None:
        """`network` takes what `preprocessing` gives. Only for logits has it a classifier."""
        super().__init__()
        self.network = shortcuts.take(READOUTS[readout](network))
        self.shortcuts, self.readout = shortcuts, readout
        self.preprocessing, self.canvas = preprocessing, canvas
        self.normalise = Normalise(preprocessing)
        own = preprocessing.geometry
        # Two matrices, because exporters and runtimes disagree on antialiased resizing.
        self.register_buffer("rows", _resizing(canvas.height, own.height, own), persistent=False)
        self.register_buffer("columns", _resizing(canvas.width, own.width, own), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return self.features_of(self.network(self.normalise(self.view(images))))

    def features_of(self, outputs: Tensor) -> Tensor:
        features = outputs.flatten(1).float()
        return F.normalize(features, dim=1) if self.readout in (POOLED, LAYOUT) else features

    def view(self, images: Tensor) -> Tensor:
        """At the network's own size."""
        if images.shape[1] > self.preprocessing.geometry.channels:
            images = in_grey(images)
        # In the other order, OpenVINO fuses the normalisation into the wrong axis, and stops.
        return (self.rows @ (images @ self.columns.T)).clamp(0, 1)


def _resizing(side: int, wanted: int, own: Geometry) -> Tensor:
    """(wanted, side): scales one axis to cover the crop, and keeps the centre."""
    cover = math.floor(wanted / own.crop_fraction)
    mode = "bilinear" if own.interpolation in ("bilinear", "box", "nearest") else "bicubic"
    identity = torch.eye(side, dtype=torch.float32)[None, None]
    scaling = F.interpolate(identity, (cover, side), mode=mode, antialias=True)[0, 0]
    first = round((cover - wanted) / 2)
    return scaling[first : first + wanted].clone()
