"""Claims that are tested on several real shifts at once."""

__all__: list[str] = []
