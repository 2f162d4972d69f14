"""Each corruption against a slow form written with SciPy, colorsys, Pillow or plain loops.

The references take one float64 (H, W, 3) image on the scale 0..1.
"""

import colorsys
import io
import itertools
import math

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from shiftproof.corruptions import corrupt
from shiftproof.corruptions.apply import RANDOM
from shiftproof.corruptions.catalogue import constants_column
from shiftproof.corruptions.constants import CONSTANTS
from shiftproof.corruptions.draws import Draws
from shiftproof.corruptions.filters import ROUNDING_SLACK, quantise


def picture(height, width):
    """Smooth colour with noise, and patches of black, grey and white."""
    rng = np.random.default_rng(0)
    smooth = ndimage.gaussian_filter(rng.normal(size=(height, width, 3)), (3, 3, 0))
    pixels = np.clip(128 + 60 * smooth / smooth.std() + rng.normal(0, 20, smooth.shape), 0, 255)
    pixels[:2, :3], pixels[2:4, :3], pixels[4:6, :3] = 0, 100, 255
    return pixels.astype(np.uint8)


def to_levels(x, slack=1e-9):
    return np.floor(np.clip(x, 0, 1) * 255 + slack)


def as_batch(pixels):
    return torch.from_numpy(pixels).permute(2, 0, 1)[None].contiguous()


def gaussian_blur(x, sigma):
    return ndimage.gaussian_filter(x, sigma, mode="nearest", axes=(0, 1))


def defocus_blur(x, radius, sigma):
    grid = np.arange(-max(8, radius), max(8, radius) + 1)
    disc = (np.add.outer(grid**2, grid**2) <= radius**2).astype(float)
    reach = 2 if radius > 8 else 1
    kernel = ndimage.gaussian_filter(disc / disc.sum(), sigma, mode="mirror", radius=reach)
    return ndimage.correlate(x, kernel[..., None], mode="mirror")


def zoom(plane, factor):
    def centre(a, height, width):
        return a[(a.shape[0] - height) // 2 :, (a.shape[1] - width) // 2 :][:height, :width]

    crop = centre(plane, *(math.ceil(side / factor) for side in plane.shape))
    return centre(ndimage.zoom(crop, factor, order=1, mode="nearest"), *plane.shape)


def zoom_blur(x, count, step):
    zooms = [np.dstack([zoom(x[..., c], 1 + i * step) for c in range(3)]) for i in range(count)]
    return np.mean([x, *zooms], axis=0)


def in_hsv(x, change):
    pixels = [colorsys.hsv_to_rgb(*change(*colorsys.rgb_to_hsv(*p))) for p in x.reshape(-1, 3)]
    return np.reshape(pixels, x.shape)


def brightness(x, shift):
    return in_hsv(x, lambda h, s, v: (h, s, min(v + shift, 1)))


def saturate(x, factor, shift):
    return in_hsv(x, lambda h, s, v: (h, min(s * factor + shift, 1), v))


def contrast(x, factor):
    return x * factor + x.mean(axis=(0, 1)) * (1 - factor)


def pixelate(x, fraction):
    image = Image.fromarray(to_levels(x).astype(np.uint8))
    small = image.resize([int(side * fraction) for side in image.size], Image.Resampling.BOX)
    return np.asarray(small.resize(image.size, Image.Resampling.BOX)) / 255


def jpeg_compression(x, quality):
    file = io.BytesIO()
    Image.fromarray(to_levels(x).astype(np.uint8)).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file)) / 255


def glass_blur(x, drawn, sigma, reach, passes):
    height, width, _ = x.shape
    x = to_levels(gaussian_blur(x, sigma), ROUNDING_SLACK) / 255
    for _ in range(passes):
        offsets = next(drawn)[:, 0]
        assert set(offsets.ravel()) == set(range(-reach, reach))
        for row in range(height - reach, reach, -1):
            for column in range(width - reach, reach, -1):
                down, across = offsets[:, row - reach - 1, column - reach - 1]
                x[row, column] = x[row + down, column + across]
    return gaussian_blur(x, sigma)


def motion_blur(x, drawn, radius, sigma):
    angle = math.radians(next(drawn).item())
    weights = [math.exp(-(i**2) / (2 * sigma**2)) for i in range(2 * radius + 1)]
    total = 0
    for i, weight in enumerate(weights):
        rows = np.arange(x.shape[0]) + math.ceil(i * math.sin(angle) - 0.5)
        columns = np.arange(x.shape[1]) + math.ceil(i * math.cos(angle) - 0.5)
        total += weight * x.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    return np.round(255 * total / sum(weights)) / 255


def snow(x, drawn, mean, std, size, threshold, radius, sigma, kept):
    flakes = zoom(next(drawn)[0, 0], size)
    flakes[flakes < threshold] = 0
    streaks = motion_blur(to_levels(flakes) / 255, drawn, radius, sigma)[..., None]
    whitened = np.maximum(x, 1.5 * (x @ [0.299, 0.587, 0.114])[..., None] + 0.5)
    return kept * x + (1 - kept) * whitened + streaks + np.rot90(streaks, 2)


