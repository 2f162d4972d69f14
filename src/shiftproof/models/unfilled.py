"""Building a network whose weights are about to be loaded. Drawing them would take seconds."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

_FILLS = {"kaiming_uniform_", "normal_", "uniform_", "erfinv_", "mul_", "add_", "clamp_"}
_is_on = ContextVar("unfilled", default=False)


class _WithoutFills(TorchFunctionMode):
    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        name = getattr(func, "__name__", "") if isinstance(target, nn.Parameter) else ""
        if name in _FILLS:
            return target
        if name in ("lt", "gt"):  # `trunc_normal_` looks for draws that it must repeat.
            return torch.tensor(False)
        return func(*args, **kwargs)


@contextmanager
def unfilled() -> Iterator[None]:
    """Parameters that this thread makes meanwhile may hold anything."""
    token = _is_on.set(True)
    try:
        with _WithoutFills():
            yield
    finally:
        _is_on.reset(token)


def is_unfilled() -> bool:
    return _is_on.get()
