"""Look at the data, and train nothing."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from shiftproof.api.arguments import Arguments, taking
from shiftproof.core.errors import InputError, collected_warnings, warn
from shiftproof.core.progress import Progress
from shiftproof.core.set_names import SHIFT, TEST
from shiftproof.core.text import counted
from shiftproof.data.alignment import SIDE
from shiftproof.data.depth import with_range
from shiftproof.data.geometry import Geometry
from shiftproof.data.image_options import ImageOptions, describe_pixels
from shiftproof.data.imbalance import describe_imbalance
from shiftproof.data.mirroring import describe_mirrored, mirrored_classes
from shiftproof.data.reading import Reading
from shiftproof.data.source import Source
from shiftproof.data.sources import Data, open_data, open_evaluation_set
from shiftproof.data.splits import make_splits
from shiftproof.data.survey import survey
from shiftproof.study.options import SetOptions
from shiftproof.study.storage.folder import FORMAT

_SAMPLED = 200


@dataclass(frozen=True, kw_only=True)
class _Arguments(Arguments, Reading, ImageOptions):
    data: Data = field(kw_only=False)
    test: Data | None = None
    shift: Mapping[str, Data] = field(default_factory=dict)
    near_copies: bool = True


@taking(_Arguments)
def check(given: _Arguments) -> dict[str, Any]:
    """Decode every image, and report classes, sizes, unreadable files, copies and leaks.

    Returns:
        What `shiftproof check --json` prints. Training would refuse data that has `errors`.

    Raises:
        InputError: If the data cannot even be listed.
    """
    options, reading = SetOptions(test=given.test, shift=given.shift), given.group(Reading)
    pixels = given.group(ImageOptions)
    with collected_warnings() as warnings:
        sources = open_data(given.data, reading=reading)
        if options.test is not None:
            sources[TEST] = open_evaluation_set(options.test, reading=reading)
        for name, own in options.shift.items():
            sources[SHIFT + name] = open_evaluation_set(own, reading=reading, labelled=None)
        geometry, errors = _thumbnails(sources["train"], pixels)
        total = sum(map(len, sources.values()))
        with Progress(given.progress).task("Reading", total) as advance:
            found, train = survey(sources, geometry, advance, near_copies=given.near_copies)
        for title, own in found["sets"].items():
            if imbalance := describe_imbalance(own["classes"], f"images of {title!r}"):
                warn(imbalance)
    mirrored = mirrored_classes(train) if len(train) else []
    notes = [describe_pixels(geometry)]
    if mirrored:
        notes.append(f"{describe_mirrored(mirrored)} Training will not mirror its images.")
    found |= {
        "mirrored_classes": list(map(list, mirrored)),
        "pixel_range": geometry.pixel_range and list(geometry.pixel_range),
        "notes": [note for note in notes if note],
    }
    classes = sources["train"].classes
    if len(classes) < 2:
        errors.append("The training data has only one class. A classifier needs at least two.")
    for source in sources.values():
        try:
            source.check_classes(classes)
        except InputError as error:
            errors.append(str(error))
    if unreadable := sum(len(own["unreadable"]) for own in found["sets"].values()):
        errors.append(f"{counted(unreadable, 'image')} cannot be read. Repair, or use --skip-bad.")
    if not errors:
        validation = train if "validation" in sources else None
        try:
            make_splits(
                train, validation=validation, test=None, hold_out_test=False, limit=None, quiet=True
            )
        except InputError as error:
            errors.append(str(error))
    return {"format": FORMAT, **found, "warnings": warnings, "errors": errors}


def _thumbnails(train: Source, pixels: ImageOptions) -> tuple[Geometry, list[str]]:
    """Square, as most models are, so that `check` tells what --fit crop cuts. And any error."""
    geometry = Geometry(3, SIDE, SIDE, squash=True)
    with suppress(InputError):  # The survey names each file and its fault.
        channels, *sides = train.part(_SAMPLED).typical_shape()
        side = min(max(sides), SIDE)
        geometry = Geometry(len(pixels.given_bands or ()) or channels, side, side, squash=True)
    geometry = pixels.applied_to(geometry)
    try:
        return with_range(geometry, train), []
    except InputError as error:
        return geometry, [str(error)]
