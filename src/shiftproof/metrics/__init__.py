"""Metrics, as pure functions on tensors."""

__all__: list[str] = []
