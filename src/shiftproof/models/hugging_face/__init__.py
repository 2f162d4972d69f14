"""Vision models from the transformers library. No code is ever run from a model's repository."""

__all__: list[str] = []
