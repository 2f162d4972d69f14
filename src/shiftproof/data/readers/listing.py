"""What a reader knows about a set before its images are decoded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from shiftproof.core.errors import InputError
from shiftproof.data.class_names import in_order, plainest
from shiftproof.data.decoding import MOST_THREADS, UnreadableImageError, decoding_threads
from shiftproof.data.rasters import Picture

Shape = tuple[int, int, int]
Faults = dict[int, str]
"""Why each unreadable image is so, by its position."""

_CHUNK = 16


class NoLabelsError(InputError):
    """Labels were asked for, and the set has none at all."""


class Pictures(Protocol):
    """A set's images by position. Both methods may raise `UnreadableImageError`."""

    @property
    def threaded(self) -> bool:
        """Whether loading is safe in several threads, and gains from them."""

    def shape(self, index: int) -> Shape:
        """(channels, height, width), without decoding."""

    def load(self, index: int) -> Picture:
        """The image, not yet rendered."""


@dataclass(frozen=True, eq=False)
class Column:
    """One name for each image: `names[codes[i]]`. A name may be unused.

    Attributes:
        unnamed: The data gave only numbers, which stand in for the names.
    """

    codes: NDArray[np.int64]
    names: tuple[str, ...]
    unnamed: bool = False

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Column":
        """Texts that look the same are one name."""
        spelt = plainest(texts)
        position = {name: index for index, name in enumerate(in_order(set(spelt.values())))}
        return cls(np.array([position[spelt[text]] for text in texts], np.int64), tuple(position))

    def without_unused(self) -> "Column":
        used, codes = np.unique(self.codes, return_inverse=True)
        return Column(codes.astype(np.int64), tuple(self.names[i] for i in used), self.unnamed)


@dataclass(frozen=True, eq=False)
class Home:
    """Where a set lies on disk: a `part` of the file or folder `path`.

    Attributes:
        files: Each image's own file, which is read only when the image is decoded.
        version: In place of `files`: what `path` was just before all its pixels were read.
    """

    path: Path
    part: str
    files: Sequence[Path] = ()
    version: object = None


@dataclass(frozen=True, eq=False)
class Listing:
    """At least one image. `origin` names the set in messages, and `names` each image.

    Attributes:
        restricted: By custom, a model chooses only among this set's classes.
        home: None for a set that is not worth caching, or whose changes could not be seen.
    """

    origin: str
    pictures: Pictures
    names: tuple[str, ...]
    labels: Column | None = None
    groups: Column | None = None
    units: Column | None = None
    restricted: bool = False
    home: Home | None = None
    is_published: bool = False

    def visit(
        self,
        action: Callable[[int], object],
        advance: Callable[[int], None] = lambda count: None,
        rows: Sequence[int] | None = None,
    ) -> Faults:
        """Do `action` for every image, or for `rows`, and return those that are unreadable."""

        def visit(chunk: Sequence[int]) -> Faults:
            faults = {}
            for index in chunk:
                try:
                    action(index)
                except UnreadableImageError as error:
                    faults[index] = str(error)
            return faults

        rows = range(len(self.names)) if rows is None else rows
        # Even a few large images must reach every thread.
        size = max(1, min(_CHUNK, len(rows) // (4 * MOST_THREADS)))
        chunks = [rows[start : start + size] for start in range(0, len(rows), size)]
        faults: Faults = {}
        with decoding_threads() as pool:
            results = (pool.map if self.pictures.threaded else map)(visit, chunks)
            for chunk, found in zip(chunks, results, strict=True):
                faults |= found
                advance(len(chunk))
        return faults

    def declaring(self, units: Sequence[str], groups: Sequence[str]) -> "Listing":
        """With these, where they are not all blank. An image with no unit is one by itself."""
        own = [unit or name for unit, name in zip(units, self.names, strict=True)]
        return replace(
            self,
            units=Column.of(own) if any(units) else self.units,
            groups=Column.of([x or "other" for x in groups]) if any(groups) else self.groups,
        )

    def unit_names(self) -> tuple[str, ...]:
        """Each image's, or "" where it only stands for itself. Empty if there are no units."""
        if self.units is None:
            return ()
        named = zip((self.units.names[code] for code in self.units.codes), self.names, strict=True)
        return tuple(unit if unit != name else "" for unit, name in named)

    def subset(self, rows: NDArray[np.int64]) -> "Listing":
        labels, groups, units = (
            column and replace(column, codes=column.codes[rows])
            for column in (self.labels, self.groups, self.units)
        )
        names, pictures = tuple(self.names[row] for row in rows), Some(self.pictures, rows)
        return Listing(self.origin, pictures, names, labels, groups, units, self.restricted)

    def cached_subset(self, rows: NDArray[np.int64], purpose: str) -> "Listing":
        """A subset that is decoded into an entry of its own in the cache."""
        home = self.home and replace(
            self.home,
            part=f"{self.home.part}, {purpose}",
            files=[self.home.files[row] for row in rows] if self.home.files else (),
        )
        return replace(self.subset(rows), home=home)


@dataclass(frozen=True, eq=False)
class Some:
    pictures: Pictures
    rows: NDArray[np.int64]

    @property
    def threaded(self) -> bool:
        return self.pictures.threaded

    def shape(self, index: int) -> Shape:
        return self.pictures.shape(int(self.rows[index]))

    def load(self, index: int) -> Picture:
        return self.pictures.load(int(self.rows[index]))


# By split. A part is listed only when it is called for, so a test set costs no training set.
Parts = dict[str, Callable[[], Listing]]
