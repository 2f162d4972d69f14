"""HEIC, DICOM, and TIFFs and PNGs that hold more than a picture."""

import importlib.util
import struct
import sys
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pillow_heif
import pydicom
import pytest
import tifffile
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset

import shiftproof
from shiftproof import InputError
from shiftproof.data import read_image
from shiftproof.data.decoding import header_shape

RNG = np.random.default_rng(0)
BANDS = RNG.integers(4096, size=(6, 9, 5), dtype=np.uint16)


def seen(path, **options):
    return read_image(path, **options).permute(1, 2, 0).numpy()


def grey(path, **options):
    return seen(path, **options)[0, :, 0].tolist()


def write_heic(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pillow_heif.from_pillow(Image.fromarray(pixels)).save(path, quality=-1, chroma=444, **options)
    return path


def write_dicom(path, values, kind="MONOCHROME2", bits=12, compression=None, **elements):
    data = Dataset()
    data.SOPClassUID, data.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "2.25.1"
    data.set_pixel_data(np.asarray(values), kind, bits, generate_instance_uid=False)
    data.update(elements)
    if compression:
        data.compress(compression, generate_instance_uid=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, enforce_file_format=True)
    return path


def item(**elements):
    data = Dataset()
    data.update(elements)
    return [data]


def test_heic_is_read_upright_and_pillow_is_left_alone(tmp_path):
    pixels = np.zeros((16, 32, 3), np.uint8)
    pixels[:, :16] = 200, 40, 90
    exif = Image.Exif()
    exif[0x0112] = 6
    plain = write_heic(tmp_path / "a.HEIC", pixels)
    turned = write_heic(tmp_path / "b.jpg", pixels, exif=exif.tobytes())
    np.testing.assert_allclose(seen(plain), pixels, atol=2)
    np.testing.assert_allclose(seen(turned), np.rot90(pixels, -1), atol=2)
    assert header_shape(turned) == (3, 32, 16)
    assert "HEIF" not in Image.OPEN


STORED = np.array([[0, 924, 1024, 1064, 1123, 4095]], np.uint16)
CT = {"RescaleSlope": 1, "RescaleIntercept": -1024}
WINDOW = {"WindowCenter": 0, "WindowWidth": 200}
# PS3.3 C.11.2.1.2: 255 · ((x - (centre - 0.5)) / (width - 1) + 0.5), for x = 0 and 40.
WINDOWED = [0, 0, 128, 179, 255, 255]


@pytest.mark.parametrize(
    ("options", "levels"),
    [
        ({}, [0, 58, 64, 66, 70, 255]),
        ({"kind": "MONOCHROME1"}, [255, 197, 191, 189, 185, 0]),
        (CT | WINDOW, WINDOWED),
        (CT | WINDOW | {"kind": "MONOCHROME1"}, [255 - level for level in WINDOWED]),
        (CT | WINDOW | {"compression": uid.RLELossless}, WINDOWED),
        (CT | {"WindowCenter": [0, 500], "WindowWidth": [200, 2000]}, WINDOWED),
        (
            {"RescaleSlope": 2, "RescaleIntercept": -2048, "WindowCenter": 0, "WindowWidth": 400},
            [0, 0, 128, 179, 254, 255],
        ),
        (
            {
                "SharedFunctionalGroupsSequence": item(
                    PixelValueTransformationSequence=item(**CT), FrameVOILUTSequence=item(**WINDOW)
                )
            },
            WINDOWED,
        ),
    ],
)
def test_dicom_gets_its_rescale_window_and_inversion(tmp_path, options, levels):
    assert grey(write_dicom(tmp_path / "IM0001", STORED, **options)) == levels


def test_a_dicom_table_takes_the_place_of_the_window(tmp_path):
    table = item(LUTDescriptor=[3, 10, 8])
    table[0].add_new("LUTData", "US", [5, 200, 90])
    values = np.array([[0, 10, 11, 12, 99]], np.uint16)
    assert grey(write_dicom(tmp_path / "a", values, VOILUTSequence=table)) == [5, 5, 200, 90, 90]


def test_a_given_range_is_in_rescaled_units_and_replaces_the_window(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", STORED, **CT, **WINDOW)
    assert grey(path, pixel_range=(0, 255)) == [0, 0, 0, 40, 99, 255]


def test_signed_colour_and_many_framed_dicom(tmp_path):
    signed = np.array([[-2048, -100, 40, 2047]], np.int16)
    assert grey(write_dicom(tmp_path / "a", signed, **WINDOW)) == [0, 0, 179, 255]
    frames = RNG.integers(256, size=(2, 5, 7, 3), dtype=np.uint8)
    np.testing.assert_array_equal(seen(write_dicom(tmp_path / "b", frames, "RGB", 8)), frames[0])


def test_a_tiff_header_in_the_preamble_does_not_hide_a_dicoms_window(tmp_path):
    file = write_dicom(tmp_path / "a.dcm", STORED, WindowCenter=40, WindowWidth=400, **CT)
    plain, content = seen(file), file.read_bytes()
    start = content.index(STORED.tobytes())
    tags = {256: 6, 257: 1, 258: 16, 259: 1, 262: 1, 273: start, 277: 1, 278: 1, 279: 12}
    entries = b"".join(struct.pack("<HHLL", tag, 4, 1, value) for tag, value in tags.items())
    header = struct.pack("<4sLH", b"II*\0", 8, len(tags)) + entries
    file.write_bytes(header.ljust(128, b"\0") + content[128:])
    assert np.array_equal(Image.open(file), STORED)
    assert np.array_equal(seen(file), plain)


@pytest.mark.parametrize(
    ("syntax", "package"), [(uid.JPEGExtended12Bit, "libjpeg"), (uid.HTJ2KLossless, "openjpeg")]
)
def test_a_dicoms_compression_gets_the_package_that_decodes_it(tmp_path, syntax, package):
    if importlib.util.find_spec("pylibjpeg"):
        pytest.skip("the decoder is installed")
    data = pydicom.dcmread(write_dicom(tmp_path / "a.dcm", STORED))
    encode = imagecodecs.jpeg2k_encode if package == "openjpeg" else imagecodecs.jpeg8_encode
    data.PixelData = pydicom.encaps.encapsulate([encode(STORED, bitspersample=12)])
    data.file_meta.TransferSyntaxUID = syntax
    data.save_as(tmp_path / "a.dcm")
    with pytest.raises(InputError, match=f"no decoder here; pip install .*pylibjpeg-{package}"):
        seen(tmp_path / "a.dcm")


def test_a_dicom_that_holds_no_image_or_is_cut_short_is_named(tmp_path):
    whole = write_dicom(tmp_path / "a.dcm", STORED)
    (tmp_path / "cut.dcm").write_bytes(whole.read_bytes()[:-6])
    with pytest.raises(InputError, match=r"cut\.dcm: is damaged"):
        read_image(tmp_path / "cut.dcm")
    report = pydicom.dcmread(whole)
    del report.Rows, report.PixelData
    report.save_as(tmp_path / "report.dcm")
    with pytest.raises(InputError, match=r"report\.dcm: is a DICOM file without an image"):
        read_image(tmp_path / "report.dcm")


def test_a_folder_may_mix_heic_dicom_and_jpeg(tmp_path):
    for name in "ab":
        pixels = RNG.integers(256, size=(4, 16, 16, 3), dtype=np.uint8)
        write_heic(tmp_path / name / "1.HEIC", pixels[0])
        write_dicom(tmp_path / name / "2.dcm", pixels[1], "RGB", 8)
        write_dicom(tmp_path / name / "IM0003", pixels[2], "RGB", 8)
        Image.fromarray(pixels[3]).save(tmp_path / name / "4.JPG")
    found = shiftproof.check(tmp_path, progress=False)
    assert found["sets"]["train"]["classes"] == {"a": 4, "b": 4}
    assert found["warnings"] == found["sets"]["train"]["unreadable"] == []


@pytest.mark.parametrize(("module", "name"), [("pillow_heif", "pillow-heif"), ("pydicom",) * 2])
def test_a_missing_library_is_named(tmp_path, monkeypatch, module, name):
    write = write_heic if module == "pillow_heif" else write_dicom
    path = write(tmp_path / "a", STORED if write is write_dicom else np.zeros((8, 8, 3), np.uint8))
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"pip install {name}"):
        read_image(path)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (BANDS, {"planarconfig": "contig"}),
        (BANDS, {"planarconfig": "contig", "compression": "lzw", "predictor": True}),
        (BANDS, {"planarconfig": "contig", "byteorder": ">", "bigtiff": True}),
        (BANDS.astype(np.float32), {"planarconfig": "contig", "tile": (16, 16)}),
        (BANDS.transpose(2, 0, 1), {"planarconfig": "separate"}),
        (BANDS.transpose(2, 0, 1), {}),  # A page for each band
        (BANDS, {}),  # A page for each row
    ],
)
def test_bands_are_chosen_in_every_layout(tmp_path, values, options):
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="minisblack", **options)
    levels = seen(tmp_path / "a.tif", bands=(5, 1, 2), pixel_range=(0, 4095))
    np.testing.assert_allclose(levels, BANDS[..., [4, 0, 1]] / 4095 * 255, atol=0.501)


