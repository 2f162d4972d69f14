"""The program that an export carries gives the pixels and the answers of `predict`."""

import io
import json
import re
import subprocess
import sys
from dataclasses import asdict

import imagecodecs
import numpy as np
import onnx
import pytest
import toys
from hypothesis import given, settings
from hypothesis import strategies as st
from manual import ROOT
from PIL import Image, ImageCms

import shiftproof
from shiftproof.data.decoding import decode
from shiftproof.data.geometry import FILTERS, Geometry
from shiftproof.models import snippet
from shiftproof.models.snippet import prepare


def noise(*shape):
    return Image.fromarray(np.random.default_rng(0).integers(256, size=shape, dtype="u1"))


def pixels(picture, geometry):
    return (prepare(picture, json.loads(json.dumps(asdict(geometry))))[0] * 255).round()


@given(
    shape=st.tuples(st.sampled_from([1, 3]), st.integers(8, 24), st.integers(8, 24)),
    is_square=st.booleans(),
    kept=st.sampled_from([1, 0.95, 0.875]),
    interpolation=st.sampled_from(sorted(FILTERS)),
    fit=st.sampled_from(["crop", "squash", "pad"]),
    size=st.tuples(st.integers(5, 60), st.integers(5, 60)),
)
@settings(max_examples=150)
def test_it_fits_a_picture_to_any_size(shape, is_square, kept, interpolation, fit, size):
    shape = (*shape[:2], shape[1]) if is_square else shape
    geometry = Geometry(*shape, kept, interpolation, fit == "squash", fit == "pad")
    assert np.array_equal(pixels(noise(*size, 3), geometry), geometry.fit(noise(*size, 3)))


def other_primaries():
    """sRGB's profile with red and blue swapped, under another name."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    return swapped.replace("sRGB".encode("utf-16-be"), "Wide".encode("utf-16-be"))


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return exif


FILES = {
    "turned.jpg": ("RGB", {"exif": turned()}),
    "profile.jpg": ("RGB", {"icc_profile": other_primaries()}),
    "damaged-profile.jpg": ("RGB", {"icc_profile": b"no profile"}),
    "print.jpg": ("CMYK", {}),
    "grey.jpg": ("L", {}),
    "alpha.png": ("RGBA", {"icc_profile": other_primaries(), "exif": turned()}),
    "grey-alpha.png": ("LA", {}),
    "palette.gif": ("P", {"transparency": 0}),
    "turned.tiff": ("RGB", {"exif": turned()}),
    "bits.png": ("1", {}),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(("channels", "bands"), [(3, None), (1, None), (3, (3, 1, 1)), (1, (2,))])
def test_it_reads_a_file_as_we_do(name, channels, bands, tmp_path):
    mode, options = FILES[name]
    picture = noise(20, 30, 4) if "A" in mode else noise(20, 30, 3)
    picture.convert(mode).save(tmp_path / name, **options)
    geometry = Geometry(channels, 12, 12, squash=True, bands=None if mode == "LA" else bands)
    with Image.open(tmp_path / name) as opened:
        assert np.array_equal(pixels(opened, geometry), geometry.fit(decode(tmp_path / name)))


def test_it_refuses_an_image_that_it_would_clip():
    deep = imagecodecs.png_encode(np.full((4, 4, 3), 3000, np.uint16))
    with pytest.raises(ValueError, match="over 8 bits"):
        pixels(Image.open(io.BytesIO(deep)), Geometry(3, 4, 4))
    with pytest.raises(ValueError, match="over 8 bits"):
        pixels(Image.new("I;16", (4, 4), 3000), Geometry(1, 4, 4))


def test_it_takes_an_array_in_each_usual_form_and_refuses_the_others():
    rgb = np.random.default_rng(0).integers(256, size=(6, 7, 3), dtype=np.uint8)
    for form in (rgb, rgb / 255, rgb.transpose(2, 0, 1), rgb[None], rgb.astype(np.int64)):
        assert np.array_equal(snippet.from_array(form, bgr=False), rgb)
    assert np.array_equal(snippet.from_array(rgb[..., ::-1], bgr=True), rgb)
    assert np.array_equal(snippet.from_array(rgb[..., 0], bgr=True), rgb[..., 0])
    for form in (rgb.astype(np.float32), rgb / 128 - 1, np.stack([rgb, rgb])):
        with pytest.raises(ValueError, match="as uint8"):
            snippet.from_array(form, bgr=False)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")
def test_the_written_program_answers_without_pytorch_and_is_never_overwritten(tmp_path):
    photos, program = toys.write_folders(tmp_path / "photos", 90), tmp_path / "run.py"
    model = shiftproof.train(photos, out=tmp_path / "model", **toys.QUICK | {"epochs": 6})
    file = shiftproof.export(model, out=tmp_path / "model.onnx", snippet=program)
    carried = {entry.key: entry.value for entry in onnx.load(file).metadata_props}
    assert carried["snippet"] == program.read_text()
    pattern = re.search(r"text\.match\(/(.*)/\)", (ROOT / "docs/browser.html").read_text("utf-8"))
    in_a_browser = json.loads(f"{{{re.search(pattern[1], file.read_text('latin-1'))[0]}}}")
    assert list(in_a_browser) == ["classes", "input", "preprocessing"]
    assert in_a_browser.items() <= json.loads(carried["shiftproof"]).items()

    answers = shiftproof.predict(model, photos)[::9]
    (tmp_path / "torch.py").write_text("raise ImportError")
    command = [sys.executable, program, file, *(each.path for each in answers)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed.splitlines() == [
        f"{x.path}: " + ("I don't know" if x.abstain else f"{x.label} ({x.confidence:.0%})")
        for x in answers
    ]

    run, opened = snippet.Model(str(file)).predict, Image.open(answers[0].path)
    assert run(answers[0].path) == run(opened) == run(np.asarray(opened)[..., ::-1], bgr=True)

    program.write_text("# mine")
    with pytest.raises(shiftproof.InputError, match="Choose another --snippet"):
        shiftproof.export(model, out=file, snippet=program)
