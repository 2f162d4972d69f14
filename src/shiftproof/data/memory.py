"""Room for a set's images, or a refusal before any of them is decoded."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shiftproof.core.errors import InputError
from shiftproof.data.geometry import Geometry

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def total_memory() -> int | None:
    """Bytes in this machine or container, where the system tells."""
    limits = []
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    return min(limits, default=None)


def allocate_images(count: int, geometry: Geometry, origin: str) -> NDArray[np.uint8]:
    """An empty (count, C, H, W) array. It must fit twice, because splitting copies it."""
    needed = 2 * count * geometry.channels * geometry.height * geometry.width
    total = total_memory()
    if total is None or needed <= total:
        with suppress(MemoryError):
            return np.empty((count, geometry.channels, geometry.height, geometry.width), np.uint8)
    raise InputError(
        f"{origin}: {count:,} images of {geometry.height} × {geometry.width} pixels need "
        f"{needed / 1e9:,.1f} GB of memory, which is more than this machine can give. "
        "Choose a smaller --size, or use fewer images."
    )
