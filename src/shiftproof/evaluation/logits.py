"""A model's logits on a set of images, always in float32, as the shipped model computes them."""

import time

import torch
from torch import Tensor

from shiftproof.models.classifier import Classifier

_CPU_PIXELS = 64 * 32 * 32  # Activations that stay in the cache are faster.
_ACCELERATOR_PIXELS = 512 * 32 * 32


@torch.no_grad()
def compute_logits(model: Classifier, images: Tensor) -> Tensor:
    """uint8 images (N, C, H, W) to each member's logits (M, N, K), on the CPU."""
    batches = images.split(batch_size(model.eval()))
    return torch.cat([model.member_logits(part.to(model.device)) for part in batches], dim=1).cpu()


@torch.no_grad()
def compute_outputs(
    model: Classifier, images: Tensor, *, features: bool = False
) -> dict[str, Tensor]:
    """The same for all of `Classifier.outputs`."""
    batches = images.split(batch_size(model.eval()))
    each = [model.outputs(part.to(model.device), features=features) for part in batches]
    return {
        name: torch.cat([one[name] for one in each], dim=int(name == "logits")).cpu()
        for name in each[0]
    }


def seconds_per_image(model: Classifier, images: Tensor) -> float:
    """The best of a few timings of one batch."""
    batch = images[: batch_size(model)]
    timings = []
    for _ in range(5):
        started = time.perf_counter()
        compute_logits(model, batch)
        timings.append(time.perf_counter() - started)
    return min(timings) / len(batch)


def batch_size(model: Classifier) -> int:
    _, height, width = model.input_shape
    return batch_size_for(height, width, model.device)


def batch_size_for(height: int, width: int, device: torch.device) -> int:
    pixels = _CPU_PIXELS if device.type == "cpu" else _ACCELERATOR_PIXELS
    return max(4, pixels // (height * width))
