"""What a backbone may read off its network in place of the pooled features."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

POOLED, LAYOUT, PATCHES, LOGITS = "pooled", "layout", "patches", "logits"
CELLS = 7
_FOCUS = 6  # A patch's share of the pooled vector grows with this power of its distance.
_RIDGE = 1e-3


class Layout(nn.Module):
    """Which edges lie where, from a ResNet's first two stages. Pooling would forget the where."""

    def __init__(self, resnet: Any) -> None:
        super().__init__()
        names = ("conv1", "bn1", "act1", "maxpool", "layer1", "layer2")
        self.stages = nn.Sequential(*(getattr(resnet, name) for name in names))

    def forward(self, inputs: Tensor) -> Tensor:
        """(N, C, 7, 7), for inputs of 112 px."""
        cells = F.avg_pool2d(self.stages(inputs), 2)
        # What all of an image's cells share is its light and its texture.
        return F.normalize(cells - cells.mean(dim=(2, 3), keepdim=True), dim=1)


class Patches(nn.Module):
    """How an image's oddest patches differ from normal ones, after three quarters of DINOv2.

    It follows Damm et al. 2024 (AnomalyDINO), with one Gaussian in place of a bank of patches.
    """

    mean: Tensor
    centre: Tensor
    whitening: Tensor

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network, dino = network, dino_in(network)
        dino.encoder.layer = dino.encoder.layer[: max(1, 3 * len(dino.encoder.layer) // 4)]
        dino.layernorm = nn.Identity()
        width = dino.config.hidden_size
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("whitening", torch.eye(width))

    def forward(self, inputs: Tensor) -> Tensor:
        """(N, D + 1): the odd patches' direction, and the logarithm of their distance."""
        whitened, distances, shares = self.parts(inputs)
        distance = (shares * distances).sum(dim=1)
        return torch.cat([(shares * whitened).sum(dim=1), 2 * distance.log()], dim=1)

    def parts(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each patch whitened (N, T, D), and its squared distance and its share (N, T, 1)."""
        return self._parts_of(self.tokens(inputs))

    def contributions(self, tokens: Tensor) -> Tensor:
        """(N, rows, columns, D + 1) from tokens (N, rows, columns, D).

        Their mean is the output, less what it would be if all patches were equally far.
        """
        whitened, distances, shares = self._parts_of(tokens.flatten(1, 2))
        distance = (shares * distances).sum(dim=1, keepdim=True)
        excess = 2 * (distance / distances.mean(dim=1, keepdim=True)).log()
        parts = torch.cat([shares * whitened, shares * excess], dim=2) * shares.shape[1]
        return parts.unflatten(1, tokens.shape[1:3])

    def _parts_of(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        directions = F.normalize(tokens - self.mean, dim=2)
        whitened = (directions - self.centre) @ self.whitening
        distances = whitened.square().sum(dim=2, keepdim=True) + 1e-6
        return whitened, distances, (_FOCUS * distances.log()).softmax(dim=1)

    def tokens(self, inputs: Tensor) -> Tensor:
        """(N, T, D), row by row."""
        return dino_in(self.network)(pixel_values=inputs).last_hidden_state[:, 1:]

    def fit(self, tokens: Tensor) -> None:
        """To the `tokens` (…, D) of normal images."""
        tokens = tokens.flatten(0, -2).cpu()
        directions, width = F.normalize(tokens - tokens.mean(dim=0)), tokens.shape[1]
        spread = directions.double().T.cov(correction=0)
        spread.diagonal().add_(_RIDGE * spread.trace() / width + 1e-9)
        self.mean.copy_(tokens.mean(dim=0))
        self.centre.copy_(directions.mean(dim=0))
        self.whitening.copy_(torch.linalg.cholesky(spread).inverse().T.float() / width**0.5)


def dino_in(network: nn.Module) -> Any:
    """None if it is no DINOv2."""
    return next((x for x in network.modules() if type(x).__name__ == "Dinov2Model"), None)


READOUTS: dict[str, Callable[[nn.Module], nn.Module]] = {
    POOLED: lambda network: network,
    LAYOUT: Layout,
    PATCHES: Patches,
    LOGITS: lambda network: network,
}
