"""A `torch.utils.data.Dataset` of (image, label) pairs, or of dicts with those keys."""

from collections.abc import Callable, Iterator, Mapping, Sized
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset

from shiftproof.core.errors import InputError
from shiftproof.core.seeds import global_seed
from shiftproof.data import storage
from shiftproof.data.decoding import UnreadableImageError, decode_opened
from shiftproof.data.limits import check_images
from shiftproof.data.rasters import Picture, Raster, is_within, outside, rendered
from shiftproof.data.readers.arrays import ArrayPictures, as_numpy, one_array, picture_of, shape_of
from shiftproof.data.readers.attributes import classes_of, groups_of
from shiftproof.data.readers.columns import column, label_column
from shiftproof.data.readers.listing import Faults, Listing, NoLabelsError, Shape

_KEYS = (("image", "img"), ("label", "target"))
_Load = Callable[[int], Picture]


@dataclass(eq=False)
class _Notes:
    """What one pass over the items found. An unreadable item has no shape and no label."""

    labelled: bool
    shapes: dict[int, Shape] = field(default_factory=dict)
    labels: dict[int, NDArray[Any]] = field(default_factory=dict)
    faults: Faults = field(default_factory=dict)

    def keep(self, index: int, shape: Shape, label: object, name: str) -> None:
        if self.labelled and label is None and not self.labels:
            raise NoLabelsError(f"{name}: has no label. Return (image, label).")
        if self.labelled:
            self.labels[index] = _label(label, name)
        self.shapes[index] = shape


@dataclass(frozen=True, eq=False)
class _DatasetPictures:
    """An item that failed once stays unreadable, since its label is not known."""

    read: _Load
    shapes: Mapping[int, Shape]
    faults: Faults
    threaded: bool

    def shape(self, index: int) -> Shape:
        if index in self.faults:
            raise UnreadableImageError(self.faults[index])
        return self.shapes[index]

    def load(self, index: int) -> Picture:
        self.shape(index)
        return self.read(index)


def list_dataset(dataset: Dataset[Any], labelled: bool, bgr: bool) -> Listing:
    """Visit every item once: a Dataset tells its labels and sizes in no other reliable way."""
    origin, notes = type(dataset).__name__, _Notes(labelled)
    is_stream = isinstance(dataset, IterableDataset)
    with global_seed(0):
        read = (_spool if is_stream else _look_through)(dataset, origin, notes, bgr)
    if notes.faults and not notes.shapes:
        raise InputError(next(iter(notes.faults.values())))
    names = _names(origin, len(notes.shapes) + len(notes.faults))
    labels = None
    if labelled:
        stand_in = next(iter(notes.labels.values()))
        values = [notes.labels.get(index, stand_in) for index in range(len(names))]
        if len({(value.shape, value.dtype.kind in "SU") for value in values}) > 1:
            raise InputError(f"{origin}: its labels are of several kinds. Use numbers or text.")
        classes = classes_of(dataset)
        names_array = None if classes is None else np.array(classes)
        labels = label_column(np.stack(values), names_array, len(names), origin, from_zero=True)
    found = groups_of(dataset)
    groups = None if found is None else column(found, len(names), f"{origin}: `.groups`")
    # The user's code, which only a map-style Dataset runs again, may share a file between items.
    pictures = _DatasetPictures(read, notes.shapes, notes.faults, threaded=is_stream)
    return Listing(origin, pictures, names, labels, groups)


def _look_through(dataset: Dataset[Any], origin: str, notes: _Notes, bgr: bool) -> _Load:
    if not isinstance(dataset, Sized):
        raise InputError(f"{origin}: has no length. Add __len__, or make it an IterableDataset.")
    for index, name in enumerate(_names(origin, len(dataset))):
        try:
            image, label = _item(dataset, index, name)
        except UnreadableImageError as error:
            notes.faults[index] = str(error)
            continue
        notes.keep(index, shape_of(image, name), label, name)

    def read(index: int) -> Picture:
        name = f"{origin}[{index}]"
        return picture_of(_item(dataset, index, name)[0], name, bgr)

    return read


def _spool(dataset: Any, origin: str, notes: _Notes, bgr: bool) -> _Load:
    """A stream may not come twice, so its pixels go end to end into a mapped file."""
    kept: dict[int, tuple[int, ArrayPictures]] = {}
    with storage.scratch_file() as file:
        for index, item in enumerate(_streamed(dataset, origin)):
            check_images(index + 1, origin)
            name = f"{origin}[{index}]"
            image, label = _image_and_label(item, name)
            try:
                own = _spooled(image, name, bgr)
            except UnreadableImageError as error:
                notes.faults[index] = str(error)
                continue
            notes.keep(index, own.shape(0), label, name)
            outline = np.broadcast_to(np.zeros((), own.pixels.dtype), own.pixels.shape)
            kept[index] = file.tell(), replace(own, pixels=outline)
            file.write(own.pixels.tobytes())
        content = storage.mapped(file) if kept else np.empty(0, np.uint8)

    def read(index: int) -> Picture:
        start, own = kept[index]
        values = content[start:][: own.pixels.nbytes].view(own.pixels.dtype)
        return replace(own, pixels=values.reshape(own.pixels.shape)).load(0)

    return read


def _spooled(image: Image.Image | Tensor | NDArray[Any], name: str, bgr: bool) -> ArrayPictures:
    if not isinstance(image, Image.Image):
        return one_array(image, name, bgr)
    picture = decode_opened(image, name)
    if isinstance(picture, Raster) and picture.is_deep:
        values, (_, white) = picture.values(None), picture.full_range
        is_fine = is_within(values, picture.full_range)
        refusal = "" if is_fine else f"{name}: {outside(values, picture.full_range)}."
        return ArrayPictures(values[None], int(white), refusal)
    return ArrayPictures(np.atleast_3d(np.asarray(rendered(picture)))[None])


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


def _label(label: object, name: str) -> NDArray[Any]:
    if not isinstance(label, int | float | str | bytes | np.generic | np.ndarray | Tensor):
        raise InputError(
            f"{name}: has no label that is a number or text. Return (image, label); only "
            "anomalies need no labels."
        )
    return as_numpy(label).squeeze()
