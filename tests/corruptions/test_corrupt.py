"""What `corrupt` promises for every corruption."""

import numpy as np
import pytest
import torch
from PIL import Image

from shiftproof.core.errors import InputError
from shiftproof.corruptions import NAMES, corrupt
from shiftproof.corruptions.apply import DETERMINISTIC, RANDOM
from shiftproof.corruptions.catalogue import FAMILIES, HELD_OUT, MAIN, constants_column


def random_images(*shape):
    return torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def test_catalogue_lists_each_corruption_once():
    assert (len(MAIN), len(HELD_OUT), len(set(NAMES))) == (15, 4, 19)
    assert sorted(sum(FAMILIES.values(), ())) == sorted(NAMES) == sorted([*RANDOM, *DETERMINISTIC])


@pytest.mark.parametrize(
    ("side", "column"), [(1, 32), (45, 32), (46, 64), (119, 64), (120, 224), (4000, 224)]
)
def test_column_changes_at_the_geometric_means(side, column):
    assert constants_column(side, 5000) == constants_column(5000, side) == column


@pytest.mark.parametrize("name", NAMES)
def test_every_shape_works_and_the_input_is_untouched(name):
    shapes = [(2, 3, 1, 1), (1, 1, 2, 3), (2, 3, 7, 300), (1, 1, 130, 1), (0, 3, 32, 32)]
    cases = [(shape, severity) for shape in shapes for severity in (2, 5)]
    cases += [((1, 3, side, side), severity) for side in (64, 121) for severity in (1, 3, 4)]
    for shape, severity in [*cases, ((1, 3, 500, 500), 3)]:
        images = random_images(*shape)
        result = corrupt(images, name, severity)
        assert (result.shape, result.dtype) == (shape, torch.uint8)
        assert torch.equal(images, random_images(*shape))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shape", [(70, 3, 9, 11), (5, 1, 150, 131)])
def test_parts_give_the_same_pixels_as_the_whole(name, shape):
    images = random_images(*shape)
    cuts = [(0, 1), (1, 4), (4, len(images))]
    parts = [corrupt(images[first:last], name, 3, 7, start=first) for first, last in cuts]
    assert torch.equal(torch.cat(parts), corrupt(images, name, 3, 7))


@pytest.mark.parametrize("name", NAMES)
def test_only_random_corruptions_vary_with_seed_and_position(name):
    copies = random_images(1, 3, 32, 32).expand(70, -1, -1, -1)
    results = torch.cat([corrupt(copies, name, 3, seed) for seed in (0, 1)])
    distinct = len({image.numpy().tobytes() for image in results})
    if name == "motion_blur":  # Close angles share their taps.
        assert distinct > 15
    else:
        assert distinct == (140 if name in RANDOM else 1)


@pytest.mark.parametrize("name", NAMES)
def test_global_state_is_neither_read_nor_changed(name):
    images = random_images(2, 3, 12, 12)
    torch_state, numpy_state = torch.get_rng_state(), np.random.get_state()
    expected = corrupt(images, name, 3)
    assert torch.equal(torch.get_rng_state(), torch_state)
    np.testing.assert_equal(np.random.get_state(), numpy_state)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"), torch.inference_mode(), torch.device("meta"):
            result = corrupt(images.contiguous(memory_format=torch.channels_last), name, 3)
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(result, expected)


@pytest.mark.parametrize("name", ["gaussian_noise", "frost", "saturate"])
def test_grey_goes_through_rgb_and_back(name):
    grey = random_images(1, 1, 28, 28)
    rgb = corrupt(grey.expand(-1, 3, -1, -1), name, 5)[0].permute(1, 2, 0).numpy()
    expected = np.asarray(Image.fromarray(rgb).convert("L")).astype(int)
    difference = np.abs(corrupt(grey, name, 5)[0, 0].numpy() - expected)
    assert difference.max() <= 1
    assert difference.mean() < 0.01


@pytest.mark.parametrize(
    "name", [*FAMILIES["Blur"], "elastic_transform", "contrast", "pixelate", "brightness"]
)
def test_white_stays_white(name):
    for side in (32, 128):
        white = torch.full((1, 3, side, side), 255, dtype=torch.uint8)
        for severity in (1, 3, 5):
            assert torch.equal(corrupt(white, name, severity), white)


def test_numpy_integers_are_accepted():
    images = random_images(2, 3, 8, 8)
    result = corrupt(images, "fog", np.int64(2), np.int64(3), start=np.int64(4))
    assert torch.equal(result, corrupt(images, "fog", 2, 3, start=4))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "gausian_noise"}, "did you mean 'gaussian_noise'"),
        ({"name": None}, "unknown corruption None"),
        ({"severity": 0}, "severity"),
        ({"severity": 6}, "severity"),
        ({"severity": 2.0}, "severity"),
        ({"severity": True}, "severity"),
        ({"seed": None}, "seed"),
        ({"start": -1}, "start"),
        ({"images": torch.zeros(1, 3, 8, 8)}, "uint8"),
        ({"images": np.zeros((1, 3, 8, 8), np.uint8)}, "from_numpy"),
        ({"images": random_images(3, 8, 8)}, r"\(3, 8, 8\)"),
        ({"images": random_images(1, 8, 8, 3)}, "1 or 3 channels"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    arguments = {"images": random_images(1, 3, 8, 8), "name": "fog", "severity": 1}
    with pytest.raises(InputError, match=message):
        corrupt(**arguments | change)
