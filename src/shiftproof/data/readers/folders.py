"""A folder of class folders, or of train, validation and test folders that hold them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from shiftproof.core.errors import InputError, warn
from shiftproof.core.text import a_few, counted, in_unicode
from shiftproof.data.class_names import in_order, match_key, plainest
from shiftproof.data.decoding import decode, header_shape
from shiftproof.data.formats.stored import FORMATS
from shiftproof.data.rasters import Picture
from shiftproof.data.readers.columns import text_column
from shiftproof.data.readers.conventions import IMAGE_FOLDERS, SPLITS, own_words, split_in, words
from shiftproof.data.readers.levels import Folders, Levels, class_levels, name_at
from shiftproof.data.readers.listing import Column, Home, Listing, NoLabelsError, Parts, Shape
from shiftproof.data.readers.walking import Tree, walk


@dataclass(frozen=True, eq=False)
class FilePictures:
    files: list[Path]
    threaded: bool = True

    def shape(self, index: int) -> Shape:
        return header_shape(self.files[index])

    def load(self, index: int) -> Picture:
        return decode(self.files[index])


def folder_parts(folder: Path, labelled: bool) -> Parts:
    """For a layout that is known to have its classes at the top."""
    return tree_parts(walk(folder), labelled, ("class",))


def tree_parts(tree: Tree, labelled: bool, levels: Levels) -> Parts:
    splits = find_splits(tree, labelled)
    if labelled and not splits and find_splits(inner := class_folders(tree), labelled):
        return tree_parts(inner, labelled, levels)
    others = [
        x.path for x in tree.folders if x.has_images() and all(x is not y for y in splits.values())
    ]
    if splits and (left_out := [path.name for path in others + tree.files]):
        warn(f"{tree.path}: left out {a_few(left_out)}, being in no train, val or test folder.")
    return split_parts(splits or {"train": tree}, tree.path, labelled, levels)


def split_parts(splits: Mapping[str, Tree], top: Path, labelled: bool, levels: Levels) -> Parts:
    return {name: partial(_list, part, top, labelled, levels) for name, part in splits.items()}


def find_splits(tree: Tree, labelled: bool) -> dict[str, Tree]:
    """Nothing where the subfolders are classes, which may well be "bus", "car" and "train"."""
    filled = [folder for folder in tree.folders if folder.has_images()]
    named = [folder for folder in filled if match_key(folder.path.name) in SPLITS]
    others = [folder.path.name for folder in filled if match_key(folder.path.name) not in SPLITS]
    if labelled and len(named) < 2 and (splits := _loosely_named_splits(filled)):
        return splits
    if not named or (len(named) == 1 and not _holds_classes(named[0])):
        return {}
    if not labelled and (others or tree.files):
        return {}
    if others and (len(named) == 1 or not any(map(_holds_classes, named))):
        raise InputError(
            f"{tree.path}: {a_few([folder.path.name for folder in named])} could be a split or a "
            f"class, beside {a_few(others)}. If it is a split, give its own path or move the "
            "others away. If it is a class, rename it."
        )
    splits = {}
    for folder in named:
        split = SPLITS[match_key(folder.path.name)]
        if splits.setdefault(split, folder) is not folder:
            raise InputError(
                f"{tree.path}: both {splits[split].path.name!r} and {folder.path.name!r} are the "
                f"{split} split. Merge them, or move one away."
            )
    return splits


def class_folders(tree: Tree) -> Tree:
    """Past the folders that only wrap another, as in train/train/cat and set/images/cat."""
    filled = [folder for folder in tree.folders if folder.has_images()]
    if len(filled) == 1 and not tree.files:
        name = filled[0].path.name
        is_repeat = name == tree.path.name and (split_in(name) or _holds_classes(filled[0]))
        is_storage = words(name) and not own_words(name) and _holds_classes(filled[0])
        if is_repeat or is_storage:
            return class_folders(filled[0])
    return tree


def _loosely_named_splits(folders: Sequence[Tree]) -> dict[str, Tree]:
    """Such as seg_train and seg_test, or train and test1; not bullet_train and test_tube."""
    families: dict[tuple[str, ...], dict[str, list[Tree]]] = defaultdict(lambda: defaultdict(list))
    for folder in folders:
        if split := split_in(folder.path.name):
            families[tuple(own_words(folder.path.name))][split].append(folder)
    for family in families.values():
        if len(family) > 1 and len(family["train"]) == 1:
            return {split: members[0] for split, members in family.items()}
    return {}


def _holds_classes(tree: Tree) -> bool:
    """A stray picture beside the class folders does not change what the folder is."""
    return len(tree.all_files()) > 2 * len(tree.files)


def _list(tree: Tree, top: Path, labelled: bool, levels: Levels) -> Listing:
    origin = in_unicode(str(tree.path))
    unsupported = [file.relative_to(top).as_posix() for file in tree.all_unsupported()]
    if not tree.has_images():
        others = unsupported + [file.name for file in tree.archives + tree.tables]
        found = f" (it has {a_few(others)})" if others else ""
        raise InputError(
            f"{origin}: has no {FORMATS} images{found}. Check the path, "
            "or convert the images. An archive or a table is read by its own path."
        )
    inner = class_folders(tree)
    files, labels = inner.all_files(), None
    folders = folders_of(inner)
    if labelled:
        levels = class_levels(folders, levels, origin) if any(folders) else ("class",)
        rows, labels = _by_class(inner, folders, levels.index("class"), origin)
        files, folders = [files[row] for row in rows], [folders[row] for row in rows]
    elif "class" in levels and max(map(len, folders)) < len(levels):
        levels = ()
    names = tuple(in_unicode(file.relative_to(top).as_posix()) for file in files)
    groups = _named_by(folders, levels, "group", ["other"] * len(names))
    units = _named_by(folders, levels, "unit", names)
    home = Home(tree.path, "by class" if labelled else "all", files)
    return Listing(origin, FilePictures(files), names, labels, groups, units, home=home)


def folders_of(tree: Tree) -> list[tuple[str, ...]]:
    """Those on the way to each of `all_files`."""
    inner = [
        (name, *own)
        for folder in tree.folders
        for name in [in_unicode(folder.path.name)]
        for own in folders_of(folder)
    ]
    return [()] * len(tree.files) + inner


def _named_by(folders: Folders, levels: Levels, role: str, others: Sequence[str]) -> Column | None:
    """`others` name the images that do not lie so deep."""
    names = [name_at(own, levels.index(role)).strip() for own in folders] if role in levels else []
    if not any(names):
        return None
    return text_column([name or other for name, other in zip(names, others, strict=True)])


def _by_class(tree: Tree, folders: Folders, level: int, origin: str) -> tuple[list[int], Column]:
    """The positions of the images that lie in a class, class by class, and their labels."""
    found = [tree]
    for _ in range(level + 1):
        found = [inner for folder in found for inner in folder.folders]
    spelt = plainest(in_unicode(folder.path.name) for folder in found)
    by_name: dict[str, list[int]] = {name: [] for name in spelt.values()}
    loose = []
    for row, (own, file) in enumerate(zip(folders, tree.all_files(), strict=True)):
        if len(own) > level:
            by_name[spelt[own[level]]].append(row)
        else:
            loose.append(file.name)
    if twins := [name for name, plain in spelt.items() if name != plain]:
        warn(
            f"{origin}: the folders {twins[0]!a} and {spelt[twins[0]]!a} look alike, and are one "
            "class."
        )
    if not any(by_name.values()):
        raise NoLabelsError(
            f"{origin}: has images but no class folders, so they have no labels. Put each image "
            "in a folder named after its class, or give a table of their labels. Only --field, "
            "--shift and --anomaly need no labels."
        )
    if loose:
        warn(
            f"{origin}: left out {counted(len(loose), 'image')} in no class folder: {a_few(loose)}."
        )
    names = [name for name in by_name if by_name[name]]
    if len(names) > 1 and not IMAGE_FOLDERS.isdisjoint(map(match_key, names)):
        warn(
            f"{origin}: its classes are {a_few(names)}. If those folders only store files, put "
            "each image in a folder named after its class, or give a table of their labels."
        )
    classes = in_order(by_name)
    counts = [len(by_name[name]) for name in classes]
    codes = np.repeat(np.arange(len(classes), dtype=np.int64), counts)
    return [row for name in classes for row in by_name[name]], Column(codes, classes)
