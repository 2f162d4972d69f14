"""The most that is accepted. Each limit is checked before any image is decoded."""

import os
from contextlib import suppress
from pathlib import Path

from shiftproof.core.errors import InputError

MOST_IMAGES = 20_000_000
MOST_CLASSES = 25_000
LONGEST_SIDE = 4096  # of the model's input
MOST_TABLE_BYTES = 2 * 10**9
MOST_WORKBOOK_BYTES = 50 * 10**6  # of XML, and again of its cells' text
MOST_WORKBOOK_CELLS = 1_000_000
MOST_ARCHIVE_FILES = 1_000_000
MOST_ARCHIVE_DEPTH = 50
MOST_UNPACKED_BYTES = 200 * 10**9
MOST_EXPANSION = 100  # times the archive's own size,
ANY_EXPANSION_BYTES = 250 * 10**6  # once it unpacks to more than this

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


def check_archive(archive: Path, files: int, size: int) -> None:
    """`files` and `size` are what it unpacks to, or as much of that as is known."""
    if files > MOST_ARCHIVE_FILES:
        cause = f"holds over {MOST_ARCHIVE_FILES:,} files"
    elif size > MOST_UNPACKED_BYTES:
        cause = f"unpacks to over {MOST_UNPACKED_BYTES / 1e9:g} GB"
    elif size > ANY_EXPANSION_BYTES and size > MOST_EXPANSION * archive.stat().st_size:
        cause = f"unpacks to over {MOST_EXPANSION} times its size"
    else:
        return
    raise InputError(
        f"{archive}: {cause}, the limit. If you trust it, unpack it yourself and give the folder."
    )


def check_workbook(file: Path, size: int, cells: int) -> None:
    if size > MOST_WORKBOOK_BYTES or cells > MOST_WORKBOOK_CELLS:
        raise InputError(
            f"{file}: has over {MOST_WORKBOOK_CELLS:,} cells or unpacks to over "
            f"{MOST_WORKBOOK_BYTES / 1e6:g} MB, the limit for a workbook. Save its sheet as a CSV "
            "file in UTF-8, and give that."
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
