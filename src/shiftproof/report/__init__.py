"""From a study's results to one HTML file."""

__all__: list[str] = []
