"""Whether a folder's labels are the names of its subfolders, or stand in its tables."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal

from shiftproof.core.errors import InputError, warn
from shiftproof.core.text import a_few, counted
from shiftproof.data.class_names import is_number, match_key
from shiftproof.data.readers.conventions import SPLITS, is_named_for_labels, own_words, plain, words
from shiftproof.data.readers.folders import class_folders, find_splits, split_parts, tree_parts
from shiftproof.data.readers.found_tables import FoundTables, find_tables
from shiftproof.data.readers.headings import check_units
from shiftproof.data.readers.levels import parse_levels
from shiftproof.data.readers.listing import Listing, Parts
from shiftproof.data.readers.table import Entry, UnreadLabelsError, parts_of_entries
from shiftproof.data.readers.unit_tables import with_rows
from shiftproof.data.readers.walking import Tree
from shiftproof.data.reading import Reading

USES = "can serve as --field, or for `shiftproof predict`"
_MOST_REMARKS = 3

Verdict = Literal["table", "folders", "either"]


def layout_parts(tree: Tree, labelled: bool | None, reading: Reading) -> Parts:
    """With `labelled` None, the caller can do without labels."""
    levels = parse_levels(reading.folders)
    is_bare = labelled is False and tree.has_images()
    entries = [] if is_bare else labelled_entries(tree, labelled, reading)
    if not entries:
        parts = tree_parts(tree, labelled is not False, levels)
        return {split: partial(with_own_units, x, tree, reading) for split, x in parts.items()}
    try:
        parts = parts_of_entries(entries, tree.path, labelled is not False, reading)
    except InputError as error:
        raise UnreadLabelsError(str(error)) from error
    listed, left = {entry.identity for entry in entries}, dict[str, Tree]()
    for split, part in _splits(tree).items():
        is_unlisted = split not in parts and listed.isdisjoint(_identities(part))
        if is_unlisted and (_has_classes(part) or match_key(part.path.name) in SPLITS):
            left[split] = part
            listed |= set(_identities(part))
    if unlisted := [file for file in tree.all_files() if os.path.normpath(file) not in listed]:
        names = [file.relative_to(tree.path).as_posix() for file in unlisted]
        warn(
            f"{tree.path}: left out {counted(len(names), 'image')} that no table labels: "
            f"{a_few(names, 2)}. Such images {USES}."
        )
    parts |= split_parts(left, tree.path, True, levels)
    return {"train": parts.popitem()[1]} if len(parts) == 1 else parts


def with_own_units(part: Callable[[], Listing], tree: Tree, reading: Reading) -> Listing:
    """A table among the images gives their units and groups, though it gives no labels."""
    listing, entries = part(), find_tables(tree, reading, False).entries
    if not entries or listing.home is None:
        return listing
    table, cells = entries[0].table, {entry.identity: entry.cells for entry in entries}
    check_units(table.sheet, table.columns, reading)
    rows = [cells.get(os.path.normpath(file)) for file in listing.home.files]
    return with_rows(listing, rows, table.file)


def labelled_entries(tree: Tree, labelled: bool | None, reading: Reading) -> list[Entry]:
    """The rows that give the labels, if the folders do not. No table is passed over in silence."""
    found = find_tables(tree, reading, labelled)
    if not (found.entries or found.unread or found.unclear):
        return []
    splits = _splits(tree)
    entries = _ruling(found.entries, splits or {"": tree}, reading)
    has_classes = any(map(_has_classes, splits.values() or [tree]))
    if entries and found.rivalry:
        raise UnreadLabelsError(found.rivalry)
    faults = (found.unread if entries else found.unclear + found.unread)[:_MOST_REMARKS]
    if faults and not (entries or has_classes or found.entries):
        raise UnreadLabelsError("\n".join(faults))
    for fault in faults:
        warn(fault if entries else f"{fault} For now, the folders are the classes.")
    _repeat_remarks(found, entries)
    return entries


def _repeat_remarks(found: FoundTables, entries: Sequence[Entry]) -> None:
    for file in dict.fromkeys(entry.table.file for entry in entries):
        for remark in found.remarks[file]:
            warn(remark)


def _splits(tree: Tree) -> dict[str, Tree]:
    """A table may settle what the folders' names leave open."""
    try:
        return find_splits(tree, labelled=True)
    except InputError:
        return {}


