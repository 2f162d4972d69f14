"""Run a model that shiftproof exported to ONNX: python THIS_FILE model.onnx IMAGE...

It needs only numpy, onnxruntime and pillow. It prepares an image file of 8 bits as shiftproof does.
"""

import io
import json
import os
import sys
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps


def as_viewed(picture: Image.Image) -> Image.Image:
    """Upright, in sRGB, and with transparency on white."""
    profile, picture = picture.info.get("icc_profile"), ImageOps.exif_transpose(picture)
    mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
    alpha = picture.convert(f"{mode}A").getchannel("A") if picture.has_transparency_data else None
    picture = picture if picture.mode == "CMYK" else picture.convert(mode)
    with suppress(OSError, ImageCms.PyCMSError):  # A viewer ignores a damaged profile too.
        source = profile and ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if source and "sRGB" not in ImageCms.getProfileDescription(source):
            srgb = ImageCms.createProfile("sRGB")
            picture = ImageCms.buildTransform(source, srgb, picture.mode, "RGB").apply(picture)
    picture, white = picture.convert(mode), Image.new(mode, picture.size, "white")
    return picture if alpha is None else Image.composite(picture, white, alpha)


def from_array(pixels: NDArray[Any], bgr: bool) -> Image.Image:
    """(H, W), (H, W, C) or (C, H, W), as whole numbers to 255 or floats from 0 to 1."""
    pixels = np.atleast_3d(pixels[0] if pixels.ndim == 4 and len(pixels) == 1 else pixels)
    if pixels.ndim == 3 and pixels.shape[2] not in (1, 3, 4):
        pixels = pixels.transpose(1, 2, 0)
    levels = np.rint(pixels * 255) if pixels.dtype.kind in "fb" else pixels
    is_bytes = pixels.dtype != np.uint16 and 0 <= levels.min() <= levels.max() <= 255
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not is_bytes:
        raise ValueError("Give one image, as uint8 or as floats from 0 to 1, and not normalised.")
    if bgr and pixels.shape[2] > 1:
        levels = levels[..., [2, 1, 0, 3][: pixels.shape[2]]]
    return Image.fromarray((levels[..., 0] if pixels.shape[2] == 1 else levels).astype(np.uint8))


def prepare(picture: Image.Image, how: dict[str, Any]) -> NDArray[np.float32]:
    """A batch of one image. `how` is the export's `preprocessing`."""
    # Pillow opens 16-bit colour as 8 bits, and only its `tile` tells.
    if picture.mode.startswith(("I", "F")) or ";16" in str(getattr(picture, "tile", "")):
        raise ValueError("This image has over 8 bits. Scale it to bytes first, by `pixel_range`.")
    if bands := how.get("bands"):
        every = ImageOps.exif_transpose(picture) if picture.mode == "RGBA" else as_viewed(picture)
        own = (every if every.mode == "RGBA" else every.convert("RGB")).split()
        if max(bands) > len(own):
            raise ValueError(
                f"The model takes band {max(bands)}, and Pillow finds only {len(own)}."
            )
        picture = Image.merge("RGB" if len(bands) == 3 else "L", [own[band - 1] for band in bands])
    picture = (picture if bands else as_viewed(picture)).convert(
        "RGB" if how["channels"] == 3 else "L"
    )
    size, wanted = np.array(picture.size), np.array([how["width"], how["height"]])
    cover = (wanted / how["crop_fraction"]).astype(int)
    if how["pad"]:
        size = np.rint(size * min(wanted / size)).clip(min=1)
    elif how["squash"]:
        size = cover
    elif cover[0] == cover[1]:
        size = cover * size // min(size)
    else:
        size = np.rint(size / min(size / cover))
    # A corner outside the picture pads it with black.
    left, top = -((wanted - size) // 2) if how["pad"] else np.rint((size - wanted) / 2)
    picture = picture.resize(
        size.astype(int).tolist(), Image.Resampling[how["interpolation"].upper()]
    )
    pixels = np.asarray(picture.crop((left, top, left + how["width"], top + how["height"])))
    return np.atleast_3d(pixels).transpose(2, 0, 1)[None].astype(np.float32) / np.float32(255)


class Model:
    def __init__(self, file: str) -> None:
        import onnxruntime

        self.session = onnxruntime.InferenceSession(file)
        self.about = json.loads(self.session.get_modelmeta().custom_metadata_map["shiftproof"])

    def predict(self, image: Any, bgr: bool = False) -> tuple[str, float, bool]:
        """The best guess, its probability, and whether the model abstains.

        `image` is a path, a Pillow image or an RGB array. With `bgr`, the array is OpenCV's.
        """
        if isinstance(image, (str, os.PathLike)):
            with Image.open(image) as opened:
                return self.predict(opened)
        picture = image if isinstance(image, Image.Image) else from_array(np.asarray(image), bgr)
        images = prepare(picture, self.about["preprocessing"])
        scores, abstain, confidence = self.session.run(None, {"images": images})[:3]
        return self.about["classes"][scores[0].argmax()], float(confidence[0]), bool(abstain[0])


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    model = Model(sys.argv[1])
    for path in sys.argv[2:]:
        label, probability, abstains = model.predict(path)
        print(f"{path}: " + ("I don't know" if abstains else f"{label} ({probability:.0%})"))
