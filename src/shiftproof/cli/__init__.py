"""The command line: arguments in, tables out."""

__all__: list[str] = []
