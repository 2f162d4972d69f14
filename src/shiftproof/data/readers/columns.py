"""Labels, groups and units that come as arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftproof.core.errors import InputError, did_you_mean, warn
from shiftproof.data.class_names import in_order, match_key, plainest, require_distinct, tidy
from shiftproof.data.readers.listing import Column


def column(values: NDArray[Any], count: int, subject: str) -> Column:
    """Name each of `count` whole numbers or texts by itself. `subject` starts each message."""
    if values.shape not in ((count,), (count, 1)):
        raise InputError(
            f"{subject} has shape {values.shape}, but there are {count:,} images. "
            "Give one value for each image."
        )
    values = values.reshape(count)
    unnamed = values.dtype.kind not in "SU"
    distinct, codes = np.unique(
        _whole_numbers(values, subject) if unnamed else _texts(values, subject), return_inverse=True
    )
    found = [str(value) for value in distinct.tolist()]
    found = list(map(plainest(found).__getitem__, found))
    names = in_order(set(found))
    position = {name: index for index, name in enumerate(names)}
    return Column(np.array([position[name] for name in found], np.int64)[codes], names, unnamed)


def text_column(texts: Sequence[str]) -> Column:
    """None of the `texts` is blank."""
    return column(np.array([tidy(text) for text in texts]), len(texts), "")


def label_column(
    values: NDArray[Any], classes: NDArray[Any] | None, count: int, origin: str
) -> Column:
    """Labels as numbers, texts or one-hot rows, named by `classes` if there are any."""
    labels = column(without_one_hot(values), count, f"{origin}: the array of labels")
    if classes is None:
        return labels
    if classes.ndim != 1 or len(classes) == 0:
        raise InputError(f"{origin}: `classes` has shape {classes.shape}. Give a list of names.")
    names = tuple(_texts(classes, f"{origin}: `classes`").tolist())
    require_distinct(names, origin)
    place = _place_numbers if labels.unnamed else _place_texts
    return Column(np.array(place(labels.names, names, origin), np.int64)[labels.codes], names)


def _place_numbers(found: tuple[str, ...], classes: tuple[str, ...], origin: str) -> list[int]:
    numbers = [int(number) for number in found]
    low, high = numbers[0], numbers[-1]
    # Labels that cannot be positions may be the classes themselves, such as 10, 20 and 30.
    if set(found) <= set(classes) and (low < 0 or high >= len(classes)):
        return [classes.index(number) for number in found]
    if low >= 1 and high == len(classes):
        return [number - 1 for number in numbers]
    if low < 0 or high >= len(classes):
        raise InputError(
            f"{origin}: the labels run from {low} to {high}, but `classes` has {len(classes)} "
            f"names. Number the labels from 0 to {len(classes) - 1}, in the order of `classes`."
        )
    if low > 0:
        warn(
            f"{origin}: no label is 0 or {len(classes)}, so they could count from 0 or from 1. "
            f"They are read from 0: label {low} is {classes[low]!r}. If that is wrong, subtract 1."
        )
    return numbers


def _place_texts(found: tuple[str, ...], classes: tuple[str, ...], origin: str) -> list[int]:
    position = {match_key(name): index for index, name in enumerate(classes)}
    for name in found:
        if match_key(name) not in position:
            raise InputError(
                f"{origin}: the label {name!r} is not in `classes`{did_you_mean(name, classes)}. "
                "Correct the label, or add it to `classes`."
            )
    return [position[match_key(name)] for name in found]


def without_one_hot(values: NDArray[Any]) -> NDArray[Any]:
    if values.ndim != 2 or values.shape[1] < 2 or values.dtype.kind not in "biuf":
        return values
    is_one_hot = ((values == 0) | (values == 1)).all() and (values.sum(axis=1) == 1).all()
    return values.argmax(axis=1) if is_one_hot else values


def _whole_numbers(values: NDArray[Any], subject: str) -> NDArray[Any]:
    if values.dtype.kind in "iu":
        return values
    if values.dtype.kind not in "bf":
        raise InputError(f"{subject} has type {values.dtype}. Use whole numbers or text.")
    floats = values.astype(np.float64)
    whole = (np.abs(floats) < 2**63) & (floats == np.round(floats))
    if not whole.all():
        index = int(whole.argmin())
        raise InputError(
            f"{subject} holds {values[index]} at position {index}. Use whole numbers or text."
        )
    return floats.astype(np.int64)


def _texts(values: NDArray[Any], subject: str) -> NDArray[np.str_]:
    is_bytes = values.dtype.kind == "S"
    texts = np.char.decode(values, "utf-8", "backslashreplace") if is_bytes else values.astype(str)
    blank = np.char.strip(texts) == ""
    if blank.any():
        raise InputError(f"{subject} is empty at position {blank.argmax()}. Fill it in.")
    return texts
