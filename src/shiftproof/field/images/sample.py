"""The field images that are read: a random sample, and the others that have a label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from shiftproof.core.progress import Progress
from shiftproof.data.geometry import Geometry
from shiftproof.data.image_set import ImageSet
from shiftproof.data.pixels import Pixels
from shiftproof.field.images.listing import FieldListing, Integers, Marks
from shiftproof.field.labelling import answers
from shiftproof.field.labelling.answers import UNLABELLED, Answers

MOST_SAMPLED = 1000
_MOST_LABELLED = 5000  # beyond the sample. The head's memory grows with their square.


def rows_to_read(marks: Marks, sampled: int) -> Integers:
    first, rest = np.split(marks.order, [sampled])
    return np.concatenate([first, rest[marks.codes[rest] != UNLABELLED][:_MOST_LABELLED]])


@dataclass(frozen=True, eq=False)
class FieldImages:
    """The M `images` are the `rows` of the listing, and then pictures of earlier fields.

    Attributes:
        asked: The rows that were to be read, of which some may be unreadable.
        sampled: How many of those, from the start, are a random sample of the field.
        seen: (M,) bool: those that the model knows, and that therefore measure nothing.
        earlier: The label of each picture of an earlier field.
        worth: What a unit counts for in an interval.
    """

    listing: FieldListing
    marks: Marks
    images: ImageSet
    rows: Integers
    asked: Integers
    sampled: int
    seen: Tensor
    earlier: Sequence[str] = ()
    worth: float = 1.0

    @classmethod
    def read(
        cls,
        listing: FieldListing,
        marks: Marks,
        sampled: int,
        geometry: Geometry,
        progress: Progress,
        skip_bad: bool,
    ) -> "FieldImages":
        asked = rows_to_read(marks, sampled)
        # In the listing's order, so that the decoded images are found again in the cache.
        rows = np.sort(asked)
        source = listing.source.subset(rows, "field")
        with progress.task(f"Reading {source.origin}", len(source)) as advance:
            images = source.read(geometry, (), advance, skip_bad=skip_bad)
        readable = set(images.names)
        rows = rows[[name in readable for name in source.names]]
        return cls(
            listing, marks, images, rows, asked, sampled, torch.zeros(len(rows), dtype=torch.bool)
        )

    def with_earlier(self, pictures: Pixels, labels: Sequence[str]) -> "FieldImages":
        own, count = self.images, len(labels)
        images = replace(
            own,
            images=own.images.joined(pictures),
            names=(*own.names, *["an earlier field"] * count),
            units=torch.cat([own.units, own.units.max() + 1 + torch.arange(count)]),
            unit_names=own.each_unit_name() + ("",) * count,
            groups=None,
        )
        seen = torch.cat([self.seen, torch.zeros(count, dtype=torch.bool)])
        return replace(self, images=images, seen=seen, earlier=labels)

    @cached_property
    def sample(self) -> Tensor:
        """The random sample, with one image of each unit before a second of any."""
        drawn = self._positions[self.marks.order[: self.sampled]]
        drawn = drawn[drawn >= 0]
        return torch.from_numpy(drawn[answers.in_turns(self.images.units.numpy()[drawn])])

    @cached_property
    def order(self) -> Integers:
        """The listing's rows as they should be labelled."""
        fresh = self.sample[self._is_fresh[self.sample]]
        return np.concatenate([self.rows[fresh.numpy()], self.marks.order[self.sampled :]])

    @cached_property
    def answers(self) -> Answers:
        marks, read = self.marks, self._positions[self.order]
        order = torch.from_numpy(read[: np.append(read, -1).argmin()])
        order = order[self._is_fresh[order]]
        rows = self.rows[order.numpy()]
        followed = answers.followed(marks.blind[rows] != UNLABELLED, marks.is_chosen[rows])
        code = {name: index for index, name in enumerate(marks.classes)}
        earlier = [code.get(name, UNLABELLED) for name in self.earlier]
        codes, blind, turns = (
            torch.cat([torch.from_numpy(own[self.rows]), torch.tensor(rest, dtype=torch.int64)])
            for own, rest in (
                (marks.codes, earlier),
                (marks.blind, [UNLABELLED] * len(earlier)),
                (marks.turns, [-1] * len(earlier)),
            )
        )
        left_out = int(((blind >= 0) & ~self._is_fresh).sum())
        return Answers(
            codes, blind, self.images.units, order, followed, turns, left_out, self.worth
        )

    @cached_property
    def _is_fresh(self) -> Tensor:
        return ~torch.isin(self.images.units, self.images.units[self.seen])

    @cached_property
    def _positions(self) -> Integers:
        """Of each of the listing's rows among the images; -1 where it was not read."""
        positions = np.full(len(self.marks.codes), -1)
        positions[self.rows] = np.arange(len(self.rows))
        return positions
