"""A report's pictures as data URIs."""

import base64
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from shiftproof.core.pictures import THUMBNAIL, encoded

_LARGEST_PNG_BYTES = 6000
_CRISP_SIDE = 64


@dataclass(frozen=True)
class Picture:
    """`crisp` pictures are so small that the page enlarges them, pixel by pixel."""

    uri: str
    crisp: bool


def embed(folder: Path, relative: str | None, side: int = THUMBNAIL[0]) -> Picture | None:
    """The picture at a path inside `folder`; None if it is elsewhere, missing or unreadable."""
    if not relative:
        return None
    try:
        path = (folder / relative).resolve()
        # Reports are passed on, so one must not carry a file from outside its study.
        if not path.is_relative_to(folder.resolve()) or not path.is_file():
            return None
        with Image.open(path, formats=("PNG", "JPEG")) as file:
            image = file.convert("L" if file.mode == "L" else "RGB")
    # RuntimeError is a loop of links; SyntaxError is Pillow's word for a broken PNG.
    except (OSError, ValueError, RuntimeError, SyntaxError, Image.DecompressionBombError):
        return None
    image.thumbnail((side, side))

    if max(image.size) > max(THUMBNAIL):
        kind, content = "jpeg", encoded(image, "jpeg", quality=75, optimize=True)
    else:
        kind, content = "png", encoded(image)
        if len(content) > _LARGEST_PNG_BYTES:  # A hundred of these would weigh megabytes.
            kind, content = "jpeg", encoded(image, "jpeg", quality=80, subsampling=0, optimize=True)
    uri = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    return Picture(uri, crisp=max(image.size) <= _CRISP_SIDE)
