"""Which corruptions there are, and which column of constants an image gets."""

import math
from collections.abc import Mapping, Sequence

from shiftproof.corruptions.constants import BAR_LARGE, BAR_SMALL

FAMILIES: Mapping[str, tuple[str, ...]] = {
    "Noise": ("gaussian_noise", "shot_noise", "impulse_noise", "speckle_noise"),
    "Blur": ("defocus_blur", "glass_blur", "motion_blur", "zoom_blur", "gaussian_blur"),
    "Weather": ("snow", "frost", "fog", "brightness", "spatter"),
    "Digital": ("contrast", "elastic_transform", "pixelate", "jpeg_compression", "saturate"),
}
HELD_OUT: tuple[str, ...] = ("speckle_noise", "gaussian_blur", "spatter", "saturate")
MAIN = tuple(name for names in FAMILIES.values() for name in names if name not in HELD_OUT)
NAMES = MAIN + HELD_OUT
SEVERITIES = (1, 2, 3, 4, 5)
QUICK_SEVERITIES = (1, 3, 5)
BAR_NAMES = tuple({**BAR_SMALL, **BAR_LARGE})
COLUMNS = (32, 64, 224)


def constants_column(height: int, width: int) -> int:
    """32, 64 or 224: whichever is nearest to the shorter side on a log scale."""
    return min(COLUMNS, key=lambda column: abs(math.log(min(height, width) / column)))


def bar_levels(height: int, width: int) -> Mapping[str, Sequence[float]]:
    """The ten C-bar corruptions that were published for images of about this size."""
    return BAR_LARGE if constants_column(height, width) == COLUMNS[-1] else BAR_SMALL
