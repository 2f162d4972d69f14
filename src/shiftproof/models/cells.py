"""What a network would output if an image were only one cell of its last feature map.

Where the head is a mean and a linear layer, these are class activation maps (Zhou et al. 2016).
"""

import math
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from shiftproof.core.errors import InputError

_MOST_SPECIAL_TOKENS = 8  # A class token and registers stand before the patches.


class Cells(ExitStack):
    """While open, it notes the network's last feature map, and the modules that run after it."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self._network = network
        self._map: Tensor | None = None
        self._grid, self._maps_seen = (1, 1), 0  # The grid is that of the latest convolution.
        self._running: list[tuple[nn.Module, int, int]] = []
        self._head: list[tuple[nn.Module, torch.Size]] = []
        for module in network.modules():
            self.enter_context(module.register_forward_pre_hook(self._before))
            self.enter_context(module.register_forward_hook(self._after))

    def outputs(self, width: int | None = None) -> Tensor:
        """(N, rows, columns, D) of the latest pass. `width` is the D that the caller needs."""
        cells, one_cell = self._cells()
        rows = cells.flatten(0, 2)
        for module, read in self._head:
            shape = one_cell if _is_map(read) else read
            # A head may read a cell several times, as a class token and as a mean.
            copies, rest = divmod(math.prod(shape), rows.shape[1])
            if rest:
                break
            try:
                rows = module(rows.repeat(1, copies).unflatten(1, shape)).flatten(1)
            except (RuntimeError, AssertionError, ValueError) as error:
                raise self._no_map() from error
        if width not in (None, rows.shape[1]):
            raise self._no_map()
        return rows.float().reshape(-1, *cells.shape[1:3], rows.shape[1])

    def _before(self, module: nn.Module, inputs: tuple[Any, ...]) -> None:
        if not self._running:
            self._grid = inputs[0].shape[-2:]
        self._running.append((module, self._maps_seen, len(self._head)))

    def _after(self, module: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        _, maps_seen, earlier = self._running.pop()
        if not isinstance(output, Tensor):
            return
        # Attention pooling makes keys and values of the tokens, and those are no feature map.
        is_pooling = any("AttentionPool" in type(x).__name__ for x, *_ in self._running)
        if _is_map(output.shape[1:]) and not is_pooling:
            self._map, self._head, self._maps_seen = output, [], self._maps_seen + 1
            if isinstance(module, nn.Conv2d):
                self._grid = output.shape[2], output.shape[3]
        elif maps_seen == self._maps_seen and inputs and isinstance(inputs[0], Tensor):
            self._head[earlier:] = [(module, inputs[0].shape[1:])]  # In place of its children.

    def _cells(self) -> tuple[Tensor, tuple[int, ...]]:
        """The map as (N, rows, columns, C), and the shape of such a map that has one cell."""
        found, (rows, columns) = self._map, self._grid
        if found is None or found.ndim > 4:
            raise self._no_map()
        if found.ndim == 4:
            _, first, second, third = found.shape
            off = [abs(math.log(x * columns / rows)) for x in (first / second, second / third)]
            if off[0] < off[1] and first * second <= rows * columns:
                return found, (1, 1, third)
            return found.permute(0, 2, 3, 1), (first, 1, 1)
        _, tokens, width = found.shape
        while rows * columns > tokens:  # Each stage of a hierarchical transformer halves the grid.
            rows, columns = -(-rows // 2), -(-columns // 2)
        if (special := tokens - rows * columns) > _MOST_SPECIAL_TOKENS:
            raise self._no_map()
        return found[:, special:].unflatten(1, (rows, columns)), (1, width)

    def _no_map(self) -> InputError:
        return InputError(
            f"This network ({type(self._network).__name__}) gives no heat maps, because its scores "
            "cannot be traced to a feature map. Drop --heatmaps, or train a convolutional network "
            "or a vision transformer."
        )


def _is_map(shape: torch.Size) -> bool:
    """Whether one image's tensor is more than a vector."""
    return sum(side > 1 for side in shape) > 1
