"""Images to predict on, one at a time: files, folders, Pillow images and arrays."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.core.text import in_unicode
from shiftproof.data.decoding import decode, decode_opened
from shiftproof.data.rasters import Picture
from shiftproof.data.readers.arrays import array_pictures, as_numpy
from shiftproof.data.readers.label_table import label_table
from shiftproof.data.readers.locating import Images, locate
from shiftproof.data.readers.memory import in_memory, is_pair
from shiftproof.data.readers.npz import list_npz
from shiftproof.data.reading import AS_FOUND, Reading
from shiftproof.data.sources import Frame, listed_files

OneInput = str | os.PathLike[str] | Image.Image | Tensor | NDArray[Any]
Inputs = OneInput | Iterable[OneInput] | Frame | tuple[Any, Any]


class Item(NamedTuple):
    """`path` is None for an image in memory. `load` may raise `UnreadableImageError`.

    `file` holds this image alone. For one from an archive, it is the unpacked copy.
    """

    path: str | None
    load: Callable[[], Picture]
    file: Path | None = None


def items(inputs: Inputs, channels: int, reading: Reading = AS_FOUND) -> Iterator[Item]:
    """A list is checked whole before any image is read. Any other iterable is taken as it comes.

    `channels` is the model's.
    """
    if isinstance(inputs, tuple) and is_pair(inputs) and _are_labels(*inputs):
        inputs = inputs[0]
    if hasattr(inputs, "columns") or isinstance(inputs, Mapping):
        return iter(_of_table(inputs, reading))
    if isinstance(inputs, str | os.PathLike | Image.Image | Tensor | np.ndarray):
        inputs = [inputs]
    if not isinstance(inputs, Iterable):
        raise _no_image(inputs)
    parts = (_items(one, channels, reading) for one in inputs)
    return chain.from_iterable(list(parts) if isinstance(inputs, list | tuple) else parts)


def is_at_hand(inputs: Inputs) -> bool:
    """Whether later images can be read early. A camera may have none yet, or reuse its array."""
    return isinstance(inputs, str | os.PathLike | list | tuple) or hasattr(inputs, "columns")


def _are_labels(images: Any, other: Any) -> bool:
    """Two arrays may also be two images."""
    is_one_hot = (getattr(images, "ndim", 0), getattr(other, "ndim", 0)) == (4, 2)
    return len(images) == len(other) and (is_one_hot or getattr(other, "ndim", 1) == 1)


def _items(one: OneInput, channels: int, reading: Reading) -> Iterable[Item]:
    if isinstance(one, str | os.PathLike):
        return _on_disk(_path(one), reading)
    if isinstance(one, Image.Image):
        return [Item(None, partial(decode_opened, one))]
    if isinstance(one, Tensor):
        one = as_numpy(one)
    if not isinstance(one, np.ndarray):
        raise _no_image(one)
    if channels == 1 and one.ndim == 3 and len(one) in (3, 4):
        raise InputError(
            f"An array of shape {one.shape} may be one colour image or {len(one)} grey ones. Give "
            "it the shape (images, channels, height, width)."
        )
    is_single = one.ndim == 2 or (one.ndim == 3 and {one.shape[0], one.shape[2]} & {1, 3, 4})
    pictures = array_pictures(
        one[None] if is_single else one, "An array", floats_to_255=False, bgr=bool(reading.bgr)
    )
    return (Item(None, partial(pictures.load, index)) for index in range(len(pictures.pixels)))


def _of_table(frame: object, reading: Reading) -> list[Item]:
    """One for each row, in order, so that the answers can become a column."""
    table = label_table(in_memory(frame).sheet(bool(reading.bgr)), reading, labelled=False)
    if pictures := table.sheet.pictures:
        return [Item(None, partial(pictures.load, row.line)) for row in table.rows]
    found = []
    for row, files in zip(
        table.rows, locate(table, Images(Path()), Images.given(reading)), strict=True
    ):
        file = files[0] if len(files) == 1 else Path(row.cells["path"])
        found.append(Item(in_unicode(str(file)), partial(decode, file), file))
    return found


def _on_disk(path: Path, reading: Reading) -> Iterable[Item]:
    if not os.path.lexists(path):
        raise InputError(f"{path}: there is no such file or folder. Check the path.")
    if path.suffix.lower() == ".npz" and path.is_file():
        listing = list_npz(path, False, bool(reading.bgr))
        rows = range(len(listing.names))
        return (Item(f"{listing.origin}[{i}]", partial(listing.pictures.load, i)) for i in rows)
    files = listed_files(path, reading)
    return (Item(in_unicode(name), partial(decode, file), file) for name, file in files)


def _path(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111  (Path's form raises on "~unknown".)


def _no_image(value: object) -> InputError:
    return InputError(
        f"A {type(value).__name__} is no image. Give paths, Pillow images, tensors or arrays."
    )
