"""Running a network without changing it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


def uncompiled(network: nn.Module) -> nn.Module:
    """What `torch.compile` wrapped. Its wrapper has no second derivative, and ignores new hooks."""
    return getattr(network, "_orig_mod", network)


@contextmanager
def leaving_no_trace(network: nn.Module) -> Iterator[None]:
    """No gradient, no batch statistics and no dropout. Each layer gets its own mode back."""
    modes = {module: module.training for module in network.modules()}
    network.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, training in modes.items():
            module.training = training
