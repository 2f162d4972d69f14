"""A folder of class folders, or of train, validation and test folders that hold them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from shiftproof.core.errors import InputError, warn
from shiftproof.core.text import a_few, counted, in_unicode
from shiftproof.data.class_names import match_key
from shiftproof.data.decoding import decode, header_shape
from shiftproof.data.formats.stored import FORMATS
from shiftproof.data.rasters import Picture
from shiftproof.data.readers.conventions import SPLITS, own_words, split_in, words
from shiftproof.data.readers.levels import Levels, class_levels, folders_to, with_levels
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
    parts = splits or {"train": tree}
    return {
        name: partial(listed, part, tree.path, labelled, levels) for name, part in parts.items()
    }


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


def listed(tree: Tree, top: Path, labelled: bool, levels: Levels) -> Listing:
    """One split. Its images are named by their paths from `top`."""
    origin, inner = in_unicode(str(tree.path)), class_folders(tree)
    if not tree.has_images():
        others = [x.relative_to(top).as_posix() for x in tree.all_unsupported()]
        others += [file.name for file in tree.archives + tree.tables]
        raise InputError(
            f"{origin}: has no {FORMATS} images{f' (it has {a_few(others)})' * bool(others)}. "
            "Check the path, or convert the images. An archive or a table is read by its own path."
        )
    files, labels = inner.all_files(), None
    if labelled:
        levels = class_levels(folders_to(files, inner), levels, origin)
        files, labels = _by_class(inner, levels.index("class"), origin)
    names = tuple(in_unicode(file.relative_to(top).as_posix()) for file in files)
    home = Home(tree.path, "by class" if labelled else "all", files)
    return with_levels(
        Listing(origin, FilePictures(files), names, labels, home=home), inner, levels
    )


def _by_class(tree: Tree, level: int, origin: str) -> tuple[list[Path], Column]:
    folders, loose = [tree], []
    for _ in range(level + 1):
        loose += [file.name for folder in folders for file in folder.files]
        folders = [inner for folder in folders for inner in folder.folders]
    if not any(folder.has_images() for folder in folders):
        raise NoLabelsError(
            f"{origin}: has images but no class folders, so they have no labels. Put each image "
            "in a folder named after its class, or give a table of their labels. Only --field, "
            "--shift and --anomaly need no labels."
        )
    if loose:
        warn(
            f"{origin}: left out {counted(len(loose), 'image')} in no class folder: {a_few(loose)}."
        )
    classes = Column.of([in_unicode(folder.path.name) for folder in folders])
    order = np.argsort(classes.codes, kind="stable")
    files = [folders[at].all_files() for at in order]
    codes = np.repeat(classes.codes[order], list(map(len, files)))
    return [file for own in files for file in own], Column(codes, classes.names)
