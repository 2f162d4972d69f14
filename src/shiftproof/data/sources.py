"""From what the user names to an `ImageSet`: list and check first, decode afterwards."""

import os
import statistics
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset

from shiftproof.core.errors import InputError, did_you_mean, warn
from shiftproof.core.seeds import global_seed
from shiftproof.data.class_names import is_number, match_key, require_distinct, tidy
from shiftproof.data.decoding import UnreadableImageError, decoding_threads
from shiftproof.data.geometry import Geometry
from shiftproof.data.image_set import ImageSet
from shiftproof.data.memory import allocate_images
from shiftproof.data.readers import table
from shiftproof.data.readers.datasets import list_dataset
from shiftproof.data.readers.folders import folder_parts
from shiftproof.data.readers.listing import Listing, NoLabelsError, Parts, Shape
from shiftproof.data.readers.named import NAMES, known_name, named_parts
from shiftproof.data.readers.npz import list_npz
from shiftproof.data.splits import choose_images
from shiftproof.data.units import find_units
from shiftproof.data.wording import a_few, counted

Data = str | os.PathLike[str] | Dataset[Any]
Faults = dict[int, str]
"""Why each unreadable image is so, by its position."""

_KINDS = (
    "Give a folder of class folders, a CSV file of paths and labels, an .npz file with x and y, "
    f"or one of the names {', '.join(NAMES)}."
)
_SKIPPING = "In train, compare and evaluate, --skip-bad goes on without them."
_CHUNK = 16
# 12-bit values in a 16-bit file come out at 16 or below.
_NEARLY_BLACK = 20


class Source:
    """A set of images that has been listed but not decoded.

    Attributes:
        origin: What to call the set in a message.
        classes: The classes that have images here; none for a set without labels.
    """

    def __init__(self, listing: Listing, *, is_restricted: bool = False) -> None:
        self._is_restricted = is_restricted or listing.restricted
        self._listing = listing
        self._labels = None if listing.labels is None else listing.labels.without_unused()
        self.origin = listing.origin
        self.classes = () if self._labels is None else tuple(map(tidy, self._labels.names))

    def __len__(self) -> int:
        return len(self._listing.names)

    def restricted(self) -> "Source":
        """The same images, on which a model chooses only among the classes that they have."""
        return Source(self._listing, is_restricted=True)

    def part(self, count: int) -> "Source":
        """At most `count` images of a labelled set, stratified by class."""
        assert self._labels is not None
        return Source(self._listing.subset(choose_images(self._labels.codes, count, "part")))

    def picture(self, index: int) -> Image.Image:
        return self._listing.pictures.load(index)

    def named_labels(self) -> Iterator[tuple[str, str | None]]:
        for index, name in enumerate(self._listing.names):
            yield name, None if self._labels is None else self.classes[self._labels.codes[index]]

    def check_readable(self) -> None:
        if faults := self.visit(self.picture):
            raise self._unreadable(faults)

    def typical_shape(self) -> tuple[int, int, int]:
        """(channels, median height, median width), with 1 channel only if every image is grey."""
        shapes: list[Shape] = []
        faults = self.visit(lambda index: shapes.append(self._listing.pictures.shape(index)))
        if not shapes:  # Otherwise `read` names them, together with those that fail later.
            raise self._unreadable(faults)
        channels, heights, widths = zip(*shapes, strict=True)
        return max(channels), statistics.median_low(heights), statistics.median_low(widths)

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
        advance: Callable[[int], None] | None = None,
        *,
        skip_bad: bool = False,
    ) -> ImageSet:
        """Decode every image.

        Args:
            geometry: The shape to bring the images to.
            classes: A model's classes, which the labels are matched to by name. By default,
                the set's own.
            advance: Called, in this thread, with each further number of images that are done.
            skip_bad: Leave out the images that cannot be read, with a warning.
        """
        classes = self.classes if classes is None else tuple(classes)
        self.check_classes(classes)
        images, faults = self._decode(geometry, advance)
        if faults and (not skip_bad or len(faults) == len(self)):
            raise self._unreadable(faults)
        groups, units = self._listing.groups, self._listing.units
        own = set(map(match_key, self.classes))
        allowed = torch.tensor([match_key(name) in own for name in classes], dtype=torch.bool)
        read = ImageSet(
            images=images,
            labels=self._labels_among(classes),
            classes=classes,
            names=self._listing.names,
            units=find_units(images, None if units is None else units.codes),
            groups=None if groups is None else torch.tensor(groups.codes),
            group_names=() if groups is None else groups.names,
            allowed=allowed if self._is_restricted and own else None,
        )
        if faults:
            count, names = counted(len(faults), "image"), a_few([read.names[i] for i in faults])
            warn(f"{self.origin}: left out {count} that cannot be read: {names}.")
            read = read.subset([index for index in range(len(self)) if index not in faults])
        if read.images.flatten(1).amax(dim=1).double().mean() <= _NEARLY_BLACK:
            warn(
                f"{self.origin}: the images are nearly black. If they use only a part of their "
                "range, such as 12 bits of 16, scale them all by one factor to fill it."
            )
        return read

    def _labels_among(self, classes: Sequence[str]) -> torch.Tensor | None:
        if self._labels is None:
            return None
        position = {match_key(name): index for index, name in enumerate(classes)}
        positions = np.array([position[match_key(name)] for name in self.classes], np.int64)
        return torch.from_numpy(positions[self._labels.codes])

    def _decode(
        self, geometry: Geometry, advance: Callable[[int], None] | None
    ) -> tuple[torch.Tensor, Faults]:
        images = allocate_images(len(self), geometry, self.origin)

        def fill(index: int) -> None:
            images[index] = geometry.fit(self._listing.pictures.load(index))

        with global_seed(0):  # A Dataset's random transforms then give the same pixels each time.
            faults = self.visit(fill, advance)
        images[list(faults)] = 0
        return torch.from_numpy(images), faults

    def visit(
        self, action: Callable[[int], object], advance: Callable[[int], None] | None = None
    ) -> Faults:
        """Do `action` for every image, and return those that are unreadable."""

        def visit(chunk: range) -> Faults:
            faults = {}
            for index in chunk:
                try:
                    action(index)
                except UnreadableImageError as error:
                    faults[index] = str(error)
            return faults

        chunks = [range(len(self))[start : start + _CHUNK] for start in range(0, len(self), _CHUNK)]
        faults: Faults = {}
        with decoding_threads() as pool:
            results = (pool.map if self._listing.pictures.threaded else map)(visit, chunks)
            for chunk, found in zip(chunks, results, strict=True):
                faults |= found
                if advance is not None:
                    advance(len(chunk))
        return faults

    def _unreadable(self, faults: Faults) -> InputError:
        heading = f"{self.origin}: {counted(len(faults), 'image')} cannot be read."
        return InputError("\n  ".join([heading, *faults.values(), _SKIPPING]))


