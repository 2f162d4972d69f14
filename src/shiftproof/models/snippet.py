"""Run a model that shiftproof exported to ONNX: python THIS_FILE model.onnx IMAGE...

It needs only numpy, onnxruntime and pillow. It prepares an image file of 8 bits as shiftproof does.
"""

import io
import json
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

    def predict(self, picture: Image.Image) -> tuple[str, float, bool]:
        """The best guess, its probability, and whether the model abstains."""
        images = prepare(picture, self.about["preprocessing"])
        scores, abstain, confidence = self.session.run(None, {"images": images})[:3]
        return self.about["classes"][scores[0].argmax()], float(confidence[0]), bool(abstain[0])


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    model = Model(sys.argv[1])
    for path in sys.argv[2:]:
        with Image.open(path) as opened:
            label, probability, abstains = model.predict(opened)
        print(f"{path}: " + ("I don't know" if abstains else f"{label} ({probability:.0%})"))
