"""From a listing to an `ImageSet`: check first, decode afterwards."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from shiftproof.core.errors import InputError, did_you_mean, warn
from shiftproof.core.text import a_few, counted
from shiftproof.data import limits
from shiftproof.data.cache import decoded
from shiftproof.data.class_names import is_number, match_key, tidy
from shiftproof.data.geometry import Geometry
from shiftproof.data.image_set import ImageSet
from shiftproof.data.losses import is_much_cut, warn_of_losses
from shiftproof.data.pixels import DIGEST_BYTES, Pixels
from shiftproof.data.rasters import Picture, rendered
from shiftproof.data.readers.listing import Column, Faults, Listing, Shape
from shiftproof.data.splits import choose_images
from shiftproof.data.units import find_units

_SKIPPING = "In auto, train, compare and evaluate, --skip-bad goes on without them."
# 12-bit values in a 16-bit file come out at 16 or below.
_NEARLY_BLACK = 20
_MOST_NAMED = 40


def _unseen(count: int) -> None:
    """Progress that nobody watches."""


class Source:
    """A set of images that has been listed but not decoded.

    Attributes:
        origin: What to call the set in a message.
        is_published: A public set, given by its name.
        classes: The classes that have images here; none for a set without labels.
    """

    def __init__(self, listing: Listing, shown: Geometry | None = None) -> None:
        self._listing, self._shown = listing, shown
        self._labels = None if listing.labels is None else listing.labels.without_unused()
        self.origin, self.is_published = listing.origin, listing.is_published
        self.classes = () if self._labels is None else tuple(map(tidy, self._labels.names))
        limits.check_images(len(self), self.origin)
        limits.check_classes(len(self.classes), self.origin)

    def __len__(self) -> int:
        return len(self._listing.names)

    def restricted(self) -> "Source":
        """The same images, on which a model chooses only among the classes that they have."""
        return Source(replace(self._listing, restricted=True))

    def part(self, count: int) -> "Source":
        """At most `count` images of a labelled set, stratified by class."""
        assert self._labels is not None
        return Source(self._listing.subset(choose_images(self._labels.codes, count, "part")))

    def subset(self, rows: NDArray[np.int64], purpose: str) -> "Source":
        """The images at these positions. Each `purpose` has its own entry in the cache."""
        return Source(self._listing.cached_subset(rows, purpose), self._shown)

    @property
    def names(self) -> tuple[str, ...]:
        return self._listing.names

    @property
    def files(self) -> Sequence[Path]:
        """Each image's own file; empty where the images have none."""
        return self._listing.home.files if self._listing.home else ()

    @property
    def labels(self) -> NDArray[np.int64] | None:
        """(N,) positions in `classes`."""
        return None if self._labels is None else self._labels.codes

    @property
    def units(self) -> Column | None:
        """Each image's patient, clip or part, where the data declares them."""
        return self._listing.units

    @property
    def groups(self) -> Column | None:
        """Each image's site or camera, where the data declares them."""
        return self._listing.groups

    def without_labels(self) -> "Source":
        return Source(replace(self._listing, labels=None), self._shown)

    def renamed(self, names: Mapping[str, str]) -> "Source":
        """The classes keep their order."""
        if self._labels is None:
            return self
        labels = replace(self._labels, names=tuple(names.get(x, x) for x in self.classes))
        return Source(replace(self._listing, labels=labels), self._shown)

    def shown_as(self, geometry: Geometry) -> "Source":
        """The same set, whose pictures have this geometry's pixel range and bands."""
        return Source(self._listing, geometry)

    def load(self, index: int) -> Picture:
        return self._listing.pictures.load(index)

    @property
    def is_squashed(self) -> bool:
        return self._shown is None or self._shown.squash

    def shape(self, index: int) -> Shape:
        return self._listing.pictures.shape(index)

    def picture(self, index: int) -> Image.Image:
        """In mode L or RGB, at its own size."""
        pixel_range, bands = (
            (self._shown.pixel_range, self._shown.bands) if self._shown else (None, None)
        )
        return rendered(self.load(index), pixel_range, bands, self.names[index])

    def named_labels(self) -> Iterator[tuple[str, str | None]]:
        for index, name in enumerate(self._listing.names):
            yield name, None if self._labels is None else self.classes[self._labels.codes[index]]

    def describe_classes(self) -> str:
        """Their names and counts, as "'cat' 120, 'dog' 80"."""
        counts = np.bincount(self._labels.codes).tolist() if self._labels else []
        named = [f"{name!r} {count:,}" for name, count in zip(self.classes, counts, strict=True)]
        rest = counts[_MOST_NAMED:]
        more = f", and {len(rest):,} more of {min(rest):,} to {max(rest):,}" if rest else ""
        return ", ".join(named[:_MOST_NAMED]) + more

    def check_readable(self) -> None:
        if faults := self.visit(self.picture):
            raise self._unreadable(faults)

    def typical_shape(self) -> tuple[int, int, int]:
        """(channels, median height, median width), with 1 channel only if every image is grey."""
        channels, heights, widths = zip(*self._shapes, strict=True)
        return max(channels), statistics.median_low(heights), statistics.median_low(widths)

    def uncut(self, geometry: Geometry) -> Geometry:
        """`geometry`, but squashing where its crop would cut much off these images.

        A published set keeps the crop with which others report on it.
        """
        if self.is_published or not is_much_cut(geometry, self._shapes):
            return geometry
        return replace(geometry, squash=True, crop_fraction=1.0)

    @cached_property
    def _shapes(self) -> list[Shape]:
        shapes: list[Shape] = []
        faults = self.visit(lambda index: shapes.append(self._listing.pictures.shape(index)))
        if not shapes:  # Otherwise `read` names them, together with those that fail later.
            raise self._unreadable(faults)
        return shapes

    def check_classes(self, classes: Sequence[str]) -> None:
        """Refuse a set with a class that is not among a model's `classes`."""
        known = set(map(match_key, classes))
        unknown = [name for name in self.classes if match_key(name) not in known]
        if not unknown:
            return
        if self._labels is not None and self._labels.unnamed and not all(map(is_number, classes)):
            raise InputError(
                f"{self.origin}: its labels are only numbers, but the model's classes are names "
                f"({a_few(classes)}). Add a `classes` array (to a Dataset, a `.classes` list) "
                "with the name of each number."
            )
        raise InputError(
            f"{self.origin}: the model has no class {a_few(unknown, most=20)}"
            f"{did_you_mean(unknown[0], classes) if len(unknown) == 1 else ''}. Its classes are "
            f"{a_few(classes, most=10)}. Correct the name, or move those images to a set of "
            "their own and give it as --anomaly. If these are no labels, use --unlabelled."
        )

    def read(
        self,
        geometry: Geometry,
        classes: Sequence[str] | None = None,
        advance: Callable[[int], None] = _unseen,
        *,
        skip_bad: bool = False,
    ) -> ImageSet:
        """Decode every image, or find it in the cache.

        Args:
            geometry: The shape to bring the images to.
            classes: A model's classes, which the labels are matched to by name. By default,
                the set's own.
            advance: Called, in this thread, with each further number of images that are done.
            skip_bad: Leave out the images that cannot be read, with a warning.
        """
        classes = self.classes if classes is None else tuple(classes)
        self.check_classes(classes)
        found = decoded(self._listing, geometry, advance)
        images, faults = found.pixels, found.faults
        if faults and (not skip_bad or len(faults) == len(self)):
            raise self._unreadable(faults)
        read = self._described(images, classes)
        if faults:
            count, names = counted(len(faults), "image"), a_few([read.names[i] for i in faults])
            warn(f"{self.origin}: left out {count} that cannot be read: {names}.")
            read = read.subset([index for index in range(len(self)) if index not in faults])
        warn_of_losses(self.origin, read.names, np.delete(found.losses, list(faults)), geometry)
        if np.delete(found.peaks, list(faults)).mean() <= _NEARLY_BLACK:
            warn(
                f"{self.origin}: the images are nearly black. If they use only a part of their "
                "range, such as 12 bits of 16, train with --pixel-range 0,4095."
            )
        # Last, because the unreadable images would count as copies, and join their units.
        return self._with_units(read)

    def outline(self, rows: list[int], thumbnails: Pixels, digests: Sequence[bytes]) -> ImageSet:
        """These rows as small images: enough to try splitting them. Copies have equal `digests`."""
        keys = np.zeros((len(self), DIGEST_BYTES), np.uint8)
        keys[rows] = np.frombuffer(
            b"".join(own[:DIGEST_BYTES] for own in digests), np.uint8
        ).reshape(-1, DIGEST_BYTES)
        whole = Pixels(thumbnails.store, np.arange(len(self)), keys)
        images = self._described(whole, self.classes).subset(rows)
        return self._with_units(images) if rows else images

    def _described(self, images: Pixels, classes: tuple[str, ...]) -> ImageSet:
        groups, units = self._listing.groups, self._listing.units
        own = set(map(match_key, self.classes))
        allowed = torch.tensor([match_key(name) in own for name in classes], dtype=torch.bool)
        return ImageSet(
            images=images,
            labels=self._labels_among(classes),
            classes=classes,
            names=self._listing.names,
            units=torch.arange(len(self)) if units is None else torch.tensor(units.codes),
            groups=None if groups is None else torch.tensor(groups.codes),
            group_names=() if groups is None else groups.names,
            allowed=allowed if self._listing.restricted and own else None,
            unit_names=self._listing.unit_names(),
        )

    def _with_units(self, images: ImageSet) -> ImageSet:
        declared = None if self._listing.units is None else images.units.numpy()
        return replace(images, units=find_units(images.images, declared))

    def _labels_among(self, classes: Sequence[str]) -> torch.Tensor | None:
        if self._labels is None:
            return None
        position = {match_key(name): index for index, name in enumerate(classes)}
        positions = np.array([position[match_key(name)] for name in self.classes], np.int64)
        return torch.from_numpy(positions[self._labels.codes])

    def visit(
        self,
        action: Callable[[int], object],
        advance: Callable[[int], None] = _unseen,
        rows: Sequence[int] | None = None,
    ) -> Faults:
        return self._listing.visit(action, advance, rows)

    def _unreadable(self, faults: Faults) -> InputError:
        heading = f"{self.origin}: {counted(len(faults), 'image')} cannot be read."
        return InputError("\n  ".join([heading, *faults.values(), _SKIPPING]))
