"""From what the user names as data to the reader for it."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

from shiftproof.core.errors import InputError, did_you_mean, warn
from shiftproof.core.settings import optional_path
from shiftproof.core.text import a_few, counted, in_unicode
from shiftproof.data.class_names import match_key, require_distinct
from shiftproof.data.readers.archives import is_archive, unpack, without_wrapping
from shiftproof.data.readers.conventions import NO_CLASS, format_of, is_no_class
from shiftproof.data.readers.datasets import list_dataset
from shiftproof.data.readers.folders import class_folders, find_splits
from shiftproof.data.readers.label_table import LabelTable, label_table, read_sheet
from shiftproof.data.readers.layouts import USES, Rows, layout_parts, rows_in
from shiftproof.data.readers.levels import field_levels, folders_to, parse_levels
from shiftproof.data.readers.listing import Listing, NoLabelsError, Parts
from shiftproof.data.readers.memory import InMemory, in_memory
from shiftproof.data.readers.named import NAMES, known_name, named_parts
from shiftproof.data.readers.npz import list_npz
from shiftproof.data.readers.sheet import Row
from shiftproof.data.readers.table import UnreadLabelsError, table_parts
from shiftproof.data.readers.unit_tables import check_units, with_given_units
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

Part = TypeVar("Part")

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
    listings = {"train": _labelled_only(parts["train"]())}
    _check_training_classes(listings["train"])
    for split in ("validation", "test"):
        if split in parts and (listing := _if_labelled(parts[split], listings["train"])):
            listings[split] = _labelled_only(listing)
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
    return Source(_labelled_only(_evaluation_listing(in_memory(data), reading, labelled)))


def _evaluation_listing(data: Data, reading: Reading, labelled: bool | None) -> Listing:
    try:
        parts = _parts(data, reading, labelled)
        if labelled and {"test", "validation"} <= parts.keys():
            if listing := _if_labelled(parts["test"]):
                return listing
            warn(f"{data}: its test images have no labels, so its validation images are used.")
            del parts["test"]
        return _measured(parts)()
    except NoLabelsError as error:
        if labelled is not None:
            raise
        if isinstance(error, UnreadLabelsError):
            warn(f"{error}\nFor now, the images of {data} count as unlabelled.")
        return _evaluation_listing(data, reading, False)


def open_field(
    data: Data, reading: Reading, classes: Sequence[str] = ()
) -> tuple[Source, list[Path]]:
    """The field's images, and the tables among them that label only some, as --labels would.

    A model's `classes` tell its class folders from those of cameras, patients or clips.
    """
    data = in_memory(data)
    place = data if isinstance(data, Dataset | InMemory) else _on_disk(data, reading)
    if isinstance(place, Tree) and place.has_images():
        return _field_in_folder(data, place, reading, classes)
    if isinstance(place, InMemory) or (isinstance(place, Path) and format_of(place)):
        table = _table(place, reading, None)
        if table.has_labels and not all(row.cells["label"] for row in table.rows):
            if isinstance(place, Path) and "split" not in table.columns:
                return open_evaluation_set(data, reading=reading, labelled=False), [place]
            if isinstance(place, InMemory):  # No file could stand for the labels that it has.
                labels = (row.cells["label"] or UNLABELLED for row in table.rows)
                rows = [
                    Row(x.line, {**x.cells, "label": y})
                    for x, y in zip(table.rows, labels, strict=True)
                ]
                listing = _measured(table_parts(replace(table, rows=rows), None, reading))()
                return Source(with_given_units(listing, reading)), []
    return Source(_evaluation_listing(data, reading, None)), []


def _field_in_folder(
    data: Data, tree: Tree, reading: Reading, classes: Sequence[str]
) -> tuple[Source, list[Path]]:
    splits = find_splits(tree, labelled=False)
    top, levels = (
        class_folders(_measured(splits) if splits else tree),
        parse_levels(reading.folders),
    )
    names = [folder.path.name for folder in top.folders if folder.has_images()]
    if classes:
        levels = field_levels(folders_to(top.all_files(), top), levels, classes) or ("any",)
    own = replace(reading, folders="/".join(levels))
    is_sorted = "class" in levels if classes else bool(names)
    try:
        rows = rows_in(tree, None, reading if is_sorted else own)
    except UnreadLabelsError as error:
        warn(f"{error}\nFor now, the images of {data} count as unlabelled.")
        rows, is_sorted, names = rows_in(tree, False, own), False, []
    known = {entry.identity: entry.table.file for entry in rows.labels if entry.label}
    tables = [known.get(os.path.normpath(file)) for file in top.all_files()]
    is_whole = bool(known) and (all(tables) or not any(tables))
    if is_sorted and top.files and not known:
        loose = Tree(top.path / UNLABELLED, top.files)
        for _ in range(levels.index("class") if "class" in levels else 0):
            loose = Tree(top.path, folders=[loose])
        top.files, top.folders = [], [*top.folders, loose]
    if names and not (is_sorted or known):
        warn(
            f"{data}: none of {a_few(names)} is a class of the model, so its images count as "
            "unlabelled."
        )
    labelled = is_whole or (is_sorted and not known)
    parts = _tree_parts(data, tree, labelled, own, rows if is_whole else rows._replace(labels=()))
    source = Source(with_given_units(_measured(parts)(), reading))
    if len(source) < (count := len(tree.all_files())):
        warn(
            f"{data}: the field is {len(source):,} of its {count:,} images, such as "
            f"{source.names[0]!r}. Data with splits stands for its test split. To use other "
            "images, give their own path."
        )
    return source, [] if labelled else list(dict.fromkeys(filter(None, tables)))


def open_tuning_set(data: Data, *, reading: Reading = AS_FOUND) -> Source:
    """List the data's validation split, or all of it if it has no splits."""
    parts = _parts(data, reading, labelled=True)
    if "validation" not in parts and "test" in parts:
        raise InputError(
            f"{data}: has no validation split, and images that calibrate a model can no longer "
            "measure it. Give other labelled images, or the test split's own path to spend it."
        )
    return Source((parts.get("validation") or parts["train"])())


