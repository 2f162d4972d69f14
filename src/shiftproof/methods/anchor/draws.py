"""The random choices of anchored training: references, and which examples are masked."""

import torch
from torch import Tensor

from shiftproof.core.errors import warn

_STORED_REFERENCES = 16
_ENOUGH_REFERENCES = 500  # In the authors' plot, masking loses below this.


def draw_masked(count: int, mask: float, per: str, generator: torch.Generator | None) -> Tensor:
    """(count,) booleans, true with probability `mask`: one draw for all, or one each."""
    draws = torch.rand(count if per == "sample" else 1, generator=generator)
    return (draws < mask).expand(count)


def draw_stored(available: int, passes: int, generator: torch.Generator | None) -> Tensor:
    """The positions of the few references that a model keeps for prediction."""
    return torch.randperm(available, generator=generator)[: max(_STORED_REFERENCES, passes)]


def warn_if_few(references: int, mask: float) -> None:
    if mask > 0 and references < _ENOUGH_REFERENCES:
        warn(
            f"anchor: with only {references} references, masking tends to underfit. "
            f"Use at least {_ENOUGH_REFERENCES} images, or mask=0."
        )
