"""The training methods: the only layer that knows a method's name.

These modules have a form for your own loop.
"""

from shiftproof.methods import (
    anchor,
    augmix,
    balance,
    cutmix,
    dfr,
    eiil,
    forde,
    groupdro,
    irm,
    jtt,
    merging,
    mixup,
    repulsive,
    sam,
    trivialaugment,
    useful,
)

__all__ = [
    "anchor",
    "augmix",
    "balance",
    "cutmix",
    "dfr",
    "eiil",
    "forde",
    "groupdro",
    "irm",
    "jtt",
    "merging",
    "mixup",
    "repulsive",
    "sam",
    "trivialaugment",
    "useful",
]
