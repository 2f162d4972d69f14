"""One step's examples, and its place in the run."""

from dataclasses import dataclass

import torch
from torch import Tensor

from shiftproof.core import seeds


@dataclass(frozen=True)
class Batch:
    """B examples. A transform returns a new batch and never writes to these tensors.

    Attributes:
        inputs: (B, C, H, W); uint8 before `Stage.NORMALISE` and float from there on.
        targets: (B, K) probabilities.
        indices: (B,) positions in the training set.
        weights: (B,) factors on each example's loss.
        groups: (B,) group numbers; all zero where the data has no groups.
    """

    inputs: Tensor
    targets: Tensor
    indices: Tensor
    weights: Tensor
    groups: Tensor

    def __len__(self) -> int:
        return len(self.inputs)


@dataclass(frozen=True)
class Step:
    """Optimiser step `index` of `total`, in `epoch`. Both count from 0."""

    seed: int
    index: int
    total: int
    epoch: int

    def generator(self, purpose: str) -> torch.Generator:
        """This step's generator for one purpose."""
        return seeds.generator(self.seed, purpose, self.index)