def _identities(tree: Tree) -> list[str]:
    return [os.path.normpath(file) for file in tree.all_files()]


def _has_classes(part: Tree) -> bool:
    """Not where the subfolders only store images, as images_part_1 and images_part_2 do."""
    names = [folder.path.name for folder in class_folders(part).folders if folder.has_images()]
    owns = [tuple(own_words(name)) for name in names]
    counts = Counter(owns)
    storage = sum(
        len(own) < len(words(name)) and (not own or counts[own] > 1)
        for name, own in zip(names, owns, strict=True)
    )
    return len(names) > 1 and 2 * storage <= len(names)


def _ruling(entries: Sequence[Entry], parts: Mapping[str, Tree], reading: Reading) -> list[Entry]:
    """Each split folder is judged alone: train may have class folders, and test a table."""
    home = {file: split for split, part in parts.items() for file in _identities(part)}
    usual = {x.table: home[x.identity] for x in entries if x.identity in home}
    groups: dict[str, list[Entry]] = defaultdict(list)
    outside = []
    for entry in entries:
        if (split := home.get(entry.identity, usual.get(entry.table))) is not None:
            groups[split].append(entry)
        elif entry.split not in parts:
            outside.append(entry)
    if outside and not groups and "" in parts and _has_classes(parts[""]):
        _warn_of_unused(outside, "lists other images")
        return []
    verdicts = {split: _verdict(own, parts[split], reading) for split, own in groups.items()}
    ruling = []
    for split, own in groups.items():
        # Where both sort the images alike, the classes keep one set of names in every split.
        if verdicts[split] == "table" or (
            verdicts[split] == "either" and "table" in verdicts.values()
        ):
            ruling += own
        elif verdicts[split] == "either":
            _warn_of_unused(own, "sorts the images alike, under other names")
    return ruling + outside


def _verdict(entries: Sequence[Entry], part: Tree, reading: Reading) -> Verdict:
    top, table = class_folders(part), entries[0].table
    folder_of = {file: match_key(x.path.name) for x in top.folders for file in _identities(x)}
    labelled = [entry for entry in entries if entry.files and entry.label]
    pairs = [
        (folder_of[x.identity], match_key(x.label)) for x in labelled if x.identity in folder_of
    ]
    same = sum(folder == label for folder, label in pairs)
    if 2 * len(pairs) <= len(labelled):
        return "table"
    heading = plain(table.columns.get("label", ""))
    is_asked_for = heading == plain(reading.label_column or "") != ""
    if same == len(pairs) and not is_asked_for:
        if "split" in table.columns:
            _warn_of_unused(entries, "agrees with the folders, and also has 'split'")
        return "folders"
    if is_asked_for or not _has_classes(part):
        return "table"
    folders, labels = ({pair[side] for pair in pairs} for side in (0, 1))
    is_alike = len(set(pairs)) == len(folders) == len(labels)
    if table.file.stem.lower() == "metadata":  # By Hugging Face's rule, it comes before folders.
        is_meant = not (is_alike and all(map(is_number, labels)))
    else:
        is_whole = heading in ("label", "choice") and 2 * len(pairs) > len(folder_of)
        is_meant = (
            (is_named_for_labels(table.file) or is_whole)
            and not is_alike
            and 2 * same <= len(pairs)
        )
    if is_meant and not table.is_guess and (heading or not table.faults):
        names = a_few([folder.path.name for folder in top.folders], 2)
        warn(
            f"{table.file}: its labels are used, and not the folders {names}. If those are the "
            "classes, move it away."
        )
        return "table"
    if is_alike:
        return "either"
    _warn_of_unused(entries, f"gives {counted(len(pairs) - same, 'image')} another label")
    return "folders"


def _warn_of_unused(entries: Sequence[Entry], cause: str) -> None:
    table = entries[0].table
    column = f", or --label-column {table.columns['label']!r}" if table.is_guess else ""
    warn(
        f"{table.file}: is not used, as the folders are the classes. It {cause}. To use it, give "
        f"its own path{column}."
    )