def open_data(data: Data, *, root: Path | None = None, labelled: bool = True) -> dict[str, Source]:
    """List training data: always "train", and "validation" and "test" where it has its own.

    Args:
        data: A folder, an .npz file, a name such as "cifar10", or a Dataset.
        root: Where data by name is kept, or downloaded to.
        labelled: False reads the images alone.
    """
    parts = _parts(data, root, labelled)
    if "train" not in parts:
        raise InputError(
            f"{data}: has a {' and a '.join(parts)} split, but no train split with images. "
            "Add one, or give the path of the images to train on."
        )
    listings = {
        split: parts[split]() for split in ("train", "validation", "test") if split in parts
    }
    _check_training_classes(listings["train"])
    return {split: Source(listing) for split, listing in listings.items()}


def open_evaluation_set(
    data: Data, *, root: Path | None = None, labelled: bool | None = True
) -> Source:
    """List the data's test split, or else its validation split, or else all of it.

    With `labelled` None, the labels are read if there are any.
    """
    try:
        parts = _parts(data, root, labelled is not False)
        return Source((parts.get("test") or parts.get("validation") or parts["train"])())
    except NoLabelsError:
        if labelled:
            raise
        return open_evaluation_set(data, root=root, labelled=False)


def open_tuning_set(data: Data, *, root: Path | None = None) -> Source:
    """List the data's validation split, or else its test split, or else all of it."""
    parts = _parts(data, root, labelled=True)
    if "validation" not in parts and "test" in parts:
        warn(f"{data}: its test split is used, so figures on that split will now be too good.")
    return Source((parts.get("validation") or parts.get("test") or parts["train"])())


def check_present(data: Data, root: Path | None) -> None:
    """Refuse data that is not there and cannot be downloaded."""
    _parts(data, root, labelled=True)["train"]()


def _parts(data: Data, root: Path | None, labelled: bool) -> Parts:
    if isinstance(data, Dataset):
        return {"train": partial(list_dataset, data, labelled)}
    if not isinstance(data, str | os.PathLike):
        raise InputError(f"A {type(data).__name__} is not data. {_KINDS} A Dataset works too.")
    text = os.fspath(data)
    if not text:
        raise InputError(f"The path of the data is empty. {_KINDS}")
    path = Path(os.path.expanduser(text))  # noqa: PTH111  (Path's form raises on "~unknown".)
    try:
        exists = path.exists()
    except OSError as error:
        raise InputError(f"{text}: cannot be opened ({error.strerror}). Check it.") from error
    if not exists:
        if name := known_name(text):
            return named_parts(name, root, labelled)
        hint = did_you_mean(text, NAMES)
        raise InputError(f"{text}: there is no such file or folder{hint}. {_KINDS}")
    if path.is_dir():
        return folder_parts(path, labelled)
    if path.suffix.lower() in table.SUFFIXES:
        return table.table_parts(path, labelled)
    if path.suffix.lower() == ".npz":
        return {"train": partial(list_npz, path, labelled)}
    raise InputError(f"{text}: this kind of file is not read. {_KINDS}")


def _check_training_classes(listing: Listing) -> None:
    if listing.labels is None:
        return
    filled = listing.labels.without_unused().names
    require_distinct(filled, listing.origin)
    if empty := sorted(set(listing.labels.names) - set(filled)):
        warn(
            f"{listing.origin}: there are no images of {a_few(empty)}, so the model will have no "
            "such class."
        )
