"""Repeating examples in your own loop."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.utils.data import Sampler

from shiftproof.core.errors import InputError
from shiftproof.data.batches import repeats


class RepeatSampler(Sampler[int]):
    """A shuffle in which example i comes `weights[i]` times; at 1.5, once or twice at random.

    Args:
        weights: (N,) from 0 up.
        equal_steps: Stop each epoch after N examples, so that it costs what a plain one does.
        generator: PyTorch's global one if None.
    """

    def __init__(
        self,
        weights: Tensor,
        *,
        equal_steps: bool = False,
        generator: torch.Generator | None = None,
    ) -> None:
        weights = torch.as_tensor(weights).detach().cpu().double()
        if weights.ndim != 1 or not (weights.ge(0).all() and 1 <= weights.sum() < torch.inf):
            raise InputError(
                "weights must be one finite number from 0 up for each example, and add up to at "
                "least 1."
            )
        self._weights, self._generator = weights, generator
        total = int(weights.sum().round())
        self._length = min(total, len(weights)) if equal_steps else total

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[int]:
        visits = repeats(self._weights, self._generator)
        order = torch.randperm(len(visits), generator=self._generator)
        return iter(visits[order[: self._length]].tolist())
