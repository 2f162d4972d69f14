"""A folder of class folders, or of train, validation and test folders that hold them."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from shiftproof.core.errors import InputError, warn
from shiftproof.core.text import a_few, counted, in_unicode
from shiftproof.data.class_names import in_order, match_key
from shiftproof.data.decoding import decode, header_shape
from shiftproof.data.readers.listing import Column, Home, Listing, NoLabelsError, Parts, Shape
from shiftproof.data.readers.walking import Tree, walk

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True, eq=False)
class FilePictures:
    files: list[Path]
    threaded: bool = True

    def shape(self, index: int) -> Shape:
        return header_shape(self.files[index])

    def load(self, index: int) -> Image.Image:
        return decode(self.files[index])


def folder_parts(folder: Path, labelled: bool) -> Parts:
    tree = walk(folder)
    splits = _find_splits(tree, labelled) or {"train": tree}
    return {name: partial(_list, part, folder, labelled) for name, part in splits.items()}


def _find_splits(tree: Tree, labelled: bool) -> dict[str, Tree]:
    """Nothing where the subfolders are classes, which may well be "bus", "car" and "train"."""
    filled = [folder for folder in tree.folders if folder.has_images()]
    named = [folder for folder in filled if match_key(folder.path.name) in SPLITS]
    others = [folder.path.name for folder in filled if match_key(folder.path.name) not in SPLITS]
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
    splits: dict[str, Tree] = {}
    for folder in named:
        split = SPLITS[match_key(folder.path.name)]
        if splits.setdefault(split, folder) is not folder:
            raise InputError(
                f"{tree.path}: both {splits[split].path.name!r} and {folder.path.name!r} are the "
                f"{split} split. Merge them, or move one away."
            )
    if left_out := others + [file.name for file in tree.files]:
        warn(f"{tree.path}: left out {a_few(left_out)}, being in no train, val or test folder.")
    return splits


def _holds_classes(tree: Tree) -> bool:
    """A stray picture beside the class folders does not change what the folder is."""
    return len(tree.all_files()) > 2 * len(tree.files)


def _list(tree: Tree, top: Path, labelled: bool) -> Listing:
    origin = in_unicode(str(tree.path))
    unsupported = [file.relative_to(top).as_posix() for file in tree.all_unsupported()]
    if not tree.has_images():
        found = f" (it has {a_few(unsupported)})" if unsupported else ""
        raise InputError(
            f"{origin}: has no JPEG, PNG, WebP, BMP, GIF or TIFF images{found}. Check the path, "
            "or convert the images."
        )
    if unsupported:
        warn(
            f"{origin}: left out {a_few(unsupported)}. Convert such images to JPEG or PNG, and "
            "repair links that lead nowhere."
        )
    files, labels = _by_class(tree, origin) if labelled else (tree.all_files(), None)
    names = tuple(in_unicode(file.relative_to(top).as_posix()) for file in files)
    home = Home(tree.path, "by class" if labelled else "all", files)
    return Listing(origin, FilePictures(files), names, labels, home=home)


def _by_class(tree: Tree, origin: str) -> tuple[list[Path], Column]:
    by_name = {in_unicode(folder.path.name): folder.all_files() for folder in tree.folders}
    if not any(by_name.values()):
        raise NoLabelsError(
            f"{origin}: has images but no class folders, so they have no labels. Put each image "
            "in a folder named after its class. Only --shift and --anomaly need no labels."
        )
    if tree.files:
        warn(
            f"{origin}: left out {counted(len(tree.files), 'image')} in no class folder: "
            f"{a_few([file.name for file in tree.files])}."
        )
    classes = in_order(by_name)
    counts = [len(by_name[name]) for name in classes]
    codes = np.repeat(np.arange(len(classes), dtype=np.int64), counts)
    return [file for name in classes for file in by_name[name]], Column(codes, classes)
