"""The networks whose features the head reads: which to use, and their pass over the images."""

__all__: list[str] = []
