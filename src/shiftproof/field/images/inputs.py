"""The user's data, listed and checked, and the images that are read of it."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from shiftproof.core.errors import InputError, did_you_mean, warn
from shiftproof.core.progress import Progress
from shiftproof.core.text import a_few, counted
from shiftproof.data.class_names import match_key
from shiftproof.data.depth import with_range
from shiftproof.data.geometry import Geometry
from shiftproof.data.holding_out import require_every_class
from shiftproof.data.image_options import describe_pixels
from shiftproof.data.image_set import ImageSet
from shiftproof.data.leaks import under_two_labels
from shiftproof.data.pixels import Pixels
from shiftproof.data.source import Source
from shiftproof.data.sources import Data, open_data
from shiftproof.data.splits import choose_images
from shiftproof.field.folder import FieldFolder
from shiftproof.field.images.listing import FieldListing
from shiftproof.field.labelling import renaming
from shiftproof.field.options import AutoOptions
from shiftproof.jobs.pools import Pool
from shiftproof.models.hugging_face import zero_shot

_FOR_THE_SHAPE = 200
_NORMAL = (
    *("good", "ok", "okay", "normal", "nominal", "pass", "passed", "intact", "undamaged"),
    *("defect free", "no defect", "no defects", "non defective", "not defective", "flawless"),
)


@dataclass(frozen=True, eq=False)
class Inputs:
    """The training data and the field, listed but not yet read. One of the two may be missing.

    `as_given` are the training images' classes before any was renamed in the app.
    """

    source: Source | None
    listing: FieldListing | None
    options: AutoOptions
    progress: Progress
    as_given: tuple[str, ...] = ()
    pool: Pool | None = None

    def renamed(self, names: renaming.Names) -> "Inputs":
        source = self.source and self.source.renamed(names)
        return replace(self, source=source, options=self.options.renamed(names))

    @property
    def training_classes(self) -> tuple[str, ...]:
        return self.source.classes if self.source else self.options.class_names

    @property
    def normal(self) -> int | None:
        """The training class that has no defect."""
        classes = self.as_given
        if self.options.normal is not None:
            return None if self.options.normal == "none" else classes.index(self.options.normal)
        words = [match_key(name.replace("_", " ").replace("-", " ")) for name in classes]
        return next((at for at, x in enumerate(words) if x in _NORMAL or len(words) == 1), None)

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of a typical image in the set that has the larger ones."""
        shapes = [self.source.part(_FOR_THE_SHAPE).typical_shape()] if self.source else []
        if self.listing:
            some = np.sort(self.listing.marks().order[:_FOR_THE_SHAPE])
            shapes.append(self.listing.source.subset(some, "shape").typical_shape())
        return max(shapes, key=lambda shape: max(shape[1:]))

    def read_training(self, canvas: Geometry, most: int | None) -> ImageSet:
        if (source := self.source) is None:
            nothing, pixels = torch.arange(0), torch.empty(0, *canvas.shape, dtype=torch.uint8)
            return ImageSet(
                Pixels.of(pixels), nothing, self.training_classes, (), nothing, None, ()
            )
        if most is not None and most < len(source) and source.labels is not None:
            source = source.subset(choose_images(source.labels, most, "budget"), "budget")
        with self.progress.task(f"Reading {source.origin}", len(source)) as advance:
            images = source.read(
                canvas, self.training_classes, advance, skip_bad=self.options.skip_bad
            )
        require_every_class(images, "--skip-bad")
        if (doubled := under_two_labels(images)).any():
            warn(
                f"Left out {counted(int(doubled.sum()), 'training image')} whose copies have other "
                f"labels: {a_few(images.subset(doubled).names)}. Remove the wrong ones."
            )
            require_every_class(images := images.subset(~doubled), "Leaving out those images")
        return images

    def some_pixels(self, canvas: Geometry, count: int) -> Pixels:
        """To time the machine on. They are read anyway."""
        if self.source and self.source.labels is not None:
            source = self.source.subset(
                choose_images(self.source.labels, count, "budget"), "timing"
            )
        else:
            assert self.listing
            source = self.listing.source.subset(self.listing.marks().order[:count], "timing")
        return source.read(canvas, skip_bad=self.options.skip_bad).images


def open_inputs(
    data: Data | None, options: AutoOptions, folder: FieldFolder, progress: Progress
) -> Inputs:
    if (data is None) == (options.classes is None):
        raise InputError("Give either labelled images as DATA, or the classes' names as --classes.")
    source = None if data is None else open_data(data, reading=options)["train"]
    as_given = source.classes if source else ()
    both = {*(as_given or options.class_names)}  # Data that has both names has two classes.
    names = {old: new for old, new in folder.names.items() if not {old, new} <= both}
    source, options = source and source.renamed(names), options.renamed(names)
    classes = source.classes if source else options.class_names
    if options.field is None and (source is None or len(classes) < 2):
        found = f"{source.origin}: has only the class" if source else "--classes: no images show"
        raise InputError(f"{found} {a_few(classes)}. Add --field DATA, or images of more classes.")
    listing = None
    if options.field is not None:
        change = renaming.change_since(folder.landmarks, source)
        listing = FieldListing.open(
            options, folder.path, classes, options.added_classes, change, names
        )
    first = source or (listing and listing.source)
    assert first
    shown = with_range(options.applied_to(Geometry(3, 1, 1, squash=True)), first)
    offered = listing.offered if listing else classes
    zero_shot.sentences_about(sorted(offered), options.prompt, options.describe)
    options.check_names(offered)
    if options.normal not in (None, "none", *as_given):
        raise InputError(
            f"--normal {options.normal}: no training class has that name"
            f"{did_you_mean(str(options.normal), as_given)}. Give one of {a_few(as_given)}."
        )
    lines = (
        [f"Training: {counted(len(source), 'image')}: {source.describe_classes()}"]
        if source
        else []
    )
    lines += filter(None, [describe_pixels(shown)])
    if listing:
        listing.source = listing.source.shown_as(shown)
        labels = counted(int((listing.marks().codes >= 0).sum()), "label")
        lines.append(f"Field: {counted(len(listing), 'image')}, with {labels}")
    progress.note("\n".join(lines))
    settled = replace(options, pixel_range=shown.pixel_range)
    return Inputs(source and source.shown_as(shown), listing, settled, progress, as_given)
