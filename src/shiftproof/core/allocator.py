"""How memory is managed, for the processes that are ours alone."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager


def keep_freed_memory() -> None:
    """Have glibc keep up to 1 GiB of freed memory, for the rest of the process.

    It otherwise returns a step's activations to the system, and pays a page fault for each 4 kB
    to get them back.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # From malloc.h.
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


@contextmanager
def long_lived() -> Iterator[None]:
    """What exists at the end of the block is never searched for garbage.

    Importing PyTorch and a network's library makes a million objects, and Python would spend over
    a second on searching them again and again.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
