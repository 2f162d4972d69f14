"""Plan the runs, run them, compare them and recommend one."""

__all__: list[str] = []
