"""The training methods: the only layer that knows a method's name.

These modules have a form for your own loop.
"""

from shiftproof.methods import anchor, augmix, cutmix, forde, mixup, trivialaugment

__all__ = ["anchor", "augmix", "cutmix", "forde", "mixup", "trivialaugment"]
