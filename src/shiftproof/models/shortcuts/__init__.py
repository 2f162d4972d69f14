"""What makes a frozen backbone faster and smaller, for a small change in its features."""

from dataclasses import dataclass

from torch import nn

from shiftproof.models.shortcuts.eight_bit import quantise
from shiftproof.models.shortcuts.token_merging import merge_tokens


@dataclass(frozen=True, kw_only=True)
class Shortcuts:
    """A saved model keeps these, since its head and thresholds fit only such features.

    Attributes:
        merged_blocks: How many of a transformer's last blocks see half as many tokens.
    """

    eight_bit: bool = False
    merged_blocks: int = 0

    def take(self, network: nn.Module) -> nn.Module:
        """Changes `network` in place."""
        if self.eight_bit:
            quantise(network)
        if self.merged_blocks:
            merge_tokens(network, self.merged_blocks)
        return network


EXACT = Shortcuts()
