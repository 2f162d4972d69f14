"""The training images and the field: listed, sampled and read."""

__all__: list[str] = []
