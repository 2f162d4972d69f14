"""Readers, splits, batches and augmentation."""

from shiftproof.data.decoding import read_image

__all__ = ["read_image"]
