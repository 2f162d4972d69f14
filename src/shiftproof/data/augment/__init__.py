"""Augmentation of whole uint8 batches on their own device, with a separate draw for each image."""

__all__: list[str] = []
