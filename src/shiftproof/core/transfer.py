"""Copies from the host to the device."""

import torch
from torch import Tensor


def send(values: Tensor, device: torch.device) -> Tensor:
    """Move a tensor to `device`, without waiting for the work queued on a CUDA device."""
    if device.type == "cuda" and values.is_cpu:
        # PyTorch keeps pinned memory alive until the copy is done; elsewhere we must block.
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)
