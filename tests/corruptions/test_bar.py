import math

import numpy as np
import pytest
import torch
from scipy import ndimage, stats

from shiftproof.corruptions import BAR_NAMES, corrupt
from shiftproof.corruptions.bar import OPERATIONS
from shiftproof.corruptions.draws import Draws


def smooth(count, side):
    noise = torch.rand(count, 3, 4, 4, generator=torch.Generator().manual_seed(0))
    return 255 * torch.nn.functional.interpolate(noise, side, mode="bilinear")


def flat(level, count=64, side=32):
    return torch.full((count, 3, side, side), float(level))


def apply(name, images, t):
    return OPERATIONS[name](images, Draws(0), t)


@pytest.mark.parametrize("name", BAR_NAMES)
def test_any_shape_works_in_parts_and_severity_does_more(name):
    for shape in [(2, 3, 1, 1), (1, 1, 2, 3), (1, 3, 7, 200), (1, 1, 130, 125)]:
        images = torch.randint(256, shape, dtype=torch.uint8)
        assert corrupt(images, name, 5).shape == shape
        assert apply(name, images.expand(-1, 3, -1, -1).float(), 0.9).isfinite().all()
    images = smooth(16, 32).byte()
    mild, harsh = (corrupt(images, name, severity) for severity in (1, 5))
    assert 0 < (mild.float() - images).abs().mean() < (harsh.float() - images).abs().mean()
    assert torch.equal(corrupt(images[5:], name, 5, start=5), harsh[5:])


def test_noises_have_their_stated_size():
    black = apply("blue_noise_sample", flat(9), 0.5).eq(0).float().mean()
    assert black == pytest.approx(stats.norm.cdf(-1), abs=0.01)
    assert apply("brownish_noise", flat(0), 0.5).std(dim=(2, 3)).mean() == pytest.approx(
        32, rel=0.01
    )
    assert apply("single_frequency_greyscale", flat(0), 0.5).std() == pytest.approx(
        98 / 2**0.5, rel=0.02
    )
    assert apply("cocentric_sine_waves", flat(0), 0.5).std() == pytest.approx(
        64 / 12**0.5, rel=0.02
    )
    assert apply("plasma_noise", flat(0), 0.5).std() == pytest.approx(32 / 2**0.5, rel=0.05)
    greyed = apply("checkerboard_cutout", flat(0), 0.6).eq(128).float().mean()
    assert greyed == pytest.approx(0.3, abs=0.02)
    # Perlin noise is 0 on its lattice, where the blend is with mid-grey.
    assert apply("perlin_noise", flat(0, 2, 28), 0.5)[:, :, ::4, ::4].eq(127.5 / 4).all()


def test_the_circular_blur_is_a_mean_of_scipys_rotations():
    images, steps = smooth(1, 32), np.linspace(-1, 1, 21)
    turned = [ndimage.rotate(images[0], 9 * u, (1, 2), reshape=False) for u in steps]
    expected = np.average(turned, axis=0, weights=np.exp(-2 * steps**2))
    error = apply("circular_motion_blur", images, 0.6)[0].numpy() - expected
    assert np.abs(error[:, 5:-5, 5:-5]).mean() < 0.3


def test_each_channel_gets_one_of_scipys_three_zooms():
    plane = smooth(1, 32)[0, 0]
    found = apply("transverse_chromatic_abberation", plane.expand(1, 3, -1, -1), 0.8)[0].numpy()
    for zoom in (1, 1.2, 1.4):
        offset = 15.5 * (1 - 1 / zoom)
        expected = ndimage.affine_transform(plane, [1 / zoom] * 2, offset, prefilter=False)
        assert np.abs(found - expected)[:, 2:-2, 2:-2].max(axis=(1, 2)).min() < 0.01


def test_warps_move_pixels_as_far_as_stated():
    ramp = torch.arange(45.0).expand(64, 3, 45, 45)
    moved = (apply("ripple", ramp, 0.8) - ramp)[:, :, 3:-3, 3:-3]
    assert moved.abs().max() == pytest.approx(0.025 * 0.8 * 45, rel=0.01)
    moved = apply("pinch_and_twirl", ramp, 1.0) - ramp
    assert moved[:, :, ::15, ::15].abs().max() < 1e-3  # Corners lie outside the circles.
    scale, angle = math.sin(math.pi / 2 * 0.4) ** -0.5, math.pi / 2 * 0.6**2
    assert moved[0, 0, 22, 25] == pytest.approx(3 * (scale * math.cos(angle) - 1), abs=1e-3)