@pytest.mark.parametrize("kind", ["tif", "png"])
def test_deep_colour_keeps_its_lower_bits(tmp_path, kind):
    values = 30_000 + RNG.integers(256, size=(6, 9, 3), dtype=np.uint16)
    (tifffile if kind == "tif" else imagecodecs).imwrite(tmp_path / f"a.{kind}", values)
    levels = seen(tmp_path / f"a.{kind}", pixel_range=(30_000, 30_255))
    np.testing.assert_array_equal(levels, values - 30_000)
    np.testing.assert_array_equal(seen(tmp_path / f"a.{kind}"), values >> 8)


def test_chosen_bands_are_not_whitened(tmp_path):
    pixels = RNG.integers(256, size=(6, 9, 4), dtype=np.uint8)
    for name in ("a.tif", "a.png"):
        Image.fromarray(pixels).save(tmp_path / name)
        np.testing.assert_array_equal(
            seen(tmp_path / name, bands=(4, 1, 2)), pixels[..., [3, 0, 1]]
        )


def test_no_data_is_black_and_a_range_leaves_eight_bits_alone(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.array([[np.nan, -9, 12, 99, np.inf]], np.float32))
    assert grey(tmp_path / "a.tif", pixel_range=(10, 20)) == [0, 0, 51, 255, 255]
    Image.new("L", (1, 1), 12).save(tmp_path / "a.png")
    assert grey(tmp_path / "a.png", pixel_range=(10, 20)) == [12]


@pytest.mark.parametrize("limit", [50, None])
def test_pillows_limit_is_the_callers_again_afterwards(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    Image.new("L", (30, 30)).save(tmp_path / "a.png")
    with ThreadPoolExecutor(4) as pool:
        shapes = {image.shape for image in pool.map(read_image, [tmp_path / "a.png"] * 40)}
    with pytest.raises(InputError):
        read_image(__file__)
    assert (shapes, Image.MAX_IMAGE_PIXELS) == ({(3, 30, 30)}, limit)
