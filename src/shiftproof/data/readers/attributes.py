"""A Dataset's `.classes` and `.groups`, through the wrappers that PyTorch puts around it."""

from collections.abc import Sized
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import ChainDataset, ConcatDataset, Dataset, Subset

from shiftproof.core.errors import InputError
from shiftproof.data.readers.arrays import as_numpy

_WORDS = "zero one two three four five six seven eight nine"
_DIGITS = {f"{digit} - {word}": str(digit) for digit, word in enumerate(_WORDS.split())}


def groups_of(dataset: Dataset[Any]) -> NDArray[Any] | None:
    """`.groups`, one for each item, also from inside what `random_split` and `+` return."""
    if (groups := getattr(dataset, "groups", None)) is not None and not callable(groups):
        return as_numpy(groups)
    if isinstance(dataset, Subset):
        whole = groups_of(dataset.dataset)
        if whole is None or whole.shape[:1] != (len(cast(Sized, dataset.dataset)),):
            return whole  # One of the wrong shape is refused as it is.
        return whole[as_numpy(dataset.indices)]
    if isinstance(dataset, ConcatDataset):
        parts = [part for each in dataset.datasets if (part := groups_of(each)) is not None]
        if 0 < len(parts) < len(dataset.datasets):
            raise InputError(
                "ConcatDataset: only some of its parts have `.groups`. Give them to every part."
            )
        return np.concatenate([part.ravel() for part in parts]) if parts else None
    return None


def classes_of(dataset: Dataset[Any]) -> list[str] | None:
    """`.classes`, also from inside what `random_split` and `+` return."""
    # torchvision's ImageNet and Imagenette hold tuples of synonyms there, and these ids beside.
    classes = getattr(dataset, "wnids", None) or getattr(dataset, "classes", None)
    if isinstance(classes, dict):
        raise InputError(
            f"{type(dataset).__name__}: `.classes` is a dict. Make it a list of the names, in the "
            "order of the labels."
        )
    if isinstance(classes, list | tuple | np.ndarray | Tensor):
        return [
            _plain(name) for name in (classes.tolist() if isinstance(classes, Tensor) else classes)
        ]
    if isinstance(dataset, Subset):
        return classes_of(dataset.dataset)
    if isinstance(dataset, ConcatDataset | ChainDataset):
        named = [names for part in dataset.datasets if (names := classes_of(part))]
        if any(names != named[0] for names in named):
            raise InputError(
                f"{type(dataset).__name__}: its parts have different `.classes`, so one label "
                "could mean two classes. Give every part the same list."
            )
        return named[0] if named else None
    return None


def _plain(name: object) -> str:
    """torchvision's MNIST calls a class "0 - zero", which would match no other set of digits."""
    return _DIGITS.get(str(name), str(name))
