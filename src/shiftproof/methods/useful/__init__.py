"""USEFUL: upsample early for uniform learning (Nguyen et al. 2024)."""

from shiftproof.methods.useful.sampler import RepeatSampler
from shiftproof.methods.useful.selection import slow_examples, useful_weights

__all__ = ["RepeatSampler", "slow_examples", "useful_weights"]
