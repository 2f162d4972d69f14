"""Deep ensembles (Lakshminarayanan et al. 2017)."""

from dataclasses import dataclass

from shiftproof.methods.base import Method

__all__: list[str] = []


@dataclass(frozen=True, kw_only=True)
class Ensemble(Method):
    """Members start from different weights and see the same batches.

    Attributes:
        frozen: The members are small heads on the frozen pretrained network.
    """

    name = "ensemble"
    summary = "Trains several networks and averages their predictions."

    members: int = 4
    frozen: bool = False

    def __post_init__(self) -> None:
        self.require("members", self.members >= 2, "at least 2")

    def networks(self) -> int:
        return self.members

    def trains_heads(self) -> bool:
        return self.frozen
