"""What `predict` writes beside its table: sorted copies, and pictures with their heat maps."""

import hashlib
import os
from pathlib import Path

from PIL import Image

from shiftproof.core import files
from shiftproof.core.errors import InputError
from shiftproof.core.pictures import encoded
from shiftproof.core.text import portable_name
from shiftproof.data.inputs import Item
from shiftproof.evaluation.prediction import Prediction

ABSTAINED = "_abstained"
LONGEST_SIDE = 1024  # px, of a picture with its heat map


def copy_sorted(folder: Path, item: Item, answer: Prediction) -> None:
    """An abstention goes under its best guess in a folder of its own."""
    if item.file is None:
        raise InputError(
            f"--sort-into copies image files, and {item.path or 'an image in memory'} is none. "
            "Save the images as files, or drop --sort-into."
        )
    try:
        content = item.file.read_bytes()
    except OSError:
        return  # Its row says why it cannot be read.
    guess = portable_name(answer.label) if answer.label else ""
    _add(folder / (ABSTAINED if answer.abstain else "") / guess, item.file, content)


def write_heatmap(folder: Path, item: Item, number: int, picture: Image.Image) -> None:
    """An image with no file of its own is named by its `number` in the input."""
    name = item.file.with_suffix(".jpg") if item.file else Path(f"{number}.jpg")
    _add(folder, name, encoded(picture, "jpeg", quality=90))


def _add(folder: Path, like: Path, content: bytes) -> None:
    """Under the name of `like` if that is free. A second run adds nothing that is there already."""
    digest = hashlib.sha256(content).hexdigest()
    for stem in (like.stem, f"{like.parent.name}-{like.stem}", f"{like.stem}-{digest[:12]}"):
        path = folder / portable_name(stem, like.suffix)
        if not os.path.lexists(path):
            files.write_bytes(path, content, durable=False)
            return
        if path.is_file() and path.read_bytes() == content:
            return
    raise InputError(f"{path}: already holds other work. Move it, or choose another folder.")
