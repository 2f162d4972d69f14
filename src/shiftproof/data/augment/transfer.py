"""Moves values drawn on the CPU to the images' device."""

import torch
from torch import Tensor


def send(values: Tensor, device: torch.device) -> Tensor:
    """Copy a small CPU tensor to `device`, without waiting for the work queued on a CUDA device."""
    if device.type == "cuda":
        # PyTorch keeps pinned memory alive until the copy is done; elsewhere we must block.
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)
