"""Common corruptions, as pure functions on image tensors."""

__all__: list[str] = []
