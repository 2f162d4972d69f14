"""What stands between a caller and each public function."""

import functools
import inspect
import os
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np
import torch

from shiftproof.core.errors import InputError, warning_once
from shiftproof.core.modes import default_modes
from shiftproof.data.readers.memory import InMemory, in_memory
from shiftproof.data.sources import Data

Result = TypeVar("Result")
P = ParamSpec("P")

_WANTED: dict[object, tuple[str, tuple[type, ...]]] = {
    bool: ("True or False", (bool,)),
    int: ("a whole number", (int,)),
    float: ("a number", (int, float)),
    str: ("text", (str, os.PathLike)),
    os.PathLike[str]: ("a path", (str, os.PathLike)),
    types.NoneType: ("None", (types.NoneType,)),
}


def public(function: Callable[P, Result]) -> Callable[P, Result]:
    """Check the arguments against their annotations, and run in PyTorch's default modes."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*positional: P.args, **keywords: P.kwargs) -> Result:
        given = signature.bind(*positional, **keywords)
        for name, value in given.arguments.items():
            given.arguments[name] = _checked(name, value, signature.parameters[name].annotation)
        with default_modes(), warning_once():
            result = function(*given.args, **given.kwargs)
        return cast(Result, _stepwise(result)) if isinstance(result, Iterator) else result

    return call


def _stepwise(items: Iterator[Result]) -> Iterator[Result]:
    """The caller's code between two items keeps its own modes."""
    step = default_modes()(next)
    while (item := step(items, None)) is not None:
        yield item


def _checked(name: str, value: Any, annotation: Any) -> Any:
    """Options of any other type than those in `_WANTED` are checked where they are used."""
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    kinds = typing.get_args(annotation) if is_union else (annotation,)
    if InMemory in kinds:
        return in_memory(value)
    if annotation == Mapping[str, Data] and isinstance(value, Mapping):
        return {key: in_memory(data) for key, data in value.items()}
    value = _plain(value)
    if bool in kinds and isinstance(value, int | None) and value in (0, 1, None):
        return value if value is None and types.NoneType in kinds else bool(value)
    if not set(kinds) <= _WANTED.keys() or any(isinstance(value, _WANTED[x][1]) for x in kinds):
        return value
    wanted = [_WANTED[kind][0] for kind in kinds if kind is not types.NoneType][-1]
    raise InputError(f"{name} must be {wanted}, got {value!r}.")


def _plain(value: Any) -> Any:
    """NumPy's and PyTorch's scalars as Python's own, which JSON can hold."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray | torch.Tensor) and value.ndim < 2:
        return value.tolist()
    if type(value) in (list, tuple):
        return type(value)(_plain(item) for item in value)
    return str(value) if isinstance(value, torch.device) else value
