"""The tables of labels that lie in a folder, among whatever else it holds."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from shiftproof.core.errors import InputError
from shiftproof.data.class_names import match_key
from shiftproof.data.readers import conventions
from shiftproof.data.readers.conventions import is_named_for_labels, own_words, plain, split_in
from shiftproof.data.readers.label_maps import label_map
from shiftproof.data.readers.label_table import BOXES, label_table, read_sheet
from shiftproof.data.readers.locating import Images
from shiftproof.data.readers.table import Entry, UnreadLabelsError, entries_of
from shiftproof.data.readers.walking import Tree
from shiftproof.data.reading import Reading

# In a file that has its image's name: Labelme's flags, or a task of Label Studio;
_WHOLE_IMAGE = re.compile(r'^[^[]*"flags": *{\s*"|"from_name"')
# the boxes of YOLO, Pascal VOC or Labelme; or some other label.
_BOXES = re.compile(r'^\d+( +[\d.e-]+){4}|<bndbox>|"(points|bbox)"')
_LABEL = re.compile(r'"(label|class|category)":|<object>')


@dataclass
class FoundTables:
    """`entries` are the rows that name its images, and `unread` says why other labels are not."""

    entries: list[Entry] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    boxes: str | None = None


def find_tables(tree: Tree, reading: Reading, labelled: bool | None) -> FoundTables:
    found, near, root = FoundTables(), Images(tree.path, tree), Images.given(reading)
    for file in _tables(tree, found):
        try:
            entries = _entries(file, reading, labelled, near, root)
        except InputError as error:
            # Most such files are notes or logs, and the user needs no word of their flaws.
            found.unread += [str(error)] * _may_hold_labels(file)
            continue
        found.entries += _with_splits(entries, tree.path) if entries else []
    return found


def labelled_once(entries: list[Entry], top: Path) -> list[Entry]:
    """Those of the tables that have labels. Two tables that disagree are refused."""
    tables = {x.table for x in entries if x.label or x.table.sheet.unpacked}
    kept: list[Entry] = []
    by_image: dict[str, Entry] = {}
    shards: dict[str, Entry] = {}
    # train.csv knows the splits better than a table of all the labels does.
    for entry in sorted(entries, key=lambda x: split_in(x.table.file.stem) is None):
        if entry.table not in tables:
            continue
        first = by_image.setdefault(entry.identity, entry) if entry.files else entry
        if entry.table.sheet.unpacked:  # Hugging Face has a folder for each version of a set.
            shard = shards.setdefault(entry.split, entry)
            if shard.table.file.parent != entry.table.file.parent:
                raise _rivals(top, shard, entry, "may be two versions of the data")
        if first.table is entry.table:
            kept.append(entry)
        elif match_key(first.label) != match_key(entry.label):
            raise _rivals(top, first, entry, "label the same images differently")
    return kept


def _rivals(top: Path, first: Entry, second: Entry, cause: str) -> InputError:
    one, other = (x.table.file.relative_to(top).as_posix() for x in (first, second))
    return UnreadLabelsError(
        f"{top}: {one!r}, {other!r} {cause}. Give the path of the one to read."
    )


def _tables(tree: Tree, found: FoundTables) -> list[Path]:
    """Of the files that have an image's name, a few stand for all."""
    tables = [file for folder in tree.all_folders() for file in folder.tables]
    tables = [file for file in tables if not conventions.NO_LABELS.fullmatch(file.stem)]
    own = {name for file in tree.all_files() for name in (file.stem, file.name)} if tables else ()
    sidecars = [file for file in tables if file.stem in own and not is_named_for_labels(file)]
    for file in sidecars[:: len(sidecars) // 8 + 1]:
        if _WHOLE_IMAGE.search(head := _head(file)):
            return tables
        if _BOXES.search(head):
            found.boxes = f"{file}: {BOXES}"
        elif _LABEL.search(head):
            found.unread[:] = [f"{file}: is not read. Put such labels in one table, path,label."]
    return sorted(set(tables) - set(sidecars))


def _entries(
    file: Path, reading: Reading, labelled: bool | None, near: Images, root: Images | None
) -> list[Entry]:
    if isinstance(label_map(file, reading.encoding), dict):
        return []
    sheet = read_sheet(file, reading)
    if not sheet.rows or set(sheet.headings) >= conventions.PREDICTION_HEADINGS:
        return []
    has_scores = not conventions.SCORE_HEADINGS.isdisjoint(map(plain, sheet.headings))
    if (has_scores or "predict" in file.stem.lower()) and not is_named_for_labels(file):
        raise InputError(
            f"{file}: looks like a model's answers, so it is not read. If it holds true labels, "
            "give its own path."
        )
    table = label_table(sheet, reading, labelled)
    entries = entries_of(table, near, root)
    if any(entry.files for entry in entries):
        return entries
    if table.has_labels:
        raise InputError(
            f"{file}: has labels, but none of its images is found, such as {entries[0].typed!r}. "
            "Name their folder or archive with --image-root, or their column with --path-column."
        )
    return []


def _may_hold_labels(file: Path) -> bool:
    is_named = is_named_for_labels(file) and file.suffix.lower() in (".csv", ".tsv", ".jsonl")
    is_binary = conventions.format_of(file) in ("workbook", "parquet")
    return is_named or is_binary or conventions.end_of_image_name(_head(file)) > 0


def _head(file: Path) -> str:
    with suppress(OSError), file.open(encoding="ascii", errors="replace") as opened:
        return opened.read(2**16)
    return ""


def _with_splits(entries: list[Entry], top: Path) -> list[Entry]:
    """By the table's column, or else by its name, or else by the folders of its images."""
    table = entries[0].table
    if any(entry.split != "train" for entry in entries):
        return entries
    if split := split_in(table.file.stem) or _split_of_folder(table.file, top):
        return [replace(entry, split=split) for entry in entries]
    splits = [_split_of_folder(x.files[0], top) if x.files else "train" for x in entries]
    if not all(splits) or "split" in table.columns:
        return entries
    return [replace(entry, split=split or "") for entry, split in zip(entries, splits, strict=True)]


def _split_of_folder(file: Path, top: Path) -> str | None:
    folders = file.parts[len(top.parts) : -1] if file.is_relative_to(top) else ()
    return next((split for x in folders if (split := split_in(x)) and not own_words(x)), None)
