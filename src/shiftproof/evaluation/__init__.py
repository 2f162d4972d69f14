"""From a model and images to logits, and from logits to figures."""

__all__: list[str] = []
