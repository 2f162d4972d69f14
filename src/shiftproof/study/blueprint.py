"""How a study makes its networks."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import nn

from shiftproof.core.errors import InputError, warn
from shiftproof.core.seeds import derive_seed, global_seed
from shiftproof.data.geometry import Geometry
from shiftproof.models.architectures import Architecture, Builder
from shiftproof.models.heads import as_trunk, build_head


@dataclass(frozen=True)
class Blueprint:
    architecture: Architecture
    geometry: Geometry
    classes: tuple[str, ...]
    pretrained: bool
    builder: Builder | None

    def network(self, seed: int, member: int) -> nn.Module:
        """The same starting weights for one seed and member, whatever the method."""
        with global_seed(derive_seed(seed, "starting weights", member)):
            return self.architecture.build(
                self.geometry, len(self.classes), pretrained=self.pretrained, builder=self.builder
            )

    @cached_property
    def trunk(self) -> tuple[nn.Module, int]:
        """The frozen network that all heads share, and the number of its features."""
        if not self.pretrained:
            raise InputError(
                "frozen=true trains heads on a frozen network, whose weights would be random "
                "here. Add --pretrained."
            )
        return as_trunk(self.network(0, 0), self.geometry)

    def head(self, seed: int, member: int) -> nn.Module:
        features = self.trunk[1]
        with global_seed(derive_seed(seed, "starting weights", member)):
            return build_head(features, len(self.classes))

    def checked_network(self) -> nn.Module:
        """A network that has shown that it takes these images and gives a logit for each class."""
        network = self.network(0, 0).eval()
        shape = (2, self.geometry.channels, self.geometry.height, self.geometry.width)
        try:
            with torch.no_grad():
                outputs = network(torch.zeros(shape))
        except (RuntimeError, AssertionError, ValueError) as error:
            raise InputError(
                f"{self.architecture.name} does not take images of shape {shape[1:]} ({error}). "
                "Choose another --size or --model."
            ) from error
        found = tuple(outputs.shape) if torch.is_tensor(outputs) else type(outputs).__name__
        if found != (2, len(self.classes)):
            raise InputError(
                f"{self.architecture.name} must return one logit for each of the "
                f"{len(self.classes)} classes, but for 2 images it returns {found}. "
                "Let the function that builds it take the number of classes."
            )
        if self.builder and not self.pretrained and _same_weights(network, self.network(1, 0)):
            warn(
                f"{self.architecture.name} returns the same weights each time, so all seeds and "
                "ensemble members start alike. Build a new network in it, or pass "
                "pretrained=True if those weights are trained."
            )
        return network

    def fingerprint(self) -> str:
        """Tells networks of one name apart, such as two lambdas."""
        network = self.network(0, 0)
        layout: list[object] = [(name, tuple(t.shape)) for name, t in network.state_dict().items()]
        if self.builder:
            layout += [type(module).__name__ for module in network.modules()]
        return hashlib.sha256(repr(layout).encode()).hexdigest()


def _same_weights(first: nn.Module, second: nn.Module) -> bool:
    return all(map(torch.equal, first.parameters(), second.parameters()))
