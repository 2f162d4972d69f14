"""The training methods: the only layer that knows a method's name."""

__all__: list[str] = []
