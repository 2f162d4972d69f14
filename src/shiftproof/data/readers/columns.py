"""Labels, groups and units that come as arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftproof.core.errors import InputError, did_you_mean
from shiftproof.data.class_names import match_key, require_distinct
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
    named = Column.of([str(value) for value in distinct.tolist()])
    return Column(named.codes[codes], named.names, unnamed)


def label_column(
    values: NDArray[Any], classes: NDArray[Any] | None, count: int, origin: str, *, from_zero: bool
) -> Column:
    """Numbers, texts or one-hot rows. `from_zero`: by custom, the numbers count from 0."""
    labels = column(without_one_hot(values), count, f"{origin}: the array of labels")
    if classes is None:
        return labels
    if classes.ndim != 1 or len(classes) == 0:
        raise InputError(f"{origin}: `classes` has shape {classes.shape}. Give a list of names.")
    names = tuple(_texts(classes, f"{origin}: `classes`").tolist())
    require_distinct(names, origin)
    if labels.unnamed:
        places = _place_numbers(labels.names, names, origin, from_zero or values.size > count)
    else:
        places = _place_texts(labels.names, names, origin)
    return Column(np.array(places, np.int64)[labels.codes], names)


def first_number(numbers: Sequence[int], count: int, origin: str, remedy: str) -> int | None:
    """Whether labels count `count` classes from 0 or from 1. None if they do neither."""
    low, high = min(numbers), max(numbers)
    if low > 0 and high < count:
        raise InputError(
            f"{origin}: no label is 0 or {count}, so they could count its {count} classes from 0 "
            f"or from 1. {remedy}"
        )
    return 0 if low == 0 and high < count else 1 if low >= 1 and high == count else None


def _place_numbers(
    found: Sequence[str], classes: Sequence[str], origin: str, from_zero: bool
) -> list[int]:
    numbers = [int(number) for number in found]
    are_positions = min(numbers) >= 0 and max(numbers) < len(classes)
    # Labels that cannot be positions may be the classes themselves, such as 10, 20 and 30.
    if set(found) <= set(classes) and not are_positions:
        return [classes.index(number) for number in found]
    remedy = "Save the names themselves as `y`."
    first = (
        0 if from_zero and are_positions else first_number(numbers, len(classes), origin, remedy)
    )
    if first is None:
        raise InputError(
            f"{origin}: the labels run from {numbers[0]} to {numbers[-1]}, but `classes` has "
            f"{len(classes)} names. Number the labels from 0, in the order of `classes`."
        )
    return [number - first for number in numbers]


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
