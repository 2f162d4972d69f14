"""The most that is accepted. Each limit is checked before any image is decoded."""

import os
from contextlib import suppress
from pathlib import Path

from shiftproof.core.errors import InputError

MOST_IMAGES = 20_000_000
MOST_CLASSES = 25_000
LONGEST_SIDE = 4096  # of the model's input
MOST_TABLE_BYTES = 2 * 10**9

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_BYTES_PER_LOGIT = 48  # Scoring holds a few copies in float64.


def check_images(count: int, origin: object) -> None:
    if count > MOST_IMAGES:
        raise InputError(
            f"{origin}: has over {MOST_IMAGES:,} images, the limit. Give a part of it."
        )


def check_classes(count: int, origin: str) -> None:
    if count > MOST_CLASSES:
        raise InputError(
            f"{origin}: has {count:,} classes, and the limit is {MOST_CLASSES:,}. Check that its "
            "labels are classes, and not the images' own names or numbers."
        )


def check_scorable(images: int, classes: int, origin: str) -> None:
    """A set's images stream, but its logits are scored in one piece."""
    needed, total = images * classes * _BYTES_PER_LOGIT, total_memory()
    if total is not None and needed > total:
        raise InputError(
            f"{origin}: scoring {images:,} images in {classes:,} classes needs {needed / 1e9:,.1f} "
            f"GB of memory, and this machine has {total / 1e9:,.1f}. Measure on at most "
            f"{total // (classes * _BYTES_PER_LOGIT):,} images."
        )


def total_memory() -> int | None:
    """Bytes in this machine or container, where the system tells."""
    limits = []
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    return min(limits, default=None)
