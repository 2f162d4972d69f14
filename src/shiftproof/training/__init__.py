"""The one training loop, its recipe and its devices."""

__all__: list[str] = []
