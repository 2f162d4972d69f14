"""From data and a method to one calibrated model."""

__all__: list[str] = []
