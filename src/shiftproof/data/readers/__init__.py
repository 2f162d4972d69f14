"""One module for each kind of data. Each turns its kind into a `Listing`."""

__all__: list[str] = []
