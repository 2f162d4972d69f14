"""The steps of spatter's water, against values worked by hand and by brute force."""

import numpy as np
import pytest
import torch

from shiftproof.corruptions import corrupt
from shiftproof.corruptions.water import canny, edge_distance, equalise, water_layer


@pytest.mark.parametrize(("jump", "columns"), [(37, []), (38, [3])])
def test_canny_marks_the_first_pixel_of_a_strong_step(jump, columns):
    plane = torch.zeros(1, 1, 6, 8)
    plane[..., 4:] = jump  # Sobel gives 4 × jump on both sides: 148 or 152.
    expected = torch.zeros_like(plane, dtype=torch.bool)
    expected[..., columns] = True
    assert torch.equal(canny(plane), expected)
    assert torch.equal(canny(plane.mT), expected.mT)


def test_canny_follows_a_weak_edge_only_from_a_strong_one_in_the_same_image():
    planes = torch.zeros(2, 1, 30, 8)
    planes[0, 0, :, 4:] = torch.arange(45, 15, -1)[:, None]
    planes[1, 0, :, 4:] = 20
    fading, weak = canny(planes)[:, 0]
    assert fading.any(dim=1).all()
    assert not weak.any()


def test_canny_finds_both_diagonals():
    offsets = torch.arange(12)[:, None] - torch.arange(12)
    plane = (100 + 100.0 * offsets.sign())[None, None]
    edges = canny(plane)
    assert torch.equal(edges[0, 0, 2:-2, 2:-2], (offsets == 0)[2:-2, 2:-2])
    assert torch.equal(canny(plane.flip(3))[..., 2:-2, 2:-2], edges.flip(3)[..., 2:-2, 2:-2])


@pytest.mark.parametrize("seed", range(3))
def test_edge_distance_is_within_two_percent_of_euclidean(seed):
    edges = np.random.default_rng(seed).random((2, 1, 40, 55)) < 0.002
    edges[:, 0, 0, seed] = True
    pixels = np.indices((40, 55)).transpose(1, 2, 0)[:, :, None]
    for plane, distance in zip(edges, edge_distance(torch.from_numpy(edges)), strict=True):
        exact = np.linalg.norm(pixels - np.argwhere(plane[0]), axis=3).min(axis=2)
        np.testing.assert_allclose(distance[0], np.minimum(exact, 20), rtol=0.02)


def test_equalise_matches_hand_computation():
    # Of the five values above the darkest, 2, 3 and 5 are at most 4, 9 and 20.
    planes = torch.tensor([[3.0, 4, 4, 9, 20, 20], [7] * 6]).view(2, 1, 1, 6)
    assert equalise(planes).flatten(1).tolist() == [[0, 102, 102, 153, 255, 255], [7] * 6]


def test_a_dry_image_gets_no_water():
    assert water_layer(torch.zeros(1, 1, 8, 8)).eq(0).all()


def test_the_brightest_drop_has_the_water_colour_at_its_opacity():
    drops = corrupt(torch.zeros(8, 3, 32, 32, dtype=torch.uint8), "spatter", 2)
    assert drops.amax(dim=(2, 3)).tolist() == [[87, 119, 119]] * 8
    assert 0.02 < (drops > 0).float().mean() < 0.2
