import numpy as np
import pytest
from PIL import Image
from timm.data import create_transform

from shiftproof.core.errors import InputError
from shiftproof.data.geometry import Geometry


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)


@pytest.mark.parametrize("size", [(32, 32), (24, 40), (224, 224)])
@pytest.mark.parametrize(
    ("fraction", "interpolation"), [(0.875, "bilinear"), (0.95, "bicubic"), (1.0, "lanczos")]
)
@pytest.mark.parametrize("mode", ["center", "squash"])
def test_pixels_equal_timms_evaluation_transform(size, fraction, interpolation, mode):
    reference = create_transform(
        (3, *size), crop_pct=fraction, crop_mode=mode, interpolation=interpolation, normalize=False
    )
    geometry = Geometry(3, *size, fraction, interpolation, squash=mode == "squash")
    for shape in [size, *np.random.default_rng(0).integers(20, 150, (6, 2))]:
        picture = Image.fromarray(noise(*shape))
        np.testing.assert_array_equal(geometry.fit(picture), reference(picture).numpy())


def test_an_image_of_the_right_size_is_untouched():
    pixels = noise(5, 9)
    fitted = Geometry(3, 5, 9).fit(Image.fromarray(pixels))
    np.testing.assert_array_equal(fitted, pixels.transpose(2, 0, 1))


def test_grey_is_luma_and_colour_repeats_grey():
    primaries = Image.fromarray(255 * np.eye(3, dtype=np.uint8)[None])
    assert Geometry(1, 1, 3).fit(primaries).tolist() == [[[76, 150, 29]]]  # .299, .587, .114
    assert Geometry(3, 1, 1).fit(Image.new("L", (1, 1), 7)).tolist() == [[[7]], [[7]], [[7]]]


def test_a_long_strip_gives_its_centre():
    strip = np.zeros((2, 100_000), np.uint8)
    strip[:, 49_990:50_010] = 200
    assert (Geometry(1, 224, 224).fit(Image.fromarray(strip)) == 200).all()


@pytest.mark.parametrize("values", [(2, 8, 8), (3, 0, 8), (3, 8, 8, 1.5), (3, 8, 8, 1, "cubic")])
def test_impossible_geometry_is_refused(values):
    with pytest.raises(InputError):
        Geometry(*values)
