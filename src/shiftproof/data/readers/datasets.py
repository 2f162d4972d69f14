"""A map-style `torch.utils.data.Dataset` of (image, label) pairs."""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.utils.data import ConcatDataset, Dataset, IterableDataset, Subset

from shiftproof.core.errors import InputError
from shiftproof.core.seeds import global_seed
from shiftproof.data.appearance import as_viewed, viewed_shape
from shiftproof.data.decoding import UnreadableImageError
from shiftproof.data.readers.arrays import ArrayPictures, array_pictures
from shiftproof.data.readers.columns import column, label_column
from shiftproof.data.readers.listing import Listing, NoLabelsError, Shape


@dataclass(frozen=True, eq=False)
class DatasetPictures:
    dataset: Dataset[Any]
    names: tuple[str, ...]
    shapes: list[Shape]
    threaded: bool = False  # The user's code may share a file handle between items.

    def shape(self, index: int) -> Shape:
        return self.shapes[index]

    def load(self, index: int) -> Image.Image:
        name = self.names[index]
        image, _ = _item(self.dataset, index, name)
        if not isinstance(image, Image.Image):
            return _as_array(image, name).load(0)
        try:
            return as_viewed(image)
        except (OSError, ValueError) as error:
            raise UnreadableImageError(f"{name}: cannot be decoded ({error}).") from error


def list_dataset(dataset: Dataset[Any], labelled: bool) -> Listing:
    """Visit every item once: a Dataset tells its labels and sizes in no other reliable way."""
    origin = type(dataset).__name__
    if isinstance(dataset, IterableDataset) or not isinstance(dataset, Sized):
        raise InputError(f"{origin}: must be a map-style Dataset, with __len__ and __getitem__.")
    names = tuple(f"{origin}[{index}]" for index in range(len(dataset)))
    if not names:
        raise InputError(f"{origin}: is empty. Give at least one image.")
    shapes, values = [], []
    with global_seed(0):
        for index, name in enumerate(names):
            image, label = _item(dataset, index, name)
            is_picture = isinstance(image, Image.Image)
            shapes.append(viewed_shape(image) if is_picture else _as_array(image, name).shape(0))
            if labelled and label is None and index == 0:
                raise NoLabelsError(f"{name}: has no label. Return (image, label).")
            if labelled:
                values.append(_label(label, name))
    labels = None
    if labelled:
        if len({(value.shape, value.dtype.kind in "SU") for value in values}) > 1:
            raise InputError(f"{origin}: its labels are of several kinds. Use numbers or text.")
        classes = _class_names(dataset)
        names_array = None if classes is None else np.array(classes)
        labels = label_column(np.stack(values), names_array, len(names), origin)
    found = _groups(dataset)
    groups = None if found is None else column(found, len(names), f"{origin}: `.groups`")
    return Listing(origin, DatasetPictures(dataset, names, shapes), names, labels, groups)


def _item(dataset: Dataset[Any], index: int, name: str) -> tuple[Any, Any]:
    try:
        item = dataset[index]
    except OSError as error:  # Any other error is a bug in the Dataset, and needs its traceback.
        raise UnreadableImageError(f"{name}: cannot be read ({error}); repair it.") from error
    parts = tuple(item) if isinstance(item, tuple | list) else (item,)
    if not parts or not isinstance(parts[0], Image.Image | Tensor | np.ndarray):
        raise InputError(
            f"{name}: holds no image. Return (image, label), where the image is a PIL image, "
            "a tensor or an array."
        )
    return parts[0], parts[1] if len(parts) > 1 else None


def _as_array(image: Tensor | NDArray[Any], name: str) -> ArrayPictures:
    # One dark image cannot tell [0, 255] from [0, 1], so floats are held to the latter.
    return array_pictures(_numpy(image)[None], name, floats_to_255=False)


def _label(label: object, name: str) -> NDArray[Any]:
    if not isinstance(label, int | float | str | bytes | np.generic | np.ndarray | Tensor):
        raise InputError(
            f"{name}: has no label that is a number or text. Return (image, label); only "
            "anomalies need no labels."
        )
    return _numpy(label).squeeze()


def _numpy(value: object) -> NDArray[Any]:
    if isinstance(value, Tensor):
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    return np.asarray(value)


def _groups(dataset: Dataset[Any]) -> NDArray[Any] | None:
    """`.groups`, one for each item, also from inside what `random_split` and `+` return."""
    if (groups := getattr(dataset, "groups", None)) is not None and not callable(groups):
        return _numpy(groups)
    if isinstance(dataset, Subset):
        whole = _groups(dataset.dataset)
        if whole is None or whole.shape[:1] != (len(cast(Sized, dataset.dataset)),):
            return whole  # One of the wrong shape is refused as it is.
        return whole[_numpy(dataset.indices)]
    if isinstance(dataset, ConcatDataset):
        parts = [part for each in dataset.datasets if (part := _groups(each)) is not None]
        if 0 < len(parts) < len(dataset.datasets):
            raise InputError(
                "ConcatDataset: only some of its parts have `.groups`. Give them to every part."
            )
        return np.concatenate([part.ravel() for part in parts]) if parts else None
    return None


def _class_names(dataset: Dataset[Any]) -> list[str] | None:
    """`.classes`, also from inside what `random_split` and `+` return."""
    classes = getattr(dataset, "classes", None)
    if isinstance(classes, dict):
        raise InputError(
            f"{type(dataset).__name__}: `.classes` is a dict. Make it a list of the names, in the "
            "order of the labels."
        )
    if isinstance(classes, list | tuple | np.ndarray | Tensor):
        return [str(name) for name in _numpy(classes).tolist()]
    if isinstance(dataset, Subset):
        return _class_names(dataset.dataset)
    if isinstance(dataset, ConcatDataset):
        named = [names for part in dataset.datasets if (names := _class_names(part))]
        if any(names != named[0] for names in named):
            raise InputError(
                "ConcatDataset: its parts have different `.classes`, so one label could mean two "
                "classes. Give every part the same list."
            )
        return named[0] if named else None
    return None
