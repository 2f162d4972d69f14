"""The commands. Each hands its options to the Python function that does its work."""

__all__: list[str] = []
