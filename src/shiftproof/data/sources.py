"""From what the user names as data to the reader for it."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

from shiftproof.core.errors import InputError, did_you_mean, unsaid, warn
from shiftproof.core.settings import optional_path
from shiftproof.core.text import a_few, in_unicode
from shiftproof.data.class_names import match_key, require_distinct
from shiftproof.data.readers.archives import is_archive, unpack, without_wrapping
from shiftproof.data.readers.conventions import format_of, is_no_class
from shiftproof.data.readers.datasets import list_dataset
from shiftproof.data.readers.folders import class_folders, find_splits, folders_of, split_parts
from shiftproof.data.readers.label_table import label_table, read_sheet
from shiftproof.data.readers.layouts import USES, labelled_entries, layout_parts, with_own_units
from shiftproof.data.readers.levels import field_levels, parse_levels
from shiftproof.data.readers.listing import Listing, NoLabelsError, Parts
from shiftproof.data.readers.memory import InMemory, in_memory
from shiftproof.data.readers.named import NAMES, known_name, named_parts
from shiftproof.data.readers.npz import list_npz
from shiftproof.data.readers.table import UnreadLabelsError, table_parts
from shiftproof.data.readers.unit_tables import with_given_units
from shiftproof.data.readers.walking import Tree, walk, warn_of_unsupported
from shiftproof.data.reading import AS_FOUND, Reading
from shiftproof.data.source import Source


class Frame(Protocol):
    """A DataFrame of pandas or Polars."""

    @property
    def columns(self) -> Any: ...


Data = (
    str
    | os.PathLike[str]
    | Dataset[Any]
    | Frame
    | Sequence[Any]
    | Mapping[Any, Any]
    | NDArray[Any]
    | Tensor
    | InMemory
)

UNLABELLED = "unlabelled"
"""The class of a partly labelled field's other images."""

_KINDS = (
    "Give a folder, a zip or tar file, a table (CSV, .xlsx, JSON, Parquet), an .npz file with "
    f"x and y, or one of the names {', '.join(NAMES)}."
)


def open_data(
    data: Data, *, reading: Reading = AS_FOUND, labelled: bool = True
) -> dict[str, Source]:
    """List training data: always "train", and "validation" and "test" where it has its own.

    Args:
        data: A folder, an archive, a table, an .npz file, a name such as "cifar10", a Dataset,
            a DataFrame, (X, y), a list of pictures or paths, or a dict from path to label.
        labelled: False reads the images alone.
    """
    parts = _parts(data := in_memory(data), reading, labelled)
    if "train" not in parts:
        raise InputError(
            f"{data}: has a {' and a '.join(parts)} split, but no train split with images. "
            "Add one, or give the path of the images to train on."
        )
    listings = {"train": parts["train"]()}
    _check_training_classes(listings["train"])
    for split in ("validation", "test"):
        if split in parts and (listing := _if_labelled(parts[split], listings["train"])):
            listings[split] = listing
        elif split in parts:
            warn(f"{data}: its {split} images have no labels, so they are left out. They {USES}.")
    _check_units_apart(listings)
    return {split: Source(listing) for split, listing in listings.items()}


def open_evaluation_set(
    data: Data, *, reading: Reading = AS_FOUND, labelled: bool | None = True
) -> Source:
    """List the data's test split, or else its validation split, or else all of it.

    With `labelled` None, the labels are read if there are any.
    """
    data = in_memory(data)
    try:
        parts = _parts(data, reading, labelled)
        if labelled and {"test", "validation"} <= parts.keys():
            if listing := _if_labelled(parts["test"]):
                return Source(listing)
            warn(f"{data}: its test images have no labels, so its validation images are used.")
            del parts["test"]
        return Source((parts.get("test") or parts.get("validation") or parts["train"])())
    except NoLabelsError as error:
        if labelled is not None:
            raise
        if isinstance(error, UnreadLabelsError):
            warn(f"{error}\nFor now, the images of {data} count as unlabelled.")
        return open_evaluation_set(data, reading=reading, labelled=False)


