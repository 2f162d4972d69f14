"""What every layer shares: the batch, the four seams, seeds, errors and safe files."""

__all__: list[str] = []
