"""The user's data, listed and checked, and the images that are read of it."""

from dataclasses import dataclass, replace
from pathlib import Path

from shiftproof.core.errors import InputError
from shiftproof.core.progress import Progress
from shiftproof.core.text import a_few, counted
from shiftproof.data.depth import with_range
from shiftproof.data.geometry import Geometry
from shiftproof.data.holding_out import require_every_class
from shiftproof.data.image_options import describe_pixels
from shiftproof.data.image_set import ImageSet
from shiftproof.data.pixels import Pixels
from shiftproof.data.source import Source
from shiftproof.data.sources import Data, open_data
from shiftproof.data.splits import choose_images
from shiftproof.field.images.sample import MOST_SAMPLED, FieldImages, FieldListing
from shiftproof.field.options import AutoOptions
from shiftproof.jobs.pools import Pool
from shiftproof.models.hugging_face import zero_shot


@dataclass(frozen=True, eq=False)
class Inputs:
    """The training data and the field, listed but not yet read."""

    source: Source
    listing: FieldListing | None
    options: AutoOptions
    progress: Progress
    pool: Pool | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        return self.listing.classes if self.listing else self.source.classes

    def training_part(self, most: int | None) -> Source:
        source, labels = self.source, self.source.labels
        if most is None or most >= len(source) or labels is None:
            return source
        return source.subset(choose_images(labels, most, "budget"), "budget")

    def read_training(self, canvas: Geometry, most: int | None) -> ImageSet:
        source = self.training_part(most)
        with self.progress.task(f"Reading {source.origin}", len(source)) as advance:
            images = source.read(
                canvas, self.source.classes, advance, skip_bad=self.options.skip_bad
            )
        require_every_class(images, "--skip-bad")
        return images

    def read_field(self, canvas: Geometry, most: int) -> FieldImages | None:
        listing = self.listing
        return listing.read(most, canvas, self.progress, self.options.skip_bad) if listing else None

    def pixels(self, canvas: Geometry, count: int | None) -> list[Pixels]:
        """For planning: `count` training images that are read anyway, or with None, everything."""
        if count is None:
            field = self.read_field(canvas, MOST_SAMPLED)
            return [
                self.read_training(canvas, None).images,
                *([field.images.images] if field else []),
            ]
        assert self.source.labels is not None
        source = self.source.subset(choose_images(self.source.labels, count, "budget"), "timing")
        return [source.read(canvas, skip_bad=self.options.skip_bad).images]


def open_inputs(data: Data, options: AutoOptions, out: Path, progress: Progress) -> Inputs:
    source = open_data(data, reading=options)["train"]
    if len(source.classes) < 2:
        raise InputError(
            f"{source.origin}: has only the class {a_few(source.classes)}. Add another class."
        )
    listing = None
    if options.field is not None:
        listing = FieldListing.open(options, out, source.classes, options.added_classes)
    shown = with_range(options.applied_to(Geometry(3, 1, 1)), source)
    settled = replace(options, pixel_range=shown.pixel_range)
    inputs = Inputs(source.shown_as(shown), listing, settled, progress)
    described = {*inputs.classes, *options.added_classes}
    zero_shot.sentences_about(sorted(described), options.prompt, options.describe)
    lines = [f"Training: {counted(len(source), 'image')}: {source.describe_classes()}"]
    lines += filter(None, [describe_pixels(shown)])
    if listing:
        labels = counted(int((listing.codes >= 0).sum()), "label")
        lines.append(f"Field: {counted(len(listing.paths), 'image')}, with {labels}")
    progress.note("\n".join(lines))
    return inputs
