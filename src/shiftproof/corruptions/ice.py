"""Generated frost, in place of the five photographs that the published corruption crops.

It has the photographs' mean colour, spread of brightness, contrast and graininess.
"""

import math
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from shiftproof.core.seeds import derive_seed
from shiftproof.corruptions.catalogue import constants_column
from shiftproof.corruptions.draws import Draws
from shiftproof.corruptions.filters import colour

MEAN_COLOUR = (144, 165, 177)
STD_BETWEEN_CROPS = 38
STD_WITHIN_CROP = 22
NEIGHBOUR_CORRELATION = {32: 0.37, 64: 0.57, 224: 0.77}
SCALE = {32: 0.2, 64: 0.3, 224: 1.0}
SHEET_SIDE = {32: 256, 64: 384, 224: 672}  # Whole numbers of crops.

# Lengths are in pixels at scale 1.
AREA_PER_CRYSTAL = 600
CRYSTAL_LENGTHS = (15, 80)
BARBS = 10
HAZE_SIGMA = 14


def frost_layer(count: int, height: int, width: int, draws: Draws) -> Tensor:
    """(count, 3, height, width) in 0..255: random crops of a sheet, each with its brightness."""
    sheet = _sheet(constants_column(height, width))
    side = len(sheet)
    tops, lefts = draws.integers((2, count, 1), 0, side).numpy()
    rows, columns = (tops + np.arange(height)) % side, (lefts + np.arange(width)) % side
    crops = torch.from_numpy(sheet.take(side * rows[:, None, :, None] + columns[:, None, None]))
    spread = math.sqrt(3) * STD_BETWEEN_CROPS
    crops += draws.uniform((count, 1, 1, 1), -spread, spread)
    return (crops + colour(*MEAN_COLOUR)).clamp_(0, 255)


@cache
def _sheet(column: int) -> NDArray[np.float32]:
    """A wrapping grey texture of crystals, haze and grain, with mean 0. It never changes."""
    side, scale = SHEET_SIDE[column], SCALE[column]
    draws = Draws(derive_seed(0, "frost sheet", column))
    haze, grain = draws.normal((2, side, side), 0, 1).double().numpy()
    haze = ndimage.gaussian_filter(haze, HAZE_SIGMA * scale, mode="wrap")
    crystals = ndimage.gaussian_filter(_crystals(side, scale, draws), 0.6 + scale / 4, mode="wrap")
    ice = crystals / crystals.std() + 0.6 * haze / haze.std()
    # Grain adds variance but no covariance, so its share sets the neighbours' correlation.
    variance = ice.reshape(side // column, column, -1, column).var(axis=(1, 3)).mean()
    covariance = variance - np.mean(np.diff(ice) ** 2) / 2
    wanted = covariance / NEIGHBOUR_CORRELATION[column]
    ice += math.sqrt(wanted - variance) * grain
    return ((ice - ice.mean()) * STD_WITHIN_CROP / math.sqrt(wanted)).astype(np.float32)


def _crystals(side: int, scale: float, draws: Draws) -> NDArray[np.float64]:
    """Feathers of ice: stems with barbs at 60° that shorten towards the tip.

    Points are complex numbers, so that a product turns them.
    """
    count = round((side / scale) ** 2 / AREA_PER_CRYSTAL)

    def uniform(low: float, high: float, each: int = 1) -> NDArray[np.float64]:
        return draws.uniform((count, each), low, high).double().numpy()

    roots = uniform(0, side) + 1j * uniform(0, side)
    stems = scale * uniform(*CRYSTAL_LENGTHS) * np.exp(1j * uniform(0, 2 * math.pi))
    along = uniform(0, 1, BARBS)
    barbs = 0.4 * (1 - along) * stems * np.exp(1j * math.pi / 3 * (-1) ** np.arange(BARBS))
    starts, lines = np.hstack([roots, roots + along * stems]), np.hstack([stems, barbs])
    steps = np.linspace(0, 1, math.ceil(scale * CRYSTAL_LENGTHS[1]))
    points = starts[..., None] + lines[..., None] * steps
    ink = np.broadcast_to((np.abs(lines) * uniform(0.3, 1) ** 3)[..., None], points.shape)
    rows, columns = np.floor([points.imag, points.real]).astype(int) % side
    sheet = np.bincount((rows * side + columns).ravel(), ink.ravel(), side * side)
    return sheet.astype(np.float64).reshape(side, side)
