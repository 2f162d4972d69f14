"""The C-bar corruptions (Mintun, Kirillov and Xie 2021), chosen to be unlike the common ones.

Each maps float32 (N, 3, H, W) on the scale 0..255, draws and a strength t to the same.
"""

from collections.abc import Callable, Mapping

from torch import Tensor

from shiftproof.corruptions.bar import marks, patterns, warps
from shiftproof.corruptions.draws import Draws

__all__: list[str] = []

# The misspelt names are those of the published files.
OPERATIONS: Mapping[str, Callable[[Tensor, Draws, float], Tensor]] = {
    "blue_noise_sample": patterns.blue_noise_sample,
    "brownish_noise": patterns.brownish_noise,
    "checkerboard_cutout": marks.checkerboard_cutout,
    "sparkles": marks.sparkles,
    "inverse_sparkles": marks.inverse_sparkles,
    "circular_motion_blur": warps.circular_motion_blur,
    "lines": marks.lines,
    "pinch_and_twirl": warps.pinch_and_twirl,
    "ripple": warps.ripple,
    "transverse_chromatic_abberation": warps.chromatic_aberration,
    "caustic_refraction": warps.caustic_refraction,
    "cocentric_sine_waves": patterns.concentric_sine_waves,
    "perlin_noise": patterns.perlin_noise,
    "plasma_noise": patterns.plasma_noise,
    "single_frequency_greyscale": patterns.single_frequency_greyscale,
}
