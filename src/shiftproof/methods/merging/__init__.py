"""Averaging a network's weights before and after fine-tuning. See docs/methods/merging.md."""

from shiftproof.methods.merging.theory import accuracy_under_shift
from shiftproof.methods.merging.weights import average, interpolate

__all__ = ["accuracy_under_shift", "average", "interpolate"]
