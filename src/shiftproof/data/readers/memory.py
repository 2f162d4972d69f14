"""Data that Python holds: a DataFrame, (X, y), a list, an array, or a dict of labels."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.data.readers.arrays import LoosePictures, array_pictures, as_numpy
from shiftproof.data.readers.columns import without_one_hot
from shiftproof.data.readers.exports import sheet_of
from shiftproof.data.readers.listing import Pictures
from shiftproof.data.readers.sheet import Sheet, as_text


class InMemory:
    """Such data, with a short name for messages. It is no collection, so none is unrolled."""

    def __init__(self, name: str, content: Any) -> None:
        self.__name__, self.content = name, content

    def __repr__(self) -> str:
        return f"<{self.__name__}>"

    def sheet(self, bgr: bool) -> Sheet:
        """As a table. Where it holds pictures and not their paths, the sheet has those too."""
        columns, file = self._columns(), Path(repr(self))
        if len({len(values) for values in columns.values()}) > 1:
            images, labels = map(len, columns.values())
            raise InputError(
                f"{self}: has {images:,} images, but {labels:,} labels. Give one each."
            )
        pictures: Pictures | None = None
        if heading := next((x for x in columns if any(map(_is_picture, columns[x]))), None):
            images = columns.pop(heading)
            names = [f"{self.__name__}[{row}]" for row in range(len(images))]
            columns = columns | {"path": names}
            pictures = (
                array_pictures(images, f"{self}: its array", floats_to_255=True, bgr=bgr)
                if isinstance(images, np.ndarray)
                else LoosePictures(images, names, bgr)
            )
        rows = zip(*(map(_cell, values) for values in columns.values()), strict=True)
        records = (dict(zip(columns, row, strict=True)) for row in rows)
        return replace(sheet_of(file, enumerate(records)), pictures=pictures)

    def _columns(self) -> dict[str, Any]:
        content = self.content
        if hasattr(content, "columns"):
            if len(set(content.columns)) < len(content.columns):
                raise InputError(f"{self}: two of its columns have one name. Rename one.")
            return {str(heading): _values(content[heading]) for heading in content.columns}
        if isinstance(content, Mapping):
            if content and all(np.ndim(x) or isinstance(x, list) for x in content.values()):
                return {str(heading): _values(values) for heading, values in content.items()}
            return {"path": list(content), "label": list(content.values())}
        if is_pair(content):
            labels = _values(content[1])
            if isinstance(labels, np.ndarray):
                labels = without_one_hot(labels).tolist()
            return {"path": _values(content[0]), "label": labels}
        items = _values(content)
        if isinstance(items, list) and items:
            if all(isinstance(item, Mapping) for item in items):
                return {str(key): [item.get(key) for item in items] for key in items[0]}
            if all(isinstance(item, tuple | list) and len(item) == 2 for item in items):
                return {"path": [x for x, _ in items], "label": [y for _, y in items]}
        return {"path": items}


def in_memory(data: Any) -> Any:
    """`data` as an `InMemory` if it is of such a kind, and otherwise as it is."""
    if is_pair(data):
        return InMemory("(X, y)", data)
    if _is_batch(data) or isinstance(data, Mapping) or hasattr(data, "columns"):
        return InMemory(type(data).__name__, data)
    return data


def is_pair(data: object) -> bool:
    """Whether it is (X, y)."""
    return isinstance(data, tuple) and len(data) == 2 and all(map(_is_batch, data))


def _is_batch(value: object) -> bool:
    return isinstance(value, list | tuple | np.ndarray | Tensor) or hasattr(value, "to_list")


def _values(batch: Any) -> Any:
    """An array of pixels or of one-hot rows, or else a list."""
    if isinstance(batch, np.ndarray | Tensor):
        return as_numpy(batch) if batch.ndim > 1 else batch.tolist()
    return list(batch)


def _is_picture(value: object) -> bool:
    is_array = isinstance(value, np.ndarray | Tensor) and value.ndim > 1
    return is_array or isinstance(value, Image.Image)


def _cell(value: Any) -> Sequence[str] | str:
    if isinstance(value, np.ndarray | Tensor):
        value = value.tolist()
    if isinstance(value, list | tuple | set):
        return [as_text(each) for each in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else as_text(value)
