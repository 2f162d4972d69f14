"""labelled/: each labelled picture as the model saw it, to train on when its field is gone."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from shiftproof.core import files, formats
from shiftproof.core.pictures import encoded
from shiftproof.data.geometry import Geometry
from shiftproof.data.pixels import Pixels
from shiftproof.data.reading import AS_FOUND
from shiftproof.data.sources import open_evaluation_set
from shiftproof.field.images.sample import FieldImages
from shiftproof.field.labelling.ledger import Ledger

FORMAT = 1
_INDEX = "index.json"
Index = dict[str, list[str]]
"""By a picture's file: its label, and its identity if the ledger has the label."""


def keep(folder: Path, field: FieldImages) -> None:
    """Every picture that has a class now, beside those of the earlier fields."""
    before, ledger, marks = _read(folder), field.listing.ledger, field.marks
    index, given = dict(before), ledger.labels()
    for at, (row, name) in enumerate(zip(field.rows.tolist(), _names(field), strict=True)):
        index.pop(name, None)
        if marks.codes[row] >= 0:
            index[name] = [
                marks.classes[marks.codes[row]],
                given[row].fingerprint if row in given else "",
            ]
            if not (folder / name).exists():
                picture = Image.fromarray(field.images.images[at].permute(1, 2, 0).numpy())
                files.write_bytes(folder / name, encoded(picture, compress_level=1), durable=False)
    if index != before:
        formats.write_json(folder / _INDEX, {"format": FORMAT, "pictures": index})


def with_earlier(folder: Path, field: FieldImages, canvas: Geometry) -> FieldImages:
    ledger, present = field.listing.ledger, set(_names(field))
    # A correction in labels.csv holds for a picture that has gone, too.
    elsewhere = {entry.fingerprint: entry for entry in ledger.elsewhere() if entry.fingerprint}
    pictures, labels = [], []
    for name, (label, identity) in _read(folder).items():
        entry = elsewhere.pop(identity, None)
        if (entry or not identity) and name not in present and (folder / name).is_file():
            with Image.open(folder / name) as picture:
                plain = replace(canvas, crop_fraction=1.0)
                pictures.append(plain.resized(picture.convert("RGB")))
            labels.append(entry.label if entry else label)
    # Release 0.2.0 kept no pictures, but their files may still be there.
    for entry in elsewhere.values():
        if entry.label in field.marks.classes and Ledger.is_still_there(entry):
            source = open_evaluation_set([entry.path], reading=AS_FOUND, labelled=False)
            pictures.append(source.read(canvas, ()).images[0].numpy())
            labels.append(entry.label)
    if not labels:
        return field
    return field.with_earlier(Pixels.of(torch.from_numpy(np.stack(pictures))), labels)


def _names(field: FieldImages) -> list[str]:
    digests = field.images.images.subset(slice(len(field.rows))).digests()
    return [f"{digest.hex()}.png" for digest in digests]


def _read(folder: Path) -> Index:
    if not (folder / _INDEX).exists():
        return {}
    with formats.expecting_our_format(folder / _INDEX):
        found = formats.read_json(folder / _INDEX, FORMAT)["pictures"]
        return {Path(name).name: [label, identity] for name, (label, identity) in found.items()}
