"""The figures, pictures and advice of a finished solution, as `results.json` holds them."""

__all__: list[str] = []
