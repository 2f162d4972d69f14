"""Random tensors made from raw bits.

The noises need a draw for every pixel and channel, and PyTorch's CPU generator would be most of
their cost. NumPy also keeps a bit generator's raw stream the same from version to version.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


class Draws:
    """One seeded stream of CPU tensors."""

    def __init__(self, seed: int) -> None:
        self._source = np.random.SFC64(seed)

    def bits(self, shape: Sequence[int], count: int) -> Tensor:
        """int32, uniform on 0 .. 2**count - 1; count < 32."""
        size = math.prod(shape)
        words = self._source.random_raw((size + 1) // 2).view(np.int32)[:size]
        return torch.from_numpy(words).view(*shape).bitwise_and_(2**count - 1)

    def integers(self, shape: Sequence[int], low: int, high: int) -> Tensor:
        """int64, uniform on low .. high - 1."""
        return self.bits(shape, 31).long().mul_(high - low).bitwise_right_shift_(31).add_(low)

    def uniform(self, shape: Sequence[int], low: float, high: float) -> Tensor:
        """float32 from U(low, high)."""
        return self.bits(shape, 23).float().add_(0.5).mul_((high - low) / 2**23).add_(low)

    def normal(self, shape: Sequence[int], mean: float, std: float) -> Tensor:
        """float32 from N(mean, std)."""
        # This uniform is exact in float32 and never reaches ±1, where erfinv is infinite.
        return self.uniform(shape, -1, 1).erfinv_().mul_(std * math.sqrt(2)).add_(mean)
