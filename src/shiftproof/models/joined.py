"""Several backbones side by side, under one linear head."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from shiftproof.models.backbone import Backbone
from shiftproof.models.readouts import POOLED


class JoinedNetwork(nn.Module):
    """Float images (N, C, H, W) in [0, 1] on the backbones' canvas, to logits (N, classes)."""

    def __init__(self, backbones: Sequence[Backbone], features: int, classes: int) -> None:
        super().__init__()
        self.backbones = nn.ModuleList(backbones)
        self.head = nn.Linear(features, classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(torch.cat([backbone(images) for backbone in self.backbones], dim=1))

    def reset_classifier(self, _: int) -> None:
        """As timm's networks do. The other readouts serve only this head, and go with it."""
        self.backbones = nn.ModuleList(x for x in self.backbones if x.readout == POOLED)
        self.add_module("head", nn.Identity())
