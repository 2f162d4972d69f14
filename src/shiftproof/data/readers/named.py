"""Public data sets by name: through torchvision, or as they are published."""

import hashlib
import io
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftproof.core.errors import InputError
from shiftproof.data.readers.arrays import array_pictures
from shiftproof.data.readers.columns import label_column
from shiftproof.data.readers.idx import find_idx_files, read_idx
from shiftproof.data.readers.listing import Home, Listing, Parts
from shiftproof.data.readers.published import PUBLISHED
from shiftproof.data.storage import default_root

TORCHVISION_CLASSES = {
    "cifar10": "CIFAR10",
    "cifar100": "CIFAR100",
    "mnist": "MNIST",
    "fashion-mnist": "FashionMNIST",
    "stl10": "STL10",
}
NAMES = (*TORCHVISION_CLASSES, *PUBLISHED)
# These two are published under the same file names. Their first labels tell them apart.
_FIRST_LABELS = {
    "mnist": ([5, 0, 4, 1, 9, 2, 1, 3], [7, 2, 1, 0, 4, 1, 4, 9]),
    "fashion-mnist": ([9, 0, 0, 3, 0, 2, 7, 2], [9, 2, 1, 1, 6, 1, 4, 6]),
}


def known_name(text: str) -> str | None:
    """Our spelling of a name such as "CIFAR-10" or "fashion_mnist", or None."""
    plain = text.lower().replace("-", "").replace("_", "")
    return next((name for name in NAMES if name.replace("-", "") == plain), None)


def named_parts(name: str, root: Path | None, labelled: bool) -> Parts:
    folder = default_root() if root is None else Path(root).expanduser()
    if name in PUBLISHED:
        parts = PUBLISHED[name].parts(name, folder, labelled)
    else:
        parts = {own: partial(_list, name, own, folder, labelled) for own in ("train", "test")}
    return {split: partial(_as_published, part) for split, part in parts.items()}


def _as_published(part: Callable[[], Listing]) -> Listing:
    return replace(part(), is_published=True)


def _list(name: str, split: str, root: Path, labelled: bool) -> Listing:
    from torchvision import datasets  # Takes seconds to import, and only this reader needs it.

    kind = getattr(datasets, TORCHVISION_CLASSES[name])
    train = split == "train"
    if name in _FIRST_LABELS and (files := find_idx_files(root, train=train)):
        (pixels, targets), classes = map(read_idx, files), kind.classes
        _refuse_look_alike(name, targets, root)
    else:
        is_stl = name == "stl10"  # Its class has other names for the same things.
        part = {"split": split} if is_stl else {"train": train}
        dataset = _load_or_download(partial(kind, str(root), **part), name, root)
        pixels, classes = np.asarray(dataset.data), dataset.classes
        targets = np.asarray(dataset.labels if is_stl else dataset.targets)
    if name == "mnist":
        classes = range(10)  # torchvision's "0 - zero" would match no other set of digits.
    origin = f"{name}/{split}"
    pictures = array_pictures(pixels, origin, floats_to_255=False)
    labels = label_column(targets, np.array(classes), len(pixels), origin, from_zero=True)
    # Which files torchvision read is its own affair, so the pixels are their own version.
    home = Home(root, origin, version=hashlib.blake2b(pixels.ravel("K").data).digest())
    names = tuple(f"{origin}[{i}]" for i in range(len(pixels)))
    return Listing(origin, pictures, names, labels if labelled else None, home=home)


def _load_or_download(load: Callable[..., Any], name: str, root: Path) -> Any:
    try:
        # Standard output is for results. The download's progress bar goes to standard error.
        with redirect_stdout(io.StringIO()):
            with suppress(RuntimeError):  # How torchvision says that the files are absent.
                return load(download=False)
            return load(download=True)
    except Exception as error:  # The network, the archive and the disk each have their own.
        cause = " ".join(str(error).split())
        raise InputError(
            f"{name}: has no whole copy in {root}, and could not be downloaded ({cause}). "
            "Point --data-root at a folder that holds torchvision's copy of it."
        ) from error


def _refuse_look_alike(name: str, targets: NDArray[np.uint8], root: Path) -> None:
    for other, beginnings in _FIRST_LABELS.items():
        if other != name and targets[:8].tolist() in beginnings:
            raise InputError(
                f"{root}: holds {other}, not {name}. Change the name, or change --data-root."
            )
