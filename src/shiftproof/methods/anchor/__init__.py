"""Anchored training with reference masking (Narayanaswamy et al. 2024)."""

from shiftproof.methods.anchor.protocols import load, uncertainty
from shiftproof.methods.anchor.wrapper import Anchored

__all__ = ["Anchored", "load", "uncertainty"]
