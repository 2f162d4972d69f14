"""Whether a folder's labels are the names of its subfolders, or stand in its tables."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from shiftproof.core.errors import InputError, warn
from shiftproof.core.text import a_few, counted
from shiftproof.data.class_names import is_number, match_key
from shiftproof.data.readers.conventions import is_named_for_labels, only_store, plain
from shiftproof.data.readers.folders import class_folders, find_splits, listed, tree_parts
from shiftproof.data.readers.found_tables import find_tables, labelled_once
from shiftproof.data.readers.headings import folder_column
from shiftproof.data.readers.levels import parse_levels, with_levels
from shiftproof.data.readers.listing import Listing, Parts
from shiftproof.data.readers.table import Entry, UnreadLabelsError, parts_of_entries
from shiftproof.data.readers.unit_tables import with_entries
from shiftproof.data.readers.walking import Tree
from shiftproof.data.reading import Reading

USES = "can serve as --field, or for `shiftproof predict`"


class Rows(NamedTuple):
    """Of a folder's tables: `every` row that names an image, and those that give its `labels`."""

    every: Sequence[Entry]
    labels: Sequence[Entry]


def rows_in(tree: Tree, labelled: bool | None, reading: Reading) -> Rows:
    """No table is passed over in silence. With `labelled` None, the labels may be absent."""
    found = find_tables(tree, reading, labelled)
    if labelled is False:
        return Rows(found.entries, () if tree.has_images() else found.entries)
    levels, parts = parse_levels(reading.folders), _splits(tree).values() or [tree]
    sorted_parts = [x for x in parts if _has_classes(x) and (not levels or "class" in levels)]
    entries = labelled_once(found.entries, tree.path)
    tables = () if entries else dict.fromkeys(entry.table for entry in found.entries)
    doubts = [*(x.lack_of_labels() for x in tables if x.may_have_labels), *found.unread][:3]
    if not (entries or sorted_parts) and (doubts or found.boxes):
        raise UnreadLabelsError(found.boxes or "\n".join(doubts))
    for doubt in doubts:
        warn(doubt if entries else f"{doubt} For now, the folders are the classes.")
    if not entries:
        return Rows(found.entries, ())
    folder_of = {
        image: match_key(folder.path.name)
        for part in sorted_parts
        for folder in class_folders(part).folders
        for image in _images(folder)
    }
    if _folders_rule([x for x in entries if x.identity in folder_of], folder_of, reading):
        others = {x.table for x in entries if x.files and x.identity not in folder_of}
        entries = [x for x in entries if x.table in others and x.identity not in folder_of]
        entries = entries if len(sorted_parts) < len(parts) else []
    return Rows(found.entries, entries)


def layout_parts(tree: Tree, labelled: bool | None, reading: Reading, rows: Rows) -> Parts:
    levels, is_labelled = parse_levels(reading.folders), labelled is not False

    def described(part: Callable[[], Listing]) -> Listing:
        return with_entries(part(), rows.every, reading)

    if not rows.labels:
        parts = tree_parts(tree, is_labelled, levels)
        return {split: partial(described, part) for split, part in parts.items()}
    try:
        parts = parts_of_entries(rows.labels, tree.path, is_labelled, reading)
    except InputError as error:
        raise UnreadLabelsError(str(error)) from error
    top, used = class_folders(tree), {entry.identity for entry in rows.labels}
    parts = {
        split: partial(lambda x: with_levels(x(), top, levels), x) for split, x in parts.items()
    }
    for split, part in _splits(tree).items():
        if split not in parts and _has_classes(part) and used.isdisjoint(_images(part)):
            parts[split] = partial(listed, part, tree.path, True, levels)
            used |= set(_images(part))
    if names := [os.path.relpath(x, tree.path) for x in _images(tree) if x not in used]:
        warn(
            f"{tree.path}: left out {counted(len(names), 'image')} that no table labels: "
            f"{a_few(names, 2)}. Such images {USES}."
        )
    parts = {"train": parts.popitem()[1]} if len(parts) == 1 else parts
    return {split: partial(described, part) for split, part in parts.items()}


def _folders_rule(entries: Sequence[Entry], folder_of: dict[str, str], reading: Reading) -> bool:
    """`entries` lie in what may be class folders. Where the two differ, the user must choose."""
    if "class" in parse_levels(reading.folders) or not entries:
        return bool(folder_of)
    table = entries[0].table
    pairs = {(folder_of[x.identity], match_key(x.label)) for x in entries if x.label}
    folders, labels = ({pair[side] for pair in pairs} for side in (0, 1))
    is_numbered = len(pairs) == len(folders) == len(labels) and all(map(is_number, labels))
    other = [x for x in entries if x.label and match_key(x.label) != folder_of[x.identity]]
    if not other:
        return "split" not in table.columns
    heading = table.columns.get("label", "")
    if reading.label_column and match_key(reading.label_column) in match_key(heading):
        return False
    if is_numbered and not all(map(is_number, folders)):
        return True
    # The folders are sites or days, if a table that is made for labels sorts across them.
    is_across = len(pairs) > max(len(folders), len(labels)) and 2 * len(entries) > len(folder_of)
    is_meant = is_named_for_labels(table.file) or plain(heading) in ("label", "choice")
    is_meant = is_meant or folder_column(table.sheet, table.columns["path"]) is not None
    if folders.isdisjoint(labels) and ((is_across and is_meant) or table.file.stem == "metadata"):
        return False
    option = f"--label-column {heading!r} or " * bool(heading)
    raise InputError(
        f"{other[0].table.file}: disagrees with the folders on {counted(len(other), 'image')}, as "
        f"in calling {other[0].typed!r} {other[0].label!r}. Give --folders class to go by the "
        f"folders. To go by the table, give {option}its own path."
    )


def _splits(tree: Tree) -> dict[str, Tree]:
    """A table may settle what the folders' names leave open."""
    try:
        return find_splits(tree, True) or find_splits(class_folders(tree), True)
    except InputError:
        return {}


def _images(tree: Tree) -> list[str]:
    return [os.path.normpath(file) for file in tree.all_files()]


def _has_classes(part: Tree) -> bool:
    names = [folder.path.name for folder in class_folders(part).folders if folder.has_images()]
    return len(names) > 1 and not only_store(names)
