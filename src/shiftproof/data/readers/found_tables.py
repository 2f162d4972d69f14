"""The tables of labels that lie in a folder, among whatever else it holds."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from shiftproof.core.errors import InputError, unsaid
from shiftproof.core.text import a_few
from shiftproof.data.class_names import match_key
from shiftproof.data.readers import conventions
from shiftproof.data.readers.conventions import format_of, is_named_for_labels, own_words, split_in
from shiftproof.data.readers.label_maps import label_map
from shiftproof.data.readers.label_table import LabelTable, label_table, read_sheet
from shiftproof.data.readers.locating import Images
from shiftproof.data.readers.table import Entry, entries_of
from shiftproof.data.readers.walking import Tree
from shiftproof.data.reading import Reading

_HEAD_BYTES = 2**16
_SIDECARS_TRIED = 8
_LABEL_IN_A_SIDECAR = re.compile(r'(?:"(?:label|class|category)": *"?|<object>\s*<name>)([^"<,}]+)')


@dataclass
class FoundTables:
    """Nothing has been said to the user yet.

    Attributes:
        entries: The rows of the tables that label the folder's images, each image by one table.
        remarks: The warnings that reading each table gave.
        unread: Why each file that may hold labels was not used.
        unclear: The same for tables of the images in which no column is known to be the labels.
        rivalry: Why the tables cannot all be right.
    """

    entries: list[Entry] = field(default_factory=list)
    remarks: dict[Path, list[str]] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)
    unclear: list[str] = field(default_factory=list)
    rivalry: str | None = None


def find_tables(tree: Tree, reading: Reading, labelled: bool | None) -> FoundTables:
    found, tables = FoundTables(), {}
    near, root = Images(tree.path, tree), Images.given(reading)
    candidates, sidecars = _candidates(tree)
    found.unread += _unread_sidecars(sidecars)
    for file in candidates:
        # Most such files are notes or logs, and the user needs no word of their flaws.
        with unsaid() as said:
            try:
                entries = _entries(file, reading, labelled, near, root)
            except InputError as error:
                entries = []
                found.unread += [str(error)] * _may_hold_labels(file)
        if entries:
            table, found.remarks[file] = entries[0].table, said
            if table.has_labels or table.sheet.unpacked or labelled is False:
                tables[table] = _with_splits(entries, tree.path)
            elif table.candidates and "label" not in table.columns:
                found.unclear.append(table.lack_of_labels())
    _choose(tables, found, tree.path)
    return found


def _candidates(tree: Tree) -> tuple[list[Path], list[Path]]:
    """The tables, and the files of an image's own name. Of those, only Labelme's are read."""
    tables = [file for folder in tree.all_folders() for file in folder.tables]
    own = {name for file in tree.all_files() for name in (file.stem, file.name)} if tables else ()
    sidecars = [file for file in tables if file.stem in own and not is_named_for_labels(file)]
    first = next((file for file in sidecars if file.suffix == ".json"), None)
    has_flags = first and re.search(rb'^[^[]*"flags": *{\s*"', _head(first))
    passed = {file for file in sidecars if not (has_flags and file.suffix == ".json")}
    kept = [x for x in tables if x not in passed and not conventions.NO_LABELS.fullmatch(x.stem)]
    return kept, sorted(passed)


def _unread_sidecars(sidecars: Sequence[Path]) -> list[str]:
    """They mostly hold boxes or captions. A label that is not its folder's name needs a word."""
    for file in sidecars[:: max(1, len(sidecars) // _SIDECARS_TRIED)]:
        label = _LABEL_IN_A_SIDECAR.search(str(_head(file), errors="replace"))
        if label and match_key(label[1]) not in map(match_key, file.parent.parts):
            return [
                f"{file}: gives its image the label {label[1]!r}, but a file for each image is "
                "not read. To use such labels, put them in one table with path and label."
            ]
    return []


def _entries(
    file: Path, reading: Reading, labelled: bool | None, near: Images, root: Images | None
) -> list[Entry]:
    if isinstance(label_map(file, reading.encoding), dict):
        return []
    sheet = read_sheet(file, reading)
    if not sheet.rows or set(sheet.headings) >= conventions.PREDICTION_HEADINGS:
        return []
    has_scores = not conventions.SCORE_HEADINGS.isdisjoint(map(conventions.plain, sheet.headings))
    if (has_scores or "predict" in file.stem.lower()) and not is_named_for_labels(file):
        raise InputError(
            f"{file}: looks like a model's answers, so it is not read. If it holds true labels, "
            "give its own path."
        )
    table = label_table(sheet, reading, labelled)
    entries = entries_of(table, near, root)
    if any(entry.files for entry in entries):
        return entries
    if table.has_labels and not table.is_guess:
        raise InputError(
            f"{file}: has labels, but none of its images is found, such as {entries[0].typed!r}. "
            "Name their folder or archive with --image-root, or their column with --path-column."
        )
    return []


def _may_hold_labels(file: Path) -> bool:
    if format_of(file) in ("workbook", "parquet"):
        return True
    if is_named_for_labels(file) and file.suffix.lower() in (".csv", ".tsv", ".jsonl"):
        return True
    return conventions.end_of_image_name(str(_head(file))) > 0


def _head(file: Path) -> bytes:
    with suppress(OSError), file.open("rb") as opened:
        return opened.read(_HEAD_BYTES)
    return b""


def _with_splits(entries: list[Entry], top: Path) -> list[Entry]:
    """By the table's column, or else by its name, or else by the folders of its images."""
    table = entries[0].table
    if len({entry.split for entry in entries}) > 1 or entries[0].split != "train":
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


def _choose(tables: dict[LabelTable, list[Entry]], found: FoundTables, top: Path) -> None:
    """Tables of different images are joined. Of those that overlap, the likeliest is read."""
    ranked = sorted(tables, key=lambda x: (_standing(x), tables[x][0].split != "train"))
    taken: dict[str, Entry] = {}
    for table in ranked:
        entries, best = tables[table], ranked[0]
        if table.is_guess and table.columns["label"] != best.columns.get("label"):
            continue  # Such as a contest's test.csv, with each image's site and no label
        if shared := [(taken[x.identity], x) for x in entries if x.identity in taken]:
            _note_overlap(shared, len(entries), found, top)
            continue
        if table.sheet.unpacked and (other := _other_version(table, found.entries, entries[0])):
            found.rivalry = _rivalry(top, [other, table.file], "may be two versions of the data")
        taken |= {entry.identity: entry for entry in entries if entry.files}
        found.entries += entries


def _standing(table: LabelTable) -> tuple[bool, int]:
    """train.csv comes before labels.csv, and that before train_old.csv."""
    stem = table.file.stem.lower()
    is_usual = len(conventions.words(stem)) == 1 and stem.strip("_").isalpha()
    rank = (
        0
        if stem in conventions.SPLITS
        else 1
        if is_usual and is_named_for_labels(table.file)
        else 2
    )
    return table.is_guess, rank


def _note_overlap(
    shared: Sequence[tuple[Entry, Entry]], rows: int, found: FoundTables, top: Path
) -> None:
    first, second = shared[0][0].table, shared[0][1].table
    agree = all(match_key(a.label) == match_key(b.label) for a, b in shared)
    if not agree and _standing(first) == _standing(second):
        found.rivalry = _rivalry(
            top, [first.file, second.file], "label the same images differently"
        )
    elif not agree or len(shared) < rows or second.columns.keys() - first.columns.keys():
        found.unread.append(
            f"{second.file}: is not read, since {first.file.name} labels the same images. To read "
            "it instead, give its own path."
        )


def _other_version(table: LabelTable, chosen: Sequence[Entry], own: Entry) -> Path | None:
    """Hugging Face keeps each configuration of a data set in a folder of its own."""
    last = next((entry for entry in reversed(chosen) if entry.split == own.split), None)
    return last.table.file if last and last.table.file.parent != table.file.parent else None


def _rivalry(top: Path, files: Sequence[Path], cause: str) -> str:
    names = a_few([file.relative_to(top).as_posix() for file in files])
    return f"{top}: {names} {cause}. Give the path of the one to read, or of its folder."
