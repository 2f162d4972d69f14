"""From features and labels to a head, its thresholds and a model. It reads no image."""

__all__: list[str] = []
