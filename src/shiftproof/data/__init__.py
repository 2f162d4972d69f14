"""Readers, splits and augmentation."""

__all__: list[str] = []
