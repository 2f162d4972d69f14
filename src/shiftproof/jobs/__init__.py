"""What every long command has: an output folder, workers, and the words that repeat it."""

__all__: list[str] = []
