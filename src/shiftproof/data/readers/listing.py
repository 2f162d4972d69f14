"""What a reader knows about a set before its images are decoded."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Shape = tuple[int, int, int]


class Pictures(Protocol):
    """A set's images by position. Both methods may raise `UnreadableImageError`."""

    @property
    def threaded(self) -> bool:
        """Whether loading is safe in several threads, and gains from them."""

    def shape(self, index: int) -> Shape:
        """(channels, height, width), without decoding."""

    def load(self, index: int) -> Image.Image:
        """The picture, in mode L or RGB."""


@dataclass(frozen=True, eq=False)
class Column:
    """One name for each image: `names[codes[i]]`. A name may be unused.

    Attributes:
        unnamed: The data gave only numbers, which stand in for the names.
    """

    codes: NDArray[np.int64]
    names: tuple[str, ...]
    unnamed: bool = False

    def without_unused(self) -> "Column":
        used, codes = np.unique(self.codes, return_inverse=True)
        return Column(codes.astype(np.int64), tuple(self.names[i] for i in used), self.unnamed)


@dataclass(frozen=True, eq=False)
class Listing:
    """At least one image. `origin` names the set in messages, and `names` each image."""

    origin: str
    pictures: Pictures
    names: tuple[str, ...]
    labels: Column | None = None
    groups: Column | None = None
    units: Column | None = None


# By split. A part is listed only when it is called for, so a test set costs no training set.
Parts = dict[str, Callable[[], Listing]]
