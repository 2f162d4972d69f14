"""Fine-tuning of the norms alone, in every block."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import nn

from shiftproof.core.errors import InputError
from shiftproof.methods.anchor.method import Anchor
from shiftproof.methods.base import Method, Parts, RunContext
from shiftproof.methods.warmup import WarmUp
from shiftproof.models.heads import last_layer

__all__: list[str] = []


@dataclass(frozen=True, kw_only=True)
class Norms(Method):
    """Only the norms' scales and shifts learn, and the last layer."""

    name = "norms"
    summary = "Fine-tunes only the network's normalisation layers and its last layer."

    def needs_images(self) -> bool:
        return True

    def trains_few_weights(self) -> bool:
        return True

    def check_partners(self, partners: Sequence[Method]) -> None:
        for other in partners:
            if other.trains_heads():
                cause = "frozen=true leaves the norms as they are"
            elif isinstance(other, Anchor):
                cause = "anchor must train the first layer"
            elif isinstance(other, WarmUp):
                cause = "the warm-up trains every layer"
            else:
                continue
            raise InputError(f"norms and {other.name} cannot be joined: {cause}. Drop one.")

    def parts(self, run: RunContext) -> Parts:
        if not run.pretrained:
            raise InputError(
                "norms keeps most weights as they are, and this network's would be random. "
                "Add --pretrained."
            )

        def wrap(network: nn.Module, member: int) -> nn.Module:
            if not (norms := [layer for layer in network.modules() if _is_norm(layer)]):
                raise InputError("This network has no normalisation layer. Try probe, not norms.")
            network.requires_grad_(False)
            for layer in (*norms, last_layer(network, run.example())[0]):
                layer.requires_grad_()
            return network

        return Parts(wrap=wrap)


def _is_norm(layer: nn.Module) -> bool:
    """By name, since timm and transformers have norms of their own that share no base class."""
    weights = list(layer.parameters())
    is_named = any("norm" in kind.__name__.lower() for kind in type(layer).__mro__)
    return is_named and bool(weights) and all(weight.squeeze().ndim <= 1 for weight in weights)
