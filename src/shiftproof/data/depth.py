"""One pixel range for a set of deep images, where that of their type would lose them."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftproof.core.errors import InputError
from shiftproof.core.seeds import global_seed
from shiftproof.data.geometry import Geometry
from shiftproof.data.losses import has_measured_alpha
from shiftproof.data.rasters import Range, Raster, is_within
from shiftproof.data.source import Source

_PROBED, _SAMPLED = 8, 200  # images
_VALUES = 5000  # of each image
_TAILS = 0.5, 99.5  # percentiles. Hot and dead pixels lie beyond them.
_FEW_LEVELS = 40  # of 255


def with_range(geometry: Geometry, source: Source) -> Geometry:
    """`geometry` with a pixel range, if it has none and these images need one.

    Raises:
        InputError: If the images have bands that nobody chose from, or lack the chosen ones.
    """
    probed = _rasters(source, _PROBED)
    faults = [fault for raster in probed if (fault := raster.fault_in(geometry.bands))]
    if len(faults) == min(_PROBED, len(source)):
        raise InputError(str(faults[0]))
    whitened = [
        raster for raster in probed if geometry.bands is None and has_measured_alpha(raster)
    ]
    if 2 * len(whitened) > min(_PROBED, len(source)):
        picture = ",".join(map(str, range(1, whitened[0].colours + 1)))
        raise InputError(
            f"{source.origin}: its images' last band is tagged as transparency, but looks like a "
            "measurement such as infrared, and would whiten them. Choose what the model takes: "
            f"--bands {picture} leaves it out, and --bands {whitened[0].colours + 1} takes only it."
        )
    deep = [raster for raster in probed if raster.is_deep]
    if geometry.pixel_range or not deep or any(x.has_own_range for x in deep):
        return geometry
    return replace(geometry, pixel_range=_found(geometry, source))


def _found(geometry: Geometry, source: Source) -> Range | None:
    samples: dict[int, NDArray[Any]] = {}
    spans, overflows = [], []

    def sample(index: int) -> None:
        raster = source.load(index)
        if isinstance(raster, Raster) and raster.is_deep:
            values = raster.values(geometry.bands).ravel()
            overflows.append(not is_within(values, raster.full_range))
            spans.append(raster.full_range[1] - raster.full_range[0])
            some = np.random.default_rng(index).integers(len(values), size=_VALUES)
            samples[index] = values if len(values) <= _VALUES else values[some]

    with global_seed(0):
        source.visit(sample, rows=_spread(source, _SAMPLED))
    values = np.concatenate([np.empty(0), *samples.values()])
    values = values[np.isfinite(values)]
    if not len(values) or (least := values.min()) == (most := values.max()):
        return None
    # The very ends may stand for "no data", a mask or saturation.
    inner = values[(values > least) & (values < most)]
    low, high = np.percentile(inner, _TAILS) if len(inner) else (least, most)
    if low == high:
        low, high = least, most
    if not any(overflows) and 255 * (high - low) >= _FEW_LEVELS * max(spans):
        return None
    # The margin keeps small bright spots apart from the rest, and leaves the field some room.
    low, high = max(least, low - (high - low) / 2), min(most, high + (high - low) / 2)
    digits = 2 - math.floor(math.log10(high - low))
    return round(float(low), digits), round(float(high), digits)


def _rasters(source: Source, count: int) -> list[Raster]:
    found = {}

    def load(index: int) -> None:
        if isinstance(picture := source.load(index), Raster):
            found[index] = picture

    with global_seed(0):
        source.visit(load, rows=_spread(source, count))
    return [found[index] for index in sorted(found)]


def _spread(source: Source, count: int) -> list[int]:
    return np.unique(np.linspace(0, len(source) - 1, count).round().astype(int)).tolist()
