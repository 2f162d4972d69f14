"""The field images: their order, their labels, and the sample of them that is read."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shiftproof.core.errors import InputError, did_you_mean, warn
from shiftproof.core.progress import Progress
from shiftproof.core.text import a_few, counted, in_unicode
from shiftproof.data.class_names import match_key
from shiftproof.data.geometry import Geometry
from shiftproof.data.image_set import ImageSet
from shiftproof.data.mirroring import named_as_mirrored
from shiftproof.data.near_copies import near_copy_groups
from shiftproof.data.readers.conventions import is_no_class
from shiftproof.data.source import Source
from shiftproof.data.sources import open_field
from shiftproof.field.labelling.answers import CANT_TELL_CODE, JUNK, TRAINED, UNLABELLED, Answers
from shiftproof.field.labelling.labels import Labels, gather_labels
from shiftproof.field.labelling.spelling import CANT_TELL, NONE_OF_THESE
from shiftproof.field.options import FieldOptions

MOST_SAMPLED = 1000
_MOST_LABELLED = 5000


@dataclass(frozen=True, eq=False)
class FieldListing:
    """The field before any image is decoded.

    Attributes:
        paths: What `to-label.csv` calls each image.
        classes: The model's, and then those that only the field has.
        codes: (N,) each image's class, or one of the codes in `answers`.
    """

    source: Source
    paths: Sequence[str]
    classes: tuple[str, ...]
    codes: NDArray[np.int64]
    labels: Labels

    @classmethod
    def open(
        cls,
        options: FieldOptions,
        folder: Path,
        classes: Sequence[str],
        added: Sequence[str],
    ) -> "FieldListing":
        assert options.field is not None
        source, tables = open_field(options.field, options, [*classes, *added])
        paths = [in_unicode(str(file.absolute())) for file in source.files] or source.names
        labels = gather_labels(
            folder,
            [*tables, *options.label_files],
            paths,
            classes,
            add_classes=added,
            reading=options,
        )
        own = _own_classes(source, [*classes, *labels.added], added)
        every = tuple(dict.fromkeys([*classes, *labels.added, *filter(None, own)]))
        code = {None: UNLABELLED, NONE_OF_THESE: JUNK, CANT_TELL: CANT_TELL_CODE}
        code |= {name: index for index, name in enumerate(every)}
        codes = np.full(len(source), UNLABELLED)
        if own:
            codes = np.array([code[name] for name in own])[source.labels]
        for row, name in labels.by_image.items():
            codes[row] = code[name]
        return cls(source.without_labels(), paths, every, codes, labels)

    @cached_property
    def shuffled(self) -> NDArray[np.int64]:
        """By a hash of each name, so that new images leave the order of the others as it was."""
        names = (name.encode(errors="surrogatepass") for name in self.source.names)
        return np.argsort([int.from_bytes(hashlib.sha256(name).digest()[:7]) for name in names])

    def rows_to_read(self, sampled: int) -> NDArray[np.int64]:
        """The first `sampled` images of the order, and then the others that have a label."""
        first, rest = np.split(self.shuffled, [sampled])
        # Labels that came with the data may be any number, and do not stretch the budget.
        labelled = rest[
            np.isin(rest, list(self.labels.by_image)) & (self.codes[rest] != CANT_TELL_CODE)
        ]
        return np.concatenate([first, labelled[:_MOST_LABELLED]])

    def read(
        self, sampled: int, geometry: Geometry, progress: Progress, skip_bad: bool
    ) -> "FieldImages":
        rows = self.rows_to_read(sampled)
        if unread := int((self.codes >= 0).sum() - (self.codes[rows] >= 0).sum()):
            warn(f"{unread:,} field labels are not used: only {len(rows):,} images are read.")
        source = self.source.subset(rows, "field")
        with progress.task(f"Reading {source.origin}", len(source)) as advance:
            images = source.read(geometry, (), advance, skip_bad=skip_bad)
        readable = set(images.names)
        is_read = np.array([name in readable for name in source.names])
        unsampled = self.shuffled[sampled:]
        listing = replace(self, source=self.source.shown_as(geometry))
        count, mirrors = int(is_read[:sampled].sum()), not named_as_mirrored(self.classes)
        return FieldImages(listing, images, rows[is_read], count, unsampled, mirrors)


@dataclass(frozen=True, eq=False)
class FieldImages:
    """The `images` that were read, which are the `rows` of the listing.

    Attributes:
        sampled: How many of them, from the start, are a random sample of the field.
        unsampled: The listing's other rows, in order.
        mirrors: Whether an image and its mirror image have one class, where no label tells.
        trained: The digests of the training images, whose labels must not measure.
    """

    listing: FieldListing
    images: ImageSet
    rows: NDArray[np.int64]
    sampled: int
    unsampled: NDArray[np.int64]
    mirrors: bool
    trained: frozenset[bytes] = frozenset()

    @cached_property
    def groups(self) -> Tensor:
        codes = torch.from_numpy(self.listing.codes[self.rows])
        return near_copy_groups(self.images.images, codes, mirrors=self.mirrors)

    @cached_property
    def order(self) -> NDArray[np.int64]:
        """The listing's rows as they should be labelled. Further copies of an image come last."""
        firsts = np.unique(self.groups[: self.sampled].numpy(), return_index=True)[1]
        is_first = np.isin(np.arange(self.sampled), firsts)
        sample = self.rows[: self.sampled]
        return np.concatenate([sample[is_first], self.unsampled, sample[~is_first]])

    @cached_property
    def answers(self) -> Answers:
        codes = torch.from_numpy(self.listing.codes[self.rows])
        is_trained = torch.tensor([x in self.trained for x in self.images.images.digests()])
        codes = codes.masked_fill(is_trained & (codes >= 0), TRAINED)
        places = np.empty(len(self.listing.codes), np.int64)
        places[self.order] = np.arange(len(self.order))
        # A label on a copy counts at the place of its group's first image.
        own = torch.from_numpy(places[self.rows])
        earliest = torch.full((int(self.groups.max()) + 1,), len(places))
        earliest.scatter_reduce_(0, self.groups, own, "amin")
        return Answers.of(codes, self.groups, earliest[self.groups])

    def path(self, index: int) -> str:
        return self.listing.paths[self.rows[index]]


def _own_classes(source: Source, classes: Sequence[str], added: Sequence[str]) -> list[str | None]:
    """The model's name for each class that the field's own labels have. "unlabelled" has none."""
    known = {match_key(name): name for name in [*added, *classes]}
    others = [name for name in source.classes if match_key(name) not in known]
    unknown = [name for name in others if not is_no_class(name)]
    if unknown and len(others) == len(source.classes):
        warn(
            f"{source.origin}: none of {a_few(unknown)} is a class of the model, so its images "
            "count as unlabelled."
        )
        return []
    if unknown:
        raise InputError(
            f"{source.origin}: has {counted(len(unknown), 'label')} that the model does not know: "
            f"{a_few(unknown)}{did_you_mean(unknown[0], classes)}. Correct the name. In `auto`, "
            "--add-class NAME adds a class that only the field has."
        )
    return [known.get(match_key(name)) for name in source.classes]
