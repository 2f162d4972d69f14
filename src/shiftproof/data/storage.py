"""Room on disk for what may not fit in memory."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from shiftproof.core.errors import InputError

CACHE_VARIABLE = "SHIFTPROOF_CACHE"
IN_MEMORY_BYTES = 2**26
PIECE_BYTES = 2**23
_COARSEST_CLOCK = 2  # seconds, on FAT


def default_root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shiftproof"


def cache_folder() -> Path:
    """Made if absent, for its owner alone: it holds their images."""
    folder = Path(os.environ.get(CACHE_VARIABLE) or default_root() / "decoded").expanduser()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise no_room(folder, error.strerror) from error
    return folder


def check_room(size: int) -> None:
    folder = cache_folder()
    if size > (free := shutil.disk_usage(folder).free):
        raise no_room(folder, f"they need {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free")


def no_room(folder: Path, cause: object) -> InputError:
    return InputError(
        f"{folder}: cannot hold the decoded images ({cause}). Free some space, choose a smaller "
        f"--size, or set {CACHE_VARIABLE} to another folder."
    )


@contextmanager
def scratch_file() -> Iterator[IO[bytes]]:
    """A file with no name, which lasts as long as anything maps it."""
    folder = cache_folder()
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            yield file
    except OSError as error:
        raise no_room(folder, error.strerror) from error


def mapped(file: IO[bytes]) -> NDArray[np.uint8]:
    """Read-only: the system refuses a writable map that is larger than its memory."""
    file.flush()
    return np.asarray(np.memmap(file, np.uint8, "r"))


def gathered(pieces: Iterable[NDArray[Any]], size: int) -> NDArray[np.uint8]:
    """The `size` bytes of all `pieces`, end to end: in memory if they are few, else on disk."""
    flat = (piece.ravel().view(np.uint8) for piece in pieces)
    if size <= IN_MEMORY_BYTES:
        return np.concatenate([np.empty(0, np.uint8), *flat])
    check_room(size)
    with scratch_file() as file:
        file.writelines(piece.data for piece in flat)
        return mapped(file)


def rows_in_a_piece(bytes_each: int) -> int:
    """A power of two, so that pieces seldom cut the blocks in which images are corrupted."""
    return 1 << max(0, (PIECE_BYTES // bytes_each).bit_length() - 1)


def version_of(file: Path) -> object:
    """The status time moves even where a copy keeps the size and the modification time."""
    try:
        status = file.stat()
    except OSError:
        return None
    is_coarse = status.st_mtime_ns % 10**9 == 0
    if is_coarse and abs(time.time() - status.st_mtime) <= _COARSEST_CLOCK:
        return os.urandom(16)  # It could change again within this tick.
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
