"""Public data sets that are not downloaded for you, each in the layout that it is published in."""

import csv
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from shiftproof.core.errors import InputError
from shiftproof.data.readers.delimited import read_text
from shiftproof.data.readers.folders import FilePictures, folder_parts
from shiftproof.data.readers.listing import Column, Home, Listing, Parts
from shiftproof.data.readers.npz import list_npz

_BIRDS = {"0": "landbird", "1": "waterbird"}
_PLACES = {"0": "land", "1": "water"}
_BIRD_SPLITS = {"train": "0", "validation": "1", "test": "2"}


@dataclass(frozen=True)
class Published:
    """`entry` is its file or folder under the data root. `how` says where to get it."""

    entry: str
    how: str
    read: Callable[[Path, bool], Parts]

    def parts(self, name: str, root: Path, labelled: bool) -> Parts:
        if not (root / self.entry).exists():
            raise InputError(
                f"{name}: {root / self.entry} does not exist. {self.how} --data-root names the "
                "folder that holds it."
            )
        return self.read(root / self.entry, labelled)


def _tiny_imagenet(folder: Path, labelled: bool) -> Parts:
    """Its test images have no labels, so `val` is the test set."""

    def test() -> Listing:
        rows = _rows(folder / "val" / "val_annotations.txt", ("file", "id"), header=False)
        names = [f"val/images/{row['file']}" for row in rows]
        return _listing(folder, names, [row["id"] for row in rows] if labelled else None)

    return {"train": folder_parts(folder / "train", labelled)["train"], "test": test}


def _waterbirds(folder: Path, labelled: bool) -> Parts:
    table = folder / "metadata.csv"

    def part(split: str) -> Listing:
        rows = _rows(table, ("img_filename", "y", "place", "split"), header=True)
        rows = [row for row in rows if row["split"] == split]
        if not rows or not all(row["y"] in _BIRDS and row["place"] in _PLACES for row in rows):
            raise _not_as_published(table)
        birds = [_BIRDS[row["y"]] for row in rows]
        groups = [f"{_BIRDS[row['y']]} on {_PLACES[row['place']]}" for row in rows]
        names = [row["img_filename"] for row in rows]
        return _listing(folder, names, birds if labelled else None, groups)

    return {name: partial(part, split) for name, split in _BIRD_SPLITS.items()}


def _imagenet(folder: Path, labelled: bool) -> Parts:
    """Its `val` is what everyone reports on."""
    return {
        split: folder_parts(folder / name, labelled)["train"]
        for split, name in (("train", "train"), ("test", "val"))
    }


def _some_imagenet_classes(folder: Path, labelled: bool) -> Parts:
    return {"train": lambda: replace(folder_parts(folder, labelled)["train"](), restricted=True)}


def _imagenet_v2(folder: Path, labelled: bool) -> Parts:
    """Its folders are named by class index, and ImageNet's by WordNet id."""

    import timm  # It takes seconds, and only this reader needs it.

    def renamed() -> Listing:

        listing = folder_parts(folder, labelled)["train"]()
        if listing.labels is None:
            return listing
        ids = dict(enumerate(timm.data.ImageNetInfo("imagenet-1k").label_names()))
        if not all(name.isdecimal() and int(name) in ids for name in listing.labels.names):
            raise _not_as_published(folder)
        names = tuple(ids[int(name)] for name in listing.labels.names)
        return replace(listing, labels=replace(listing.labels, names=names))

    return {"train": renamed}


def _rows(path: Path, columns: Sequence[str], *, header: bool) -> list[dict[str, str]]:
    try:
        lines = read_text(path).splitlines()
        rows = list(
            csv.DictReader(lines) if header else csv.DictReader(lines, columns, delimiter="\t")
        )
    except (InputError, csv.Error) as error:
        raise _not_as_published(path) from error
    if not rows or not all(row.get(name) for row in rows for name in columns):
        raise _not_as_published(path)
    return rows


def _listing(
    folder: Path, names: list[str], labels: list[str] | None, groups: list[str] | None = None
) -> Listing:
    labelled, grouped = (None if texts is None else Column.of(texts) for texts in (labels, groups))
    pictures = FilePictures([folder / name for name in names])
    home = Home(folder, names[0], pictures.files)
    return Listing(str(folder), pictures, tuple(names), labelled, grouped, home=home)


def _not_as_published(path: Path) -> InputError:
    return InputError(f"{path}: is missing, or not as published. Unpack the data set again.")


PUBLISHED = {
    "cifar10n": Published(
        "cifar10n-train.npz",
        "Save CIFAR-10's training images in it as `x`, its `classes`, and as `y` the labels "
        "`random_label1` of CIFAR-10N (Wei et al. 2022, noisylabels.com).",
        lambda path, labelled: {"train": partial(list_npz, path, labelled)},
    ),
    "cinic10": Published(
        "cinic10",
        "Unpack CINIC-10 (Darlow et al. 2018, Edinburgh DataShare) into it.",
        folder_parts,
    ),
    "tiny-imagenet": Published(
        "tiny-imagenet-200",
        "Unpack tiny-imagenet-200.zip, from Stanford's course CS231n, to get it.",
        _tiny_imagenet,
    ),
    "waterbirds": Published(
        "waterbirds",
        "Unpack Waterbirds (Sagawa et al. 2020; the `wilds` package downloads it) into it, with "
        "metadata.csv at the top.",
        _waterbirds,
    ),
    **{
        f"pacs-{domain.partition('_')[0]}": Published(
            f"pacs/{domain}",
            "Unpack PACS (Li et al. 2017) so that its images lie in pacs/DOMAIN/CLASS.",
            folder_parts,
        )
        for domain in ("photo", "art_painting", "cartoon", "sketch")
    },
    **{
        f"domainnet-{domain}": Published(
            f"domainnet/{domain}",
            "Unpack DomainNet (Peng et al. 2019) so that its images lie in domainnet/DOMAIN/CLASS.",
            folder_parts,
        )
        for domain in ("real", "sketch", "clipart", "painting")
    },
    "imagenet": Published(
        "imagenet",
        "Unpack ILSVRC 2012 (image-net.org) into it, as train/ID and val/ID.",
        _imagenet,
    ),
    "imagenet-v2": Published(
        "imagenetv2-matched-frequency-format-val",
        "Unpack ImageNet-V2's matched-frequency set (Recht et al. 2019) to get it.",
        _imagenet_v2,
    ),
    **{
        f"imagenet-{kind.lower()}": Published(
            f"imagenet-{kind.lower()}",
            f"Unpack the class folders of ImageNet-{kind} ({source}) into it.",
            _some_imagenet_classes,
        )
        for kind, source in (
            ("R", "Hendrycks et al. 2021"),
            ("A", "Hendrycks et al. 2021"),
            ("Sketch", "Wang et al. 2019"),
        )
    },
}