def listed_files(path: Path, reading: Reading) -> list[tuple[str, Path]]:
    """What to call each image of a folder, an archive or a table, and its file. Or one image."""
    if not (path.is_dir() or (path.is_file() and (is_archive(path) or format_of(path)))):
        return [(str(path), path)]
    place = _on_disk(path, reading)
    if isinstance(place, Tree):
        if files := place.all_files() + place.all_unsupported():
            return [(str(path / file.relative_to(place.path)), file) for file in files]
        if not rows_in(place, False, reading).labels:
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
    _parts(in_memory(data), reading, labelled)["train"]()


def _parts(data: Data, reading: Reading, labelled: bool | None) -> Parts:
    def listed(part: Callable[[], Listing]) -> Listing:
        return with_given_units(part(), reading)

    return {split: partial(listed, x) for split, x in _own_parts(data, reading, labelled).items()}


def _own_parts(data: Data, reading: Reading, labelled: bool | None) -> Parts:
    is_labelled, bgr = labelled is not False, bool(reading.bgr)
    if isinstance(data, Dataset):
        return {"train": partial(list_dataset, data, is_labelled, bgr)}
    place = data if isinstance(data, InMemory) else _on_disk(data, reading)
    if isinstance(place, str):
        return named_parts(place, optional_path(reading.data_root), is_labelled)
    if isinstance(place, Tree):
        return _tree_parts(data, place, labelled, reading, rows_in(place, labelled, reading))
    if isinstance(place, InMemory) or format_of(place):
        return table_parts(_table(place, reading, labelled), labelled, reading)
    if place.suffix.lower() == ".npz":
        return {"train": partial(list_npz, place, is_labelled, bgr)}
    raise InputError(f"{data}: this kind of file is not read. {_KINDS}")


def _table(place: Path | InMemory, reading: Reading, labelled: bool | None) -> LabelTable:
    sheet = (
        read_sheet(place, reading) if isinstance(place, Path) else place.sheet(bool(reading.bgr))
    )
    check_units(table := label_table(sheet, reading, labelled), reading)
    return table


def _tree_parts(
    data: Data, tree: Tree, labelled: bool | None, reading: Reading, rows: Rows
) -> Parts:
    parts = layout_parts(tree, labelled, reading, rows)
    if tree.has_images():
        warn_of_unsupported(tree, data)
    if not is_archive(Path(str(data))):
        return parts
    return {split: partial(_in_archive, part, tree.path, data) for split, part in parts.items()}


def _measured(splits: Mapping[str, Part]) -> Part:
    return splits.get("test") or splits.get("validation") or splits["train"]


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


def _labelled_only(listing: Listing) -> Listing:
    """Tools put what nobody has labelled into a class such as Unlabeled."""
    labels = listing.labels
    none = [at for at, x in enumerate(labels.names if labels else ()) if match_key(x) in NO_CLASS]
    if labels is None or (is_labelled := ~np.isin(labels.codes, none)).all():
        return listing
    if not is_labelled.any():
        return replace(listing, labels=None)
    warn(f"{listing.origin}: left out {counted(int((~is_labelled).sum()), 'image')} with no label.")
    kept = listing.cached_subset(np.flatnonzero(is_labelled), "labelled")
    return replace(kept, labels=kept.labels and kept.labels.without_unused())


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
