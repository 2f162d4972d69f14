"""A stream of images, brought to a model's size in threads."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from shiftproof.data.decoding import MOST_THREADS, UnreadableImageError, decoding_threads
from shiftproof.data.geometry import Geometry
from shiftproof.data.inputs import Item
from shiftproof.data.losses import Loss, Tally, lost
from shiftproof.data.rasters import rendered

Result = TypeVar("Result")


class Fitted(NamedTuple):
    """`size` is the upright picture's width and height, and `preview` a smaller copy of it."""

    pixels: NDArray[np.uint8]
    losses: Loss
    size: tuple[int, int]
    preview: Image.Image | None


def stacked(images: Sequence[Fitted]) -> Tensor:
    return torch.from_numpy(np.stack([image.pixels for image in images]))


def map_batches(
    run: Callable[[Sequence[Fitted]], Iterable[Result]],
    items: Iterator[Item],
    geometry: Geometry,
    size: int,
    device: torch.device,
    ahead: bool = False,
    preview: int | None = None,
) -> Iterator[tuple[Item, Fitted | str, Result | None]]:
    """Each item, its image or why it cannot be read, and what `run` makes of it in a batch.

    Args:
        device: Where `run` works.
        ahead: Decode images before their turn. A camera's stream cannot be asked for them.
        preview: Keep each picture, with at most so many pixels a side.
    """
    count = size * max(1, MOST_THREADS // size) if ahead else size
    # PyTorch's threads spin while they wait for one that has lost its core to a decoder.
    has_room = device.type != "cpu" or torch.get_num_threads() == 1
    tally, waiting = Tally(), list[tuple[Item, Fitted | str]]()
    while True:
        new = list(itertools.islice(items, count))
        if not (new or waiting):
            break
        with decoding_threads() as pool:  # It holds a filter for warnings, so nothing yields here.
            decoding = zip(new, fit_all(new, geometry, pool, preview), strict=True)
            ready = waiting if ahead and has_room else list(decoding)
            readable = [image for _, image in ready if not isinstance(image, str)]
            batches = (readable[start : start + size] for start in range(0, len(readable), size))
            results = iter([result for batch in batches for result in run(batch)])
            waiting = list(decoding)
        for item, image in ready:
            if not isinstance(image, str):
                tally.add(item.path, image.losses)
            yield item, image, None if isinstance(image, str) else next(results)
    tally.warn("The input", geometry)


def fit_all(
    items: Sequence[Item], geometry: Geometry, pool: ThreadPoolExecutor, preview: int | None = None
) -> Iterator[Fitted | str]:
    # One Pillow image may be given twice, and cannot be decoded in two threads.
    each = pool.map if all(item.path for item in items) else map
    return each(partial(_fitted, geometry=geometry, preview=preview), items)


def _fitted(item: Item, geometry: Geometry, preview: int | None) -> Fitted | str:
    try:
        picture = item.load()
        image = rendered(picture, geometry.pixel_range, geometry.bands)
        small = image.reduce(-(-max(image.size) // preview)) if preview else None
        return Fitted(geometry.resized(image), lost(picture, image, geometry), image.size, small)
    except UnreadableImageError as error:
        return str(error).removeprefix(f"{item.path}: ")
