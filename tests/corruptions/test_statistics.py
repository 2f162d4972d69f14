"""The distributions of what is drawn."""

import numpy as np
import pytest
import torch
from scipy import stats

from shiftproof.corruptions import corrupt
from shiftproof.corruptions.draws import Draws
from shiftproof.corruptions.ice import frost_layer


def corrupt_flat(level, name, severity, side=32, count=64):
    images = torch.full((count, 3, side, side), level, dtype=torch.uint8)
    return corrupt(images, name, severity).double().numpy()


def test_draws_follow_their_distributions():
    draws = Draws(0)
    assert stats.kstest(draws.normal([50_001], 3, 2), stats.norm(3, 2).cdf).pvalue > 0.001
    assert stats.kstest(draws.uniform([50_000], -1, 4), stats.uniform(-1, 5).cdf).pvalue > 0.001
    values, counts = draws.integers([50_000], -3, 3).unique(return_counts=True)
    assert values.tolist() == [-3, -2, -1, 0, 1, 2]
    assert stats.chisquare(counts.numpy()).pvalue > 0.001


@pytest.mark.parametrize(
    ("name", "severity", "side", "std"),
    [
        ("gaussian_noise", 1, 32, 0.04 * 255),
        ("gaussian_noise", 5, 32, 0.1 * 255),
        ("gaussian_noise", 3, 64, 0.12 * 255),
        ("gaussian_noise", 1, 128, 0.08 * 255),
        ("speckle_noise", 5, 32, 0.2 * 120),
        ("speckle_noise", 1, 128, 0.15 * 120),
    ],
)
def test_normal_noise_has_the_published_spread(name, severity, side, std):
    values = corrupt_flat(120, name, severity, side)
    assert values.mean() == pytest.approx(119.5, abs=0.2)  # Truncation takes half a level.
    assert values.std() == pytest.approx(std, rel=0.01)
    for axis in range(4):
        first, second = values.take(0, axis).ravel(), values.take(1, axis).ravel()
        assert abs(np.corrcoef(first, second)[0, 1]) < 0.06


@pytest.mark.parametrize("level", [0, 1, 100, 255])
@pytest.mark.parametrize(("severity", "side", "photons"), [(1, 32, 500), (5, 32, 50), (5, 128, 3)])
def test_shot_noise_is_poisson(level, severity, side, photons):
    values = corrupt_flat(level, "shot_noise", severity, side).astype(int).ravel()
    counts = np.arange(2000)
    chances = stats.poisson.pmf(counts, photons * level / 255)
    expected = np.bincount(np.minimum(counts * 255 // photons, 255), chances)
    observed = np.bincount(values, minlength=256) / len(values)
    assert np.all(np.abs(observed - expected) <= 5 * np.sqrt(expected / len(values)) + 1e-5)


def test_impulse_noise_is_black_or_white_with_even_odds():
    levels, counts = np.unique(corrupt_flat(120, "impulse_noise", 5), return_counts=True)
    assert levels.tolist() == [0, 120, 255]
    assert counts / counts.sum() == pytest.approx([0.035, 0.93, 0.035], abs=0.002)


def test_motion_blur_trails_within_45_degrees_of_the_left():
    dots = torch.zeros(128, 3, 32, 32, dtype=torch.uint8)
    dots[:, :, 16, 16] = 255
    trails = corrupt(dots, "motion_blur", 5)[:, 0].double().numpy()
    down, across = np.einsum("nhw,ahw->an", trails, np.indices((32, 32)) - 16)
    degrees = np.degrees(np.arctan2(down, -across))
    assert -45.1 < degrees.min() < -40
    assert 40 < degrees.max() < 45.1


def test_snow_falls_more_down_than_across():
    values = corrupt_flat(0, "snow", 2)
    assert np.abs(np.diff(values, axis=2)).mean() < 0.8 * np.abs(np.diff(values, axis=3)).mean()


@pytest.mark.parametrize(("side", "correlation"), [(32, 0.37), (64, 0.57), (224, 0.77)])
def test_frost_has_the_statistics_of_the_photographs(side, correlation):
    weights = [0.299, 0.587, 0.114]
    grey = np.einsum("nchw,c->nhw", frost_layer(40, side, side, Draws(0)).numpy(), weights)
    grey -= grey.mean(axis=(1, 2), keepdims=True)
    assert grey.std(axis=(1, 2)).mean() == pytest.approx(22, abs=2)
    for plane in (grey, grey.swapaxes(1, 2)):
        measured = np.mean(plane[:, 1:] * plane[:, :-1]) / grey.var()
        assert measured == pytest.approx(correlation, abs=0.04)


def test_frost_has_the_colour_and_brightness_of_the_photographs():
    layer = frost_layer(2000, 32, 32, Draws(0)).numpy()
    assert layer.mean(axis=(0, 2, 3)) == pytest.approx([144, 165, 177], abs=3)
    assert layer.mean(axis=(1, 2, 3)).std() == pytest.approx(38, abs=2)


def test_frost_keeps_three_quarters_of_the_image_at_severity_5():
    dark, light = corrupt_flat(0, "frost", 5), corrupt_flat(100, "frost", 5)
    assert np.abs(light - dark - 75).max() <= 1
    assert dark.mean() == pytest.approx(0.45 * 162, abs=7)