def open_field(
    data: Data, reading: Reading, classes: Sequence[str] = ()
) -> tuple[Source, list[Path]]:
    """The field's images, and the tables among them that label only some, as --labels would.

    A model's `classes` tell its class folders from those of cameras, patients or clips.
    """
    if isinstance(data := in_memory(data), InMemory):
        table = label_table(data.sheet(bool(reading.bgr)), reading, None)
        if table.has_labels:  # No file could stand for the labels that it has.
            rows = [
                replace(x, cells={**x.cells, "label": x.cells["label"] or UNLABELLED})
                for x in table.rows
            ]
            parts = table_parts(replace(table, rows=rows), None, reading)
            listing = (parts.get("test") or parts.get("validation") or parts["train"])()
            return Source(with_given_units(listing, reading)), []
    place = None if isinstance(data, Dataset | InMemory) else _on_disk(data, reading)
    if isinstance(place, Tree) and place.has_images():
        levels = parse_levels(reading.folders)
        if classes:
            splits = find_splits(place, labelled=False)
            part = splits.get("test") or splits.get("validation") or splits.get("train") or place
            levels = field_levels(folders_of(class_folders(part)), levels, classes) or ("any",)
            reading = replace(reading, folders="/".join(levels))
        is_bare, is_partly, tables = False, False, list[Path | None]()
        with suppress(NoLabelsError), unsaid():  # Opening it with labels says what is wrong.
            entries = labelled_entries(place, None, reading)
            known = {entry.identity: entry.table.file for entry in entries if entry.label}
            source = open_evaluation_set(data, reading=reading, labelled=False)
            tables = [known.get(os.path.normpath(file)) for file in source.files]
            is_bare = not entries and bool(classes) and "class" not in levels
            is_partly = not entries and bool(place.files) and not find_splits(place, labelled=False)
        if is_bare or (any(tables) and not all(tables)):
            source = open_evaluation_set(data, reading=reading, labelled=False)
            if is_bare and (names := [x.path.name for x in place.folders if x.has_images()]):
                warn(
                    f"{data}: none of {a_few(names)} is a class of the model, so its images "
                    "count as unlabelled."
                )
            return source, list(dict.fromkeys(filter(None, tables)))
        if is_partly and any(folder.has_images() for folder in place.folders):
            loose = Tree(place.path / UNLABELLED, place.files)
            for _ in range(levels.index("class") if "class" in levels else 0):
                loose = Tree(place.path / "other", folders=[loose])
            partly = replace(place, files=[], folders=[*place.folders, loose])
            listing = with_own_units(
                split_parts({"": partly}, place.path, True, levels)[""], place, reading
            )
            return Source(with_given_units(listing, reading)), []
    elif isinstance(place, Path) and format_of(place):
        table = label_table(read_sheet(place, reading), reading, None)
        if (
            table.has_labels
            and not all(row.cells["label"] for row in table.rows)
            and "split" not in table.columns
        ):
            return open_evaluation_set(data, reading=reading, labelled=False), [place]
    source = open_evaluation_set(data, reading=reading, labelled=None)
    if isinstance(place, Tree) and source.files and (count := len(place.all_files())) > len(source):
        warn(
            f"{data}: the field is {len(source):,} of its {count:,} images, such as "
            f"{source.names[0]!r}. Data with splits stands for its test split. To use other "
            "images, give their own path."
        )
    return source, []


def open_tuning_set(data: Data, *, reading: Reading = AS_FOUND) -> Source:
    """List the data's validation split, or else its test split, or else all of it."""
    parts = _parts(data := in_memory(data), reading, labelled=True)
    if "validation" not in parts and "test" in parts:
        warn(f"{data}: its test split is used, so figures on that split will now be too good.")
    return Source((parts.get("validation") or parts.get("test") or parts["train"])())


def listed_files(path: Path, reading: Reading) -> list[tuple[str, Path]]:
    """What to call each image of a folder, an archive or a table, and its file. Or one image."""
    if not (path.is_dir() or (path.is_file() and (is_archive(path) or format_of(path)))):
        return [(str(path), path)]
    place = _on_disk(path, reading)
    if isinstance(place, Tree):
        if files := place.all_files() + place.all_unsupported():
            return [(str(path / file.relative_to(place.path)), file) for file in files]
        if not labelled_entries(place, False, reading):
            raise InputError(f"{path}: holds no images. Check the path.")
    start = path if isinstance(place, Tree) else path.parent
    sources = (Source(part()) for part in _parts(path, reading, False).values())
    return [
        (str(start / name), file)
        for x in sources
        for name, file in zip(x.names, x.files, strict=True)
    ]


