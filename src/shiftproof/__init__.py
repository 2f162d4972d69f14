"""The most accurate image classifier for the field, an honest figure for it, and abstention."""

import importlib
import random
from typing import TYPE_CHECKING, Any

from shiftproof.core.errors import InputError, InputWarning
from shiftproof.core.version import __version__

if TYPE_CHECKING:
    from shiftproof import corruptions, data, methods, metrics
    from shiftproof.api.adapt import adapt
    from shiftproof.api.auto import auto
    from shiftproof.api.calibrate import calibrate
    from shiftproof.api.check import check
    from shiftproof.api.compare import compare
    from shiftproof.api.corrupt import corrupt_folder
    from shiftproof.api.demo import demo
    from shiftproof.api.embed import embed
    from shiftproof.api.evaluate import evaluate
    from shiftproof.api.export import export
    from shiftproof.api.merge import merge
    from shiftproof.api.predict import iter_predictions, predict
    from shiftproof.api.report import write_report
    from shiftproof.api.reproduce import list_claims, reproduce
    from shiftproof.api.train import train
    from shiftproof.evaluation.prediction import Prediction
    from shiftproof.methods.catalogue import list_methods
    from shiftproof.models.saved import load

__all__ = [
    "InputError",
    "InputWarning",
    "Prediction",
    "__version__",
    "adapt",
    "auto",
    "calibrate",
    "check",
    "compare",
    "corrupt_folder",
    "corruptions",
    "data",
    "demo",
    "embed",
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
    "adapt": "api.adapt",
    "auto": "api.auto",
    "calibrate": "api.calibrate",
    "check": "api.check",
    "compare": "api.compare",
    "corrupt_folder": "api.corrupt",
    "demo": "api.demo",
    "embed": "api.embed",
    "evaluate": "api.evaluate",
    "export": "api.export",
    "iter_predictions": "api.predict",
    "list_claims": "api.reproduce",
    "list_methods": "methods.catalogue",
    "load": "models.saved",
    "merge": "api.merge",
    "predict": "api.predict",
    "reproduce": "api.reproduce",
    "train": "api.train",
    "write_report": "api.report",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    draws = random.getstate()  # Importing rich draws a number, after the caller may have seeded.
    module = importlib.import_module(f"{__name__}.{_HOMES.get(name, name)}")
    random.setstate(draws)
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return __all__