def fog(x, drawn, density, decay):
    side = {32: 32, 64: 64, 224: 256}[constants_column(*x.shape[:2])]
    plane = np.zeros((side, side))
    for level, noise in enumerate(drawn):
        assert np.abs(noise).max() <= decay ** (-2 * level)
        assert level < 2 or np.abs(noise).max() > 0.8 * decay ** (-2 * level)
        h = side >> (level + 1)
        square, diamond = [(-h, -h), (-h, h), (h, -h), (h, h)], [(-h, 0), (h, 0), (0, -h), (0, h)]
        for kind, (top, left, around) in enumerate(
            [(h, h, square), (0, h, diamond), (h, 0, diamond)]
        ):
            for i, j in itertools.product(range(2**level), repeat=2):
                row, column = top + 2 * h * i, left + 2 * h * j
                total = sum(plane[(row + a) % side, (column + b) % side] for a, b in around)
                plane[row, column] = total / 4 + noise[kind, 0, i, j]
    plane = np.tile((plane - plane.min()) / np.ptp(plane), (3, 3))[: x.shape[0], : x.shape[1]]
    return (x + density * plane[..., None]) * x.max() / (x.max() + density)


def elastic_transform(x, drawn, strength, sigma, jitter):
    height, width, _ = x.shape
    unit = {32: 32, 64: 64, 224: 244}[constants_column(height, width)]

    def sample(image, columns, rows, mode):
        planes = np.moveaxis(image, 2, 0)
        return np.dstack(
            [ndimage.map_coordinates(p, [rows, columns], order=1, mode=mode) for p in planes]
        )

    signs = [(1, 1), (1, -1), (-1, -1)]
    old = np.array(
        [(width // 2 + a * (width // 3), height // 2 + b * (height // 3)) for a, b in signs]
    )
    moves = next(drawn)[0]
    assert 0.3 < np.abs(moves).max() / (jitter * unit) <= 1
    forward = np.linalg.solve(np.c_[old, np.ones(3)], np.c_[old + moves, np.ones(3)])
    rows, columns = np.indices((height, width))
    source = np.dstack([columns, rows, np.ones_like(rows)]) @ np.linalg.inv(forward)
    x = sample(x, source[..., 0], source[..., 1], "mirror")
    if strength == 0:
        return x
    noise = next(drawn)[0]
    assert np.abs(noise).max() == pytest.approx(strength * unit, rel=0.02)
    across, down = ndimage.gaussian_filter(noise, sigma * unit, truncate=3, axes=(1, 2))
    return sample(x, columns + across, rows + down, "reflect")


def spatter(x, drawn, mean, std, sigma, threshold, strength, is_mud):
    """Mud only: water has its own tests."""
    wet = gaussian_blur(next(drawn)[0, 0], sigma) > threshold
    cover = gaussian_blur(wet.astype(float), strength)[..., None]
    cover[cover < 0.8] = 0
    return (1 - cover) * x + cover * np.array([63, 42, 20]) / 255


class RecordedDraws:
    """Keeps what a corruption drew, so that the reference can use the same numbers."""

    def __init__(self):
        self.draws, self.drawn = Draws(0), []

    def __getattr__(self, kind):
        def draw(*arguments):
            values = getattr(self.draws, kind)(*arguments)
            self.drawn.append(values.numpy().astype(int if kind == "integers" else float))
            return values

        return draw


def assert_same_levels(batch, reference, share):
    """Float error may tip at most `share` of the values over to the next level."""
    levels = batch[0].permute(1, 2, 0).numpy()
    lowest, highest = to_levels(reference), to_levels(reference, 2 * ROUNDING_SLACK)
    difference = np.abs(levels - np.clip(levels, lowest, highest))
    assert difference.max() <= min(1, math.ceil(share))
    assert difference.mean() <= share


CASES = [(32, 32, severity) for severity in range(1, 6)]
CASES += [(7, 70, 5), (64, 50, 4), (120, 135, 1), (121, 120, 5)]


@pytest.mark.parametrize(("height", "width", "severity"), CASES)
@pytest.mark.parametrize(
    "reference",
    [
        gaussian_blur,
        defocus_blur,
        zoom_blur,
        brightness,
        saturate,
        contrast,
        pixelate,
        jpeg_compression,
    ],
)
def test_deterministic_corruption(reference, height, width, severity):
    name, pixels = reference.__name__, picture(height, width)
    constants = CONSTANTS[name][constants_column(height, width)][severity - 1]
    result = corrupt(as_batch(pixels), name, severity)
    assert_same_levels(result, reference(pixels / 255, *constants), share=0)


@pytest.mark.parametrize(
    ("reference", "height", "width", "severity"),
    [(f, *case) for f in (glass_blur, motion_blur, snow, fog, elastic_transform) for case in CASES]
    + [(spatter, *case) for case in CASES if case[2] >= 4],
)
def test_random_corruption_given_its_draws(reference, height, width, severity):
    name, pixels = reference.__name__, picture(height, width)
    constants = CONSTANTS[name][constants_column(height, width)][severity - 1]
    draws = RecordedDraws()
    result = quantise(RANDOM[name](as_batch(pixels).float(), draws, *constants))
    assert_same_levels(result, reference(pixels / 255, iter(draws.drawn), *constants), share=0.01)


def test_jpeg_takes_a_side_beyond_the_limit_of_the_format():
    grey = torch.full((1, 3, 1, 66_000), 128, dtype=torch.uint8)
    assert torch.equal(corrupt(grey, "jpeg_compression", 1), grey)
