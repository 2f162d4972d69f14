"""The idx files in which MNIST and Fashion-MNIST are published, plain or gzipped."""

import gzip
import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shiftproof.core.formats import damaged

_UNSIGNED_BYTES = b"\x00\x00\x08"


def find_idx_files(folder: Path, *, train: bool) -> list[Path]:
    """The images and the labels of one split, or nothing unless both lie directly in `folder`."""
    prefix = "train" if train else "t10k"
    for suffix in ("", ".gz"):
        files = [
            folder / f"{prefix}-{kind}-ubyte{suffix}" for kind in ("images-idx3", "labels-idx1")
        ]
        if all(file.is_file() for file in files):
            return files
    return []


def read_idx(path: Path) -> NDArray[np.uint8]:
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        magic, axes = struct.unpack_from("3sB", content)
        if magic != _UNSIGNED_BYTES:
            raise ValueError("it is not an idx file of bytes")
        shape = struct.unpack_from(f">{axes}I", content, offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + 4 * axes).reshape(shape)
    except (OSError, EOFError, ValueError, struct.error, zlib.error) as error:
        raise damaged(path, error) from error
