"""Anchored networks: what a saved anchored model needs in order to predict."""

__all__: list[str] = []
