"""One study on several devices and machines."""

__all__: list[str] = []
