"""Architectures, and the saved model."""

__all__: list[str] = []
