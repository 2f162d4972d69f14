"""See how an image classifier breaks under shift, and which remedy is worth its cost."""

import importlib
from typing import TYPE_CHECKING, Any

from shiftproof.core.errors import InputError, InputWarning
from shiftproof.core.version import __version__

if TYPE_CHECKING:
    from shiftproof import corruptions, data, methods, metrics
    from shiftproof.evaluation.prediction import Prediction
    from shiftproof.methods.catalogue import list_methods
    from shiftproof.models.saved import load
    from shiftproof.study.check import check
    from shiftproof.study.compare import compare
    from shiftproof.study.corrupt import corrupt_folder
    from shiftproof.study.demo import demo
    from shiftproof.study.evaluate import evaluate
    from shiftproof.study.rejudge import write_report
    from shiftproof.study.reproduce import list_claims, reproduce
    from shiftproof.study.shipping.adapt import adapt
    from shiftproof.study.shipping.calibrate import calibrate
    from shiftproof.study.shipping.export import export
    from shiftproof.study.shipping.merge import merge
    from shiftproof.study.shipping.predict import iter_predictions, predict
    from shiftproof.study.train import train

__all__ = [
    "InputError",
    "InputWarning",
    "Prediction",
    "__version__",
    "adapt",
    "calibrate",
    "check",
    "compare",
    "corrupt_folder",
    "corruptions",
    "data",
    "demo",
    "evaluate",
    "export",
    "iter_predictions",
    "list_claims",
    "list_methods",
    "load",
    "merge",
    "methods",
    "metrics",
    "predict",
    "reproduce",
    "train",
    "write_report",
]

# Imported on first use, so that `shiftproof --help` does not wait for PyTorch.
_HOMES = {
    "Prediction": "evaluation.prediction",
    "adapt": "study.shipping.adapt",
    "calibrate": "study.shipping.calibrate",
    "check": "study.check",
    "compare": "study.compare",
    "corrupt_folder": "study.corrupt",
    "demo": "study.demo",
    "evaluate": "study.evaluate",
    "export": "study.shipping.export",
    "iter_predictions": "study.shipping.predict",
    "list_claims": "study.reproduce",
    "list_methods": "methods.catalogue",
    "load": "models.saved",
    "merge": "study.shipping.merge",
    "predict": "study.shipping.predict",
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
