from collections import Counter
from itertools import product

import numpy as np
import pytest
import torch

from shiftproof.core.errors import InputError
from shiftproof.data.augment.crop import shift_and_flip


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def noise(*shape):
    return torch.randint(256, shape, generator=seeded(99), dtype=torch.uint8)


def every_crop(image, shift, flip):
    """The bytes of each result that padding, slicing and flipping can give."""
    _, height, width = image.shape
    padded = np.pad(image.numpy(), [(0, 0), (shift, shift), (shift, shift)], mode="reflect")
    corners = product(range(2 * shift + 1), repeat=2)
    crops = [padded[:, top : top + height, left : left + width] for top, left in corners]
    if flip:
        crops += [crop[..., ::-1] for crop in crops]
    return {crop.tobytes() for crop in crops}


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("size", [(32, 32), (7, 12), (2, 3), (1, 6), (6, 1), (1, 1)])
def test_each_image_is_a_slice_of_its_padded_self(size, channels, flip, layout):
    images = noise(12, channels, *size).contiguous(memory_format=layout)
    result = shift_and_flip(images, seeded(), shift=4, flip=flip)
    assert (result.shape, result.dtype) == (images.shape, torch.uint8)
    assert result.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(images, noise(12, channels, *size))
    for image, crop in zip(images, result, strict=True):
        assert crop.numpy().tobytes() in every_crop(image, 4, flip)


def test_every_shift_and_flip_is_equally_likely():
    image = noise(3, 6, 7)
    result = shift_and_flip(image.expand(10_000, -1, -1, -1), seeded(), shift=2, flip=True)
    counts = Counter(crop.tobytes() for crop in result.numpy())
    assert set(counts) == every_crop(image, 2, flip=True)
    # 50 outcomes: 200 each, with a standard deviation of 14.
    assert all(140 < count < 260 for count in counts.values())


def test_no_shift_and_no_flip_is_a_copy():
    images = noise(4, 3, 5, 6)
    result = shift_and_flip(images, seeded(), shift=0, flip=False)
    assert torch.equal(result, images)
    assert result.data_ptr() != images.data_ptr()


def test_only_the_generator_decides():
    images = noise(16, 3, 8, 8)
    state = torch.get_rng_state()
    first, again, other = (shift_and_flip(images, seeded(s), shift=2, flip=True) for s in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("count", [0, 4])
def test_no_pixel_is_read_back_from_the_device(count):
    # Meta tensors hold no values, so any read fails.
    images = noise(count, 3, 8, 8).to("meta")
    result = shift_and_flip(images, seeded(), shift=2, flip=True)
    assert (result.shape, result.device) == (images.shape, images.device)


def test_negative_shift_is_refused():
    with pytest.raises(InputError, match="shift must be 0 or more"):
        shift_and_flip(noise(1, 3, 8, 8), seeded(), shift=-1, flip=False)