def check_present(data: Data, reading: Reading, *, labelled: bool = True) -> None:
    """Refuse data that is not there and cannot be downloaded."""
    _parts(data, reading, labelled)["train"]()


def _parts(data: Data, reading: Reading, labelled: bool | None) -> Parts:
    def listed(part: Callable[[], Listing]) -> Listing:
        return with_given_units(part(), reading)

    return {split: partial(listed, x) for split, x in _own_parts(data, reading, labelled).items()}


def _own_parts(data: Data, reading: Reading, labelled: bool | None) -> Parts:
    is_labelled, bgr = labelled is not False, bool(reading.bgr)
    if isinstance(data := in_memory(data), InMemory):
        return table_parts(label_table(data.sheet(bgr), reading, labelled), labelled, reading)
    if isinstance(data, Dataset):
        return {"train": partial(list_dataset, data, is_labelled, bgr)}
    place = _on_disk(data, reading)
    if isinstance(place, str):
        return named_parts(place, optional_path(reading.data_root), is_labelled)
    if isinstance(place, Tree):
        parts = layout_parts(place, labelled, reading)
        if place.has_images():
            warn_of_unsupported(place, data)
        if not is_archive(Path(str(data))):
            return parts
        return {
            split: partial(_in_archive, part, place.path, data) for split, part in parts.items()
        }
    if format_of(place):
        return table_parts(
            label_table(read_sheet(place, reading), reading, labelled), labelled, reading
        )
    if place.suffix.lower() == ".npz":
        return {"train": partial(list_npz, place, is_labelled, bgr)}
    raise InputError(f"{data}: this kind of file is not read. {_KINDS}")


def _on_disk(data: object, reading: Reading) -> Tree | Path | str:
    """A folder or an unpacked archive, or else a file, or else the name of a public data set."""
    if not isinstance(data, str | os.PathLike):
        raise InputError(
            f"A {type(data).__name__} is not data. {_KINDS} Or give a Dataset, a DataFrame, "
            "(X, y), a list of images, and a dict of path: label."
        )
    text = os.fspath(data)
    if not text:
        raise InputError(f"The path of the data is empty. {_KINDS}")
    path = Path(os.path.expanduser(text))  # noqa: PTH111  (Path's form raises on "~unknown".)
    try:
        exists = path.exists()
    except OSError as error:
        raise InputError(f"{text}: cannot be opened ({error.strerror}). Check it.") from error
    if not exists:
        if name := known_name(text):
            return name
        hint = did_you_mean(text, NAMES)
        raise InputError(f"{text}: there is no such file or folder{hint}. {_KINDS}")
    if path.is_dir():
        return walk(path)
    return without_wrapping(walk(unpack(path, reading.encoding))) if is_archive(path) else path


def _in_archive(part: Callable[[], Listing], unpacked: Path, archive: object) -> Listing:
    listing = part()
    inside = listing.origin.removeprefix(in_unicode(str(unpacked)))
    return replace(listing, origin=in_unicode(str(archive)) + inside)


def _if_labelled(part: Callable[[], Listing], train: Listing | None = None) -> Listing | None:
    """Unlabelled images often lie in one folder such as test/unknown, to please other loaders."""
    try:
        listing = part()
    except NoLabelsError:
        return None
    if train and train.labels and listing.labels and len(names := listing.labels.names) == 1:
        is_known = match_key(names[0]) in map(match_key, train.labels.names)
        return listing if is_known or not is_no_class(names[0]) else None
    return listing


def _check_training_classes(listing: Listing) -> None:
    if listing.labels is None:
        return
    filled = listing.labels.without_unused().names
    require_distinct(filled, listing.origin)
    if empty := sorted(set(listing.labels.names) - set(filled)):
        warn(
            f"{listing.origin}: there are no images of {a_few(empty)}, so the model will have no "
            "such class."
        )


def _check_units_apart(listings: Mapping[str, Listing]) -> None:
    homes: dict[str, str] = {}
    for split, listing in listings.items():
        for name in listing.units.without_unused().names if listing.units else ():
            if homes.setdefault(name, split) != split:
                raise InputError(
                    f"{listing.origin}: the unit {name!r} is also in the {homes[name]} split, "
                    "which would flatter the results. Keep each unit in one split. If subfolders "
                    "are no patients or clips, give --folders class."
                )
