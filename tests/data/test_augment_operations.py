import math

import pytest
import torch
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as TF

from shiftproof.data.augment import operations
from shiftproof.data.augment.operations import Operation, apply_operations

SIZES = [(32, 32), (17, 40), (3, 3), (2, 5), (1, 1)]
AMOUNTS = torch.linspace(-0.99, 0.99, 21)


def affine(image, mode, translate=(0, 0), slopes=(0, 0)):
    shear = [math.degrees(math.atan(slope)) for slope in slopes]
    return TF.affine(image, 0, list(translate), 1, shear, mode, center=[0, 0])


# Operation: magnitudes to try, and torchvision's result for one image.
GEOMETRY = {
    Operation.SHEAR_X: (AMOUNTS, lambda x, m, mode: affine(x, mode, slopes=(m, 0))),
    Operation.SHEAR_Y: (AMOUNTS, lambda x, m, mode: affine(x, mode, slopes=(0, m))),
    Operation.TRANSLATE_X: (33 * AMOUNTS, lambda x, m, mode: affine(x, mode, (int(m), 0))),
    Operation.TRANSLATE_Y: (33 * AMOUNTS, lambda x, m, mode: affine(x, mode, (0, int(m)))),
    Operation.ROTATE: (torch.linspace(-135, 135, 31), TF.rotate),
}
BLENDS = {
    Operation.COLOUR: (AMOUNTS, lambda x, m: TF.adjust_saturation(x, 1 + m)),
    Operation.CONTRAST: (AMOUNTS, lambda x, m: TF.adjust_contrast(x, 1 + m)),
    Operation.SHARPNESS: (AMOUNTS, lambda x, m: TF.adjust_sharpness(x, 1 + m)),
}
EXACT = {
    Operation.BRIGHTNESS: (AMOUNTS, lambda x, m: TF.adjust_brightness(x, 1 + m)),
    Operation.POSTERIZE: (torch.linspace(8, 0, 22), lambda x, m: TF.posterize(x, round(m))),
    Operation.SOLARIZE: (torch.linspace(1, 0, 31), lambda x, m: TF.solarize(x, 255 * m)),
    Operation.AUTOCONTRAST: (torch.zeros(6), lambda x, m: TF.autocontrast(x)),
    Operation.EQUALIZE: (torch.zeros(6), lambda x, m: TF.equalize(x)),
    Operation.IDENTITY: (torch.zeros(6), lambda x, m: x),
}
EVERY = GEOMETRY | BLENDS | EXACT


def pictures(count, channels, size):
    """Noise, with one flat image and one of low contrast."""
    generator = torch.Generator().manual_seed(0)
    images = torch.randint(256, (count, channels, *size), generator=generator, dtype=torch.uint8)
    images[1] = 77
    images[2] = images[2] // 4 + 60
    return images


def both_results(operation, channels, size, interpolation="nearest", magnitudes=None):
    usual, reference = EVERY[operation]
    magnitudes = usual if magnitudes is None else magnitudes
    images = pictures(len(magnitudes), channels, size)
    ours = apply_operations(
        images, torch.full((len(images),), operation), magnitudes, interpolation
    )
    mode = [InterpolationMode(interpolation)] if operation in GEOMETRY else []
    theirs = [reference(x, m, *mode) for x, m in zip(images, magnitudes.tolist(), strict=True)]
    assert (ours.shape, ours.dtype) == (images.shape, torch.uint8)
    return ours.int(), torch.stack(theirs).int()


def one_of_each(repeats):
    """Shuffled operations, and magnitudes that suit them."""
    generator = torch.Generator().manual_seed(1)
    chosen = torch.randperm(repeats * len(Operation), generator=generator) % len(Operation)
    options = [EVERY[operation][0] for operation in chosen.tolist()]
    return chosen, torch.stack([values[i % len(values)] for i, values in enumerate(options)])


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("channels", [1, 3])
class TestAgainstTorchvision:
    @pytest.mark.parametrize("operation", [*EXACT, Operation.TRANSLATE_X, Operation.TRANSLATE_Y])
    def test_exactly(self, operation, channels, size):
        assert torch.equal(*both_results(operation, channels, size))

    @pytest.mark.parametrize("operation", [*BLENDS, *GEOMETRY])
    def test_within_one_level(self, operation, channels, size):
        # The sums run in another order, which can tip a value over to the next level.
        ours, theirs = both_results(operation, channels, size, "bilinear")
        assert (ours - theirs).abs().max() <= 1
        assert (ours != theirs).sum() <= 3 + 0.1 * ours.numel()

    @pytest.mark.parametrize("operation", [Operation.SHEAR_X, Operation.SHEAR_Y, Operation.ROTATE])
    def test_nearest_neighbours(self, operation, channels, size):
        # A point halfway between two pixels may go to either, as on the diagonals at 45 degrees.
        # A slightly smaller or larger magnitude then moves it, so those points are left out.
        magnitudes = EVERY[operation][0]
        ours, theirs = both_results(operation, channels, size)
        _, below = both_results(operation, channels, size, magnitudes=magnitudes * (1 - 1e-4))
        _, above = both_results(operation, channels, size, magnitudes=magnitudes * (1 + 1e-4))
        settled = (below == theirs) & (above == theirs)
        assert settled.float().mean() > 0.9
        assert torch.equal(ours[settled], theirs[settled])


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("piece", [1, 1000, operations.CPU_PIECE])
def test_a_mixed_batch_equals_its_images_one_by_one(layout, piece, monkeypatch):
    monkeypatch.setattr(operations, "CPU_PIECE", piece)
    chosen, magnitudes = one_of_each(4)
    images = pictures(len(chosen), 3, (9, 12)).contiguous(memory_format=layout)
    together = apply_operations(images, chosen, magnitudes, "bilinear")
    singles = zip(images.split(1), chosen.split(1), magnitudes.split(1), strict=True)
    assert torch.equal(together, torch.cat([apply_operations(*one, "bilinear") for one in singles]))
    assert torch.equal(images, pictures(len(chosen), 3, (9, 12)))


def test_autocast_changes_nothing():
    chosen, magnitudes = one_of_each(2)
    images = pictures(len(chosen), 3, (32, 32))
    with torch.autocast("cpu", torch.bfloat16):
        inside = apply_operations(images, chosen, magnitudes, "bilinear")
    assert torch.equal(inside, apply_operations(images, chosen, magnitudes, "bilinear"))
