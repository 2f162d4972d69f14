"""Libraries that only some features need."""

import importlib
from types import ModuleType

from shiftproof.core.errors import InputError


def import_extra(module: str, extra: str, feature: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{feature} needs {module}, which cannot be imported ({error}). "
            f"Install it with: pip install 'shiftproof[{extra}]'"
        ) from error
