"""The 19 common corruptions of Hendrycks & Dietterich (2019), as pure functions on images."""

from shiftproof.corruptions.apply import corrupt
from shiftproof.corruptions.catalogue import NAMES

__all__ = ["NAMES", "corrupt"]
