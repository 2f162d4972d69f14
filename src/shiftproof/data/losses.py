"""What an image loses on its way to a model's pixels, and the warnings of it."""

import enum
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shiftproof.core.errors import warn
from shiftproof.core.text import a_few, counted
from shiftproof.data.geometry import Geometry
from shiftproof.data.image_options import typed
from shiftproof.data.rasters import Picture, Raster, UnreadableImageError, rendered

_MUCH = 0.4  # A square keeps more than the rest of a 3:2 photo, and less of a 16:9 one.
_SOME = 0.05  # A few odd images are in every set.
_SAMPLED_SIDE = 64
_EXAMPLES = 2


class Loss(enum.IntFlag):
    NONE = 0
    ENDS = 1
    CONTRAST = 2
    CLIPPED = 4
    BANDS = 8
    WHITENED = 16


def fitted(picture: Picture, geometry: Geometry, name: str = "") -> tuple[NDArray[np.uint8], Loss]:
    """`geometry.fit(picture)`, and what that loses."""
    image = rendered(picture, geometry.pixel_range, geometry.bands, name)
    return geometry.resized(image), lost(picture, image, geometry)


def lost(picture: Picture, image: Image.Image, geometry: Geometry) -> Loss:
    """`image` is the rendered `picture`."""
    found = Loss.ENDS if geometry.share_cut(*image.size) > _MUCH else Loss.NONE
    if not isinstance(picture, Raster):
        return found
    if geometry.bands is None and picture.shape[0] > picture.colours + picture.has_alpha:
        found |= Loss.BANDS
    if geometry.bands is None and has_measured_alpha(picture):
        found |= Loss.WHITENED
    if not picture.is_deep:
        return found
    if geometry.pixel_range:
        values, (low, high) = _sample(picture.values(geometry.bands)), geometry.pixel_range
        # The lowest and highest values may be a mask, or a background.
        is_lost = (values < low) & (values > values.min()) | (values > high) & (
            values < values.max()
        )
        if is_lost.mean() > 0.5:
            return found | Loss.CLIPPED
    if _sample(np.asarray(image)).std(axis=(0, 1)).max() >= 1:
        return found
    with suppress(UnreadableImageError):
        if not np.ptp(_sample(picture.values(geometry.bands)).astype(float), axis=(0, 1)).any():
            return found  # It was blank to begin with.
    return found | Loss.CONTRAST


def has_measured_alpha(raster: Raster) -> bool:
    """Real transparency is mostly all or nothing, and a measured band seldom is."""
    with suppress(UnreadableImageError):  # Pillow shows some files that nothing else reads.
        opacity = _sample(raster.opacity()) if raster.has_alpha else np.zeros(1)
        return bool(np.mean((opacity > 0) & (opacity < 250)) > 0.5)
    return False


def is_much_cut(geometry: Geometry, shapes: Sequence[Sequence[int]]) -> bool:
    """Whether a set of images of these (channels, height, width) would be warned of."""
    cut = sum(geometry.share_cut(width, height) > _MUCH for _, height, width in shapes)
    return cut > _SOME * len(shapes)


@dataclass
class Tally:
    """What a stream of images has lost so far."""

    images: int = 0
    counts: Counter[Loss] = field(default_factory=Counter)
    examples: defaultdict[Loss, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, name: str | None, losses: Loss) -> None:
        self.images += 1
        for loss in losses:
            self.counts[loss] += 1
            if name and len(self.examples[loss]) < _EXAMPLES:
                self.examples[loss].append(name)

    def warn(self, origin: str, geometry: Geometry) -> None:
        for loss, least, cause, remedy in _explanations(geometry):
            if self.counts[loss] > least * self.images:
                examples = f", such as {a_few(self.examples[loss])}" if self.examples[loss] else ""
                warn(
                    f"{origin}: {cause} {self.counts[loss]:,} of {counted(self.images, 'image')}"
                    f"{examples}. When a model is made, {remedy}"
                )


def warn_of_losses(
    origin: str, names: Sequence[str], losses: NDArray[np.uint8], geometry: Geometry
) -> None:
    tally = Tally(images=int((losses == 0).sum()))
    for row in np.flatnonzero(losses).tolist():
        tally.add(names[row], Loss(int(losses[row])))
    tally.warn(origin, geometry)


def _explanations(geometry: Geometry) -> list[tuple[Loss, float, str, str]]:
    """Each loss, the share of images above which it is named, its cause and its remedy."""
    span = f"the range {typed(geometry.pixel_range)}" if geometry.pixel_range else "8 bits"
    shape = "a square" if geometry.height == geometry.width else "the model's proportions"
    whole = "--fit pad or --fit squash keeps the whole image."
    rescale = "--pixel-range LOW,HIGH says what is black and white."
    choose = "--bands chooses what the model takes, as in --bands 1,2,3 or --bands 4,1,2."
    alpha = "the last band is tagged as transparency, though it may be data such as infrared"
    return [
        (Loss.ENDS, _SOME, f"cropping to {shape} cuts over {_MUCH:.0%} off", whole),
        (Loss.CONTRAST, 0.5, f"{span} left almost no contrast in", rescale),
        (Loss.CLIPPED, _SOME, f"{span} leaves out most values of", rescale),
        (Loss.BANDS, 0, "further bands or pages are left out of", choose),
        (Loss.WHITENED, _SOME, f"{alpha}, and whitens", choose),
    ]


def _sample(values: NDArray[Any]) -> NDArray[Any]:
    down, across = (max(1, side // _SAMPLED_SIDE) | 1 for side in values.shape[:2])
    return values[::down, ::across]
