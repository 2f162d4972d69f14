"""The list and the page that ask for the next labels."""

import threading
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from PIL import Image

from shiftproof.data.decoding import UnreadableImageError
from shiftproof.data.source import Source
from shiftproof.data.splits import choose_images
from shiftproof.field.images.sample import FieldImages
from shiftproof.field.labelling.answers import UNLABELLED
from shiftproof.field.labelling.page import MOST_IMAGES, Shown, write_page
from shiftproof.field.labelling.tables import write_list

_EXAMPLES_A_CLASS = 3
_MOST_EXAMPLES = 600
_EXAMPLE = (256, 256)


def ask_for_labels(folder: Path, field: FieldImages, training: Source | None) -> None:
    listing, order = field.listing, field.order
    write_list(folder, [listing.paths[row] for row in order])
    still_open = order[listing.codes[order] == UNLABELLED]
    one_at_a_time = nullcontext() if listing.source.files else threading.Lock()

    def picture(position: int) -> Image.Image:
        try:
            with one_at_a_time:
                return listing.source.picture(int(still_open[position]))
        except UnreadableImageError:  # Only the sample has been checked.
            return Image.new("L", _EXAMPLE)

    paths, examples = [listing.paths[row] for row in still_open], _examples(training)
    # A class that was added is offered before it has its first label.
    classes = tuple(dict.fromkeys([*listing.classes, *listing.labels.record.added]))
    asked = [Shown(x, "check", "", Path(x)) for x in paths[:MOST_IMAGES]]
    done, later = len(order) - len(paths), len(paths) - len(asked)
    write_page(folder, asked, picture, classes, examples, done=done, later=later)


def _examples(training: Source | None) -> dict[str, list[Image.Image]]:
    if training is None or (labels := training.labels) is None:
        return {}
    each = max(1, min(_EXAMPLES_A_CLASS, _MOST_EXAMPLES // len(training.classes)))
    by_class = np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()[:-1])
    rows = np.concatenate([own[choose_images(labels[own], each, "examples")] for own in by_class])
    found: dict[int, Image.Image] = {}

    def load(position: int) -> None:
        found[position] = training.picture(int(rows[position])).copy()
        found[position].thumbnail(_EXAMPLE)

    training.subset(rows, "examples").visit(load)
    examples = defaultdict(list)
    for position in sorted(found):
        examples[training.classes[labels[rows[position]]]].append(found[position])
    return examples
