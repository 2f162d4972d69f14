"""See how an image classifier breaks under shift, and which remedy is worth its cost."""

import importlib
from typing import TYPE_CHECKING, Any

from shiftproof.core.errors import InputError, InputWarning
from shiftproof.core.version import __version__

if TYPE_CHECKING:
    from shiftproof import corruptions, data, methods, metrics
    from shiftproof.methods.catalogue import list_methods
    from shiftproof.models.saved import load
    from shiftproof.study.compare import compare
    from shiftproof.study.demo import demo
    from shiftproof.study.evaluate import evaluate
    from shiftproof.study.merge import merge
    from shiftproof.study.rejudge import write_report
    from shiftproof.study.reproduce import list_claims, reproduce
    from shiftproof.study.train import train

__all__ = [
    "InputError",
    "InputWarning",
    "__version__",
    "compare",
    "corruptions",
    "data",
    "demo",
    "evaluate",
    "list_claims",
    "list_methods",
    "load",
    "merge",
    "methods",
    "metrics",
    "reproduce",
    "train",
    "write_report",
]

# Imported on first use, so that `shiftproof --help` does not wait for PyTorch.
_HOMES = {
    "compare": "study.compare",
    "demo": "study.demo",
    "evaluate": "study.evaluate",
    "list_claims": "study.reproduce",
    "list_methods": "methods.catalogue",
    "load": "models.saved",
    "merge": "study.merge",
    "reproduce": "study.reproduce",
    "train": "study.train",
    "write_report": "study.rejudge",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
