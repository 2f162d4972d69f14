"""A frozen network's features for a set of images. It reads each image once, ever."""

import hashlib
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from shiftproof.core.modes import without_tf32
from shiftproof.core.transfer import send
from shiftproof.data import storage
from shiftproof.data.pixels import Pixels
from shiftproof.features.cache import FeatureCache, Features

CPU_BATCH = 4  # at 224 px; larger ones fall out of the processor's cache.
_ACCELERATOR_BATCH = 64


@dataclass(frozen=True, eq=False)
class Extractor:
    """`network` takes floats in [0, 1], lies on `device`, and is in eval mode.

    Attributes:
        pixels: How many the network itself sees of an image, which sets the batch size.
        setting: All that its output depends on, apart from its layers, tensors and input.
    """

    network: nn.Module
    device: torch.device
    dtype: torch.dtype
    pixels: int
    setting: str

    @cached_property
    def weights_digest(self) -> str:
        named = [*self.network.named_parameters(), *self.network.named_buffers()]
        with ThreadPoolExecutor() as pool:  # Hashing releases the interpreter's lock.
            digests = list(pool.map(_digest, (tensor for _, tensor in named)))
        layers = [type(module).__name__ for module in self.network.modules()]
        return hashlib.sha256(repr((digests, layers)).encode()).hexdigest()

    @cached_property
    def cache(self) -> FeatureCache:
        return FeatureCache(repr((self.weights_digest, self.setting, str(self.dtype))))

    @property
    def batch_size(self) -> int:
        at_224 = CPU_BATCH if self.device.type == "cpu" else _ACCELERATOR_BATCH
        return min(max(at_224 * 224**2 // self.pixels, 1), 256)

    def unread(self, images: Pixels) -> int:
        return len(self.cache.missing(images.digests()))

    def features(
        self, images: Pixels, advance: Callable[[int], None] = lambda count: None
    ) -> Features:
        """`advance` counts only the images that the network has to read."""
        digests = images.digests()

        def compute(rows: list[int]) -> Tensor:
            return torch.cat([self.forward(part) for part in images[rows].split(self.batch_size)])

        self.cache.fill(digests, compute, self.batch_size, advance)
        return self.cache.read(digests)

    def uncached(self, images: Pixels) -> Features:
        started = time.perf_counter()
        rest = (self.forward(part).numpy() for part in images.split(self.batch_size))
        first = next(rest)
        flat = storage.gathered(chain([first], rest), len(images) * first[0].nbytes)
        values = flat.view(np.float32).reshape(len(images), -1)
        return Features(values, time.perf_counter() - started)

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        """One batch of uint8 images, past the cache."""
        # Kernels round differently for each batch size, and features must not depend on company.
        padding = images.new_zeros(self.batch_size - len(images), *images.shape[1:])
        batch = send(torch.cat([images, padding]), self.device).float().div_(255)
        autocast = torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)
        with without_tf32(self.device), autocast:
            return self.network(batch)[: len(images)].flatten(1).float().cpu()


def _digest(tensor: Tensor) -> tuple[tuple[int, ...], bytes]:
    content = tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
    return tuple(tensor.shape), hashlib.sha256(content.data).digest()
