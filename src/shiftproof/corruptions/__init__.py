"""The 19 common corruptions and the 15 of C-bar, as pure functions on images."""

from shiftproof.corruptions.apply import corrupt
from shiftproof.corruptions.catalogue import BAR_NAMES, NAMES

__all__ = ["BAR_NAMES", "NAMES", "corrupt"]
