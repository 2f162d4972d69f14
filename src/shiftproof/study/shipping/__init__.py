"""What is done with a saved model: predict, export, calibrate, adapt, merge."""

__all__: list[str] = []
