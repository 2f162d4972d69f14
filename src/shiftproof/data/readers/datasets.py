"""A `torch.utils.data.Dataset` of (image, label) pairs, or of dicts with those keys."""

from collections.abc import Callable, Iterator, Mapping, Sized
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
from shiftproof.data import storage
from shiftproof.data.appearance import as_viewed, viewed_shape
from shiftproof.data.decoding import UnreadableImageError
from shiftproof.data.limits import check_images
from shiftproof.data.readers.arrays import ArrayPictures, array_pictures
from shiftproof.data.readers.columns import column, label_column
from shiftproof.data.readers.listing import Listing, NoLabelsError, Shape

_KEYS = (("image", "img"), ("label", "target"))
_KeepLabel = Callable[[object, str], None]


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
        return _picture(_item(self.dataset, index, name)[0], name)


@dataclass(frozen=True, eq=False)
class _SpooledPictures:
    """The pixels of a stream, which may not come twice, end to end in a mapped file."""

    content: NDArray[np.uint8]
    starts: list[int]
    shapes: list[Shape]
    threaded: bool = True

    def shape(self, index: int) -> Shape:
        return self.shapes[index]

    def load(self, index: int) -> Image.Image:
        channels, height, width = self.shapes[index]
        pixels = self.content[self.starts[index] :][: channels * height * width]
        return Image.frombytes("L" if channels == 1 else "RGB", (width, height), pixels.tobytes())


def list_dataset(dataset: Dataset[Any], labelled: bool) -> Listing:
    """Visit every item once: a Dataset tells its labels and sizes in no other reliable way."""
    origin = type(dataset).__name__
    values: list[NDArray[Any]] = []

    def keep_label(label: object, name: str) -> None:
        if labelled and label is None and not values:
            raise NoLabelsError(f"{name}: has no label. Return (image, label).")
        if labelled:
            values.append(_label(label, name))

    visit = _spool if isinstance(dataset, IterableDataset) else _look_through
    with global_seed(0):
        pictures = visit(dataset, origin, keep_label)
    names = _names(origin, len(pictures.shapes))
    labels = None
    if labelled:
        if len({(value.shape, value.dtype.kind in "SU") for value in values}) > 1:
            raise InputError(f"{origin}: its labels are of several kinds. Use numbers or text.")
        classes = _class_names(dataset)
        names_array = None if classes is None else np.array(classes)
        labels = label_column(np.stack(values), names_array, len(names), origin)
    found = _groups(dataset)
    groups = None if found is None else column(found, len(names), f"{origin}: `.groups`")
    return Listing(origin, pictures, names, labels, groups)


def _look_through(dataset: Dataset[Any], origin: str, keep_label: _KeepLabel) -> DatasetPictures:
    if not isinstance(dataset, Sized):
        raise InputError(f"{origin}: has no length. Add __len__, or make it an IterableDataset.")
    names, shapes = _names(origin, len(dataset)), []
    for index, name in enumerate(names):
        image, label = _item(dataset, index, name)
        is_picture = isinstance(image, Image.Image)
        shapes.append(viewed_shape(image) if is_picture else _as_array(image, name).shape(0))
        keep_label(label, name)
    return DatasetPictures(dataset, names, shapes)


def _spool(dataset: Any, origin: str, keep_label: _KeepLabel) -> _SpooledPictures:
    starts: list[int] = []
    shapes: list[Shape] = []
    with storage.scratch_file() as file:
        for index, item in enumerate(_streamed(dataset, origin)):
            check_images(index + 1, origin)
            name = f"{origin}[{index}]"
            image, label = _image_and_label(item, name)
            keep_label(label, name)
            picture = _picture(image, name)
            starts.append(file.tell())
            shapes.append((len(picture.getbands()), picture.height, picture.width))
            file.write(picture.tobytes())
        return _SpooledPictures(
            storage.mapped(file) if starts else np.empty(0, "u1"), starts, shapes
        )


def _streamed(dataset: IterableDataset[Any], origin: str) -> Iterator[Any]:
    try:
        yield from dataset
    except OSError as error:
        raise InputError(f"{origin}: cannot be read to its end ({error}); repair it.") from error


def _names(origin: str, count: int) -> tuple[str, ...]:
    if not count:
        raise InputError(f"{origin}: is empty. Give at least one image.")
    check_images(count, origin)
    return tuple(f"{origin}[{index}]" for index in range(count))


def _picture(image: Image.Image | Tensor | NDArray[Any], name: str) -> Image.Image:
    if not isinstance(image, Image.Image):
        return _as_array(image, name).load(0)
    try:
        return as_viewed(image)
    except (OSError, ValueError) as error:
        raise UnreadableImageError(f"{name}: cannot be decoded ({error}).") from error


def _item(dataset: Dataset[Any], index: int, name: str) -> tuple[Any, Any]:
    try:
        item = dataset[index]
    except OSError as error:  # Any other error is a bug in the Dataset, and needs its traceback.
        raise UnreadableImageError(f"{name}: cannot be read ({error}); repair it.") from error
    return _image_and_label(item, name)


def _image_and_label(item: Any, name: str) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        item = [next((item[key] for key in keys if key in item), None) for keys in _KEYS]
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
