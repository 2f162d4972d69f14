"""The small pictures that a study keeps for its report."""

import io
from pathlib import Path

from torch import Tensor
from torchvision.transforms.v2.functional import to_pil_image

from shiftproof.core import files

_LONGEST_SIDE = 128


def save_picture(path: Path, image: Tensor) -> None:
    """Write a uint8 image (C, H, W) as PNG, unless it is there already."""
    if not path.exists():
        picture, content = to_pil_image(image), io.BytesIO()
        picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        picture.save(content, "PNG")
        files.write_bytes(path, content.getvalue())
